{{/* Takes (list $ CA PATH). */}}
{{- define "fit.webhookClient" -}}
{{- $root := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: 2
clientConfig:
  service: {name: {{ include "fit.name" (list $root "webhook") }}, namespace: {{ $root.Release.Namespace | quote }}, path: {{ last . }}}
  {{- with index . 1 }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}

{{- define "fit.notThePublisher" -}}
- name: not-the-publisher
  expression: {{ printf "request.userInfo.username != %q" (include "fit.publisher" .) | quote }}
{{- end }}

{{- define "fit.wasRaised" -}}
{{ include "fit.recordKeys" . }}.exists(key, oldObject.metadata.?annotations[?key].hasValue())
{{- end }}

{{- if .Values.webhook.enabled }}
{{- $me := list . "webhook" }}
{{- $name := include "fit.name" $me }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $ca := "" }}
{{- if not .Values.webhook.certManager }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $data }}
{{- $authority := genCA $name 3650 }}
{{- $cert := genSignedCert $name nil (list $host) 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) }}
{{- end }}
{{- $ca = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
---
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "fit.clusterMetadata" $me | nindent 2 }}
  {{- if .Values.webhook.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
  {{- if .Values.webhook.nodes }}
  {{- if not (include "fit.policyVersion" .) }}
  # The kubelet writes a raised node's real figure every 10 s: failing open here would shrink the node at once.
  - name: node-status.fit-extender.internal
    failurePolicy: Fail
    {{- include "fit.webhookClient" (list . $ca "/admit/node") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
    matchConditions:
      {{- include "fit.notThePublisher" . | nindent 6 }}
      - name: raised
        expression: >-
          {{ include "fit.wasRaised" . }}
      - name: figure-changes
        expression: object.?status.?allocatable.?cpu != oldObject.?status.?allocatable.?cpu
      # A node must be able to become Ready without us, or we could never be started again.
      - name: readiness-stays
        expression: >-
          object.?status.?conditions.orValue([]).filter(c, c.type == 'Ready').map(c, c.status) ==
          oldObject.?status.?conditions.orValue([]).filter(c, c.type == 'Ready').map(c, c.status)
  {{- end }}
  # Whatever the policy or the webhook above has not put right, and warnings about a new ratio.
  - name: node.fit-extender.internal
    failurePolicy: Ignore
    {{- include "fit.webhookClient" (list . $ca "/admit/node") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes, nodes/status]}
    matchConditions:
      {{- include "fit.notThePublisher" . | nindent 6 }}
      - name: record-ratio-or-figure-changes
        expression: >-
          ({{ include "fit.recordKeys" . }} + ['katalyst.kubewharf.io/cpu_overcommit_ratio']).exists(key,
            object.metadata.?annotations[?key] != (oldObject == null ? optional.none() : oldObject.metadata.?annotations[?key]) ||
            object.metadata.?labels[?key] != (oldObject == null ? optional.none() : oldObject.metadata.?labels[?key])) ||
          oldObject != null && {{ include "fit.wasRaised" . }} &&
          ['allocatable', 'capacity'].exists(part, object.?status[?part].?cpu != oldObject.?status[?part].?cpu)
  {{- end }}
  - name: pod.fit-extender.internal
    failurePolicy: Ignore
    # Another webhook may set the scheduler or the annotations after us.
    reinvocationPolicy: IfNeeded
    {{- include "fit.webhookClient" (list . $ca "/admit/pod") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
    matchConditions:
      - name: ours-or-likely-slip
        expression: >-
          object.spec.schedulerName == '{{ .Values.schedulerName }}' || oldObject == null && (
            has(object.metadata.labels) && ['gpu-fraction', 'gpu-memory'].exists(key, key in object.metadata.labels) ||
            has(object.metadata.annotations) && object.metadata.annotations.exists(key,
              key.matches('^((?i)gpu|kai[.]scheduler/gpu-fraction$|nvidia[.]com/(container[.]|gpu[.]memory$))')))
      - name: new-or-annotations-edited
        expression: >-
          oldObject == null ||
          (has(object.metadata.annotations) ? object.metadata.annotations : {}) !=
          (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})
{{- end }}
