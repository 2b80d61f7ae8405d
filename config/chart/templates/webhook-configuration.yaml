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

{{- define "fit.overcommittedNode" -}}
- name: has-ratio-or-originals
  expression: >-
    [object, oldObject].exists(node, node != null && (
      has(node.metadata.labels) && 'katalyst.kubewharf.io/cpu_overcommit_ratio' in node.metadata.labels ||
      has(node.metadata.annotations) &&
      ['cpu_overcommit_ratio', 'original_allocatable_cpu', 'original_capacity_cpu'].exists(
        key, 'katalyst.kubewharf.io/' + key in node.metadata.annotations)))
{{- end }}

{{- define "fit.readyUnchanged" -}}
(has(object.status.conditions) ? object.status.conditions : []).filter(c, c.type == 'Ready').map(c, c.status) ==
(has(oldObject.status.conditions) ? oldObject.status.conditions : []).filter(c, c.type == 'Ready').map(c, c.status)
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
  # The kubelet writes a raised node's real figure every 10 s: failing open here would shrink the node at once.
  - name: node-status.fit-extender.internal
    failurePolicy: Fail
    {{- include "fit.webhookClient" (list . $ca "/admit/node") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
    matchConditions:
      {{- include "fit.overcommittedNode" . | nindent 6 }}
      - name: ready-unchanged
        expression: >-
          {{- include "fit.readyUnchanged" . | nindent 10 }}
  # A node must be able to join and to become Ready without us, or we could never be started again.
  - name: node.fit-extender.internal
    failurePolicy: Ignore
    {{- include "fit.webhookClient" (list . $ca "/admit/node") | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes, nodes/status]}
    matchConditions:
      {{- include "fit.overcommittedNode" . | nindent 6 }}
      - name: any-other-write
        expression: >-
          !(has(request.subResource) && request.subResource == 'status' &&
          {{- include "fit.readyUnchanged" . | nindent 10 }})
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
