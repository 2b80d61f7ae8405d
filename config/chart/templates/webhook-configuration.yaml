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

{{- define "fit.figureChanges" -}}
['allocatable', 'capacity'].exists(part, object.?status[?part].?cpu != oldObject.?status[?part].?cpu)
{{- end }}

{{/*
A change of readiness may pass without us, or a node could not come back and we could never be started again.
But a kubelet that has just started has yet to admit its pods, by the figure that it writes now. It must wait,
until its node is about to lose the pods anyway, which is 5 minutes after it was last Ready.
*/}}
{{- define "fit.mustWait" -}}
[[oldObject, object].map(node,
  node.?status.?conditions.orValue([]).filter(c, c.type == 'Ready')[?0].orValue({}))
].exists(ready, ready[0].?status == ready[1].?status || (
  object.?status.?nodeInfo.?bootID != oldObject.?status.?nodeInfo.?bootID ||
  ready[0].?status.orValue('') == 'Unknown' || ready[1].?message.orValue('').contains(' yet')
) && (
  ready[0].?status.orValue('') == 'True' ||
  [ready[0].?lastTransitionTime, ready[1].?lastHeartbeatTime].all(time, type(time.orValue(0)) == string) &&
  timestamp(ready[1].lastHeartbeatTime) - timestamp(ready[0].lastTransitionTime) < duration('4m')))
{{- end }}

{{/* Takes (list $ NAMESPACE_REQUIREMENTS POD_REQUIREMENTS), and adds the operator's own. */}}
{{- define "fit.podSelectors" -}}
{{- range $key, $ours := dict "namespaceSelector" (index . 1) "objectSelector" (index . 2) }}
{{- $theirs := get (first $).Values.webhook $key | default dict }}
{{ $key }}: {{ merge (dict "matchExpressions" (concat $ours ($theirs.matchExpressions | default list))) $theirs | toJson }}
{{- end }}
{{- end }}

{{/* extender/cpu/request.py is the same rule. The API server writes whole CPUs without an m. */}}
{{- define "fit.pinsCores" -}}
!object.spec.?resources.?requests.hasValue() && !object.spec.?resources.?limits.hasValue() &&
[object.spec.containers + object.spec.?initContainers.orValue([])].exists(containers,
  containers.all(each, ['cpu', 'memory'].all(name,
    each.?resources.?limits[?name].orValue('0') != '0' &&
    quantity(each.resources.limits[name]).compareTo(quantity(each.resources.?requests[?name].orValue('0'))) == 0)) &&
  containers.exists(each, !each.resources.limits.cpu.endsWith('m')))
{{- end }}

{{- define "fit.isOurShare" -}}
object.spec.schedulerName in {{ append (include "fit.takeOverShares" . | splitList ",") .Values.schedulerName | compact | uniq | toJson }} &&
{{ include "fit.hasShare" . }}
{{- end }}

{{/* Beside a whole GPU, the keys are no share: such a pod is either denied, or not ours. */}}
{{- define "fit.hasShare" -}}
has(object.metadata.annotations) && object.metadata.annotations.exists(key, object.metadata.annotations[key] != '' &&
  key.matches('^(gpu-fraction|gpu-memory|nvidia[.]com/container[.].*[.]gpu-memory[.](request|limit))$')) &&
!object.spec.containers.exists(each, each.?resources.?limits[?'nvidia.com/gpu'].hasValue())
{{- end }}

{{- if .Values.webhook.enabled }}
{{- $me := list . "webhook" }}
{{- $name := include "fit.name" $me }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $ca := "" }}
{{- $annotations := dict }}
{{- if .Values.webhook.existingSecret }}
{{- if .Values.webhook.certManager }}{{ fail "give only one of webhook.certManager and webhook.existingSecret" }}{{ end }}
{{- $stored := (lookup "v1" "Secret" .Release.Namespace .Values.webhook.existingSecret).data | default dict }}
{{- $ca = .Values.webhook.caBundle | default "" | b64enc | default (get $stored "ca.crt") }}
{{- if not (or $ca .Values.webhook.configurationAnnotations) }}
{{- fail "webhook.existingSecret has no ca.crt that helm can read; set webhook.caBundle, or have it injected by webhook.configurationAnnotations" }}
{{- end }}
{{- else if .Values.webhook.certManager }}
{{- $annotations = dict "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
{{- else }}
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
  {{- include "fit.objectMetadata" (concat $me (list $name dict (merge $annotations (.Values.webhook.configurationAnnotations | default dict)))) | nindent 2 }}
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
        expression: >-
          {{ include "fit.figureChanges" . }}
      - name: readiness-stays-or-kubelet-starts
        expression: >-
          {{- include "fit.mustWait" . | nindent 10 }}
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
          {{ include "fit.figureChanges" . }}
      {{- if not (include "fit.policyVersion" .) }}
      # During an upgrade, a replica of 0.1.0 would take its own answer above for the real figure.
      - name: not-answered-above
        expression: >-
          !(request.?subResource.orValue('') == 'status' && 'system:nodes' in request.userInfo.?groups.orValue([]) &&
          {{ include "fit.wasRaised" . }} &&
          {{- include "fit.mustWait" . | nindent 10 }})
      {{- end }}
  {{- end }}
  {{- if ne .Values.schedulerName "default-scheduler" }}
  {{- $all := include "fit.routesAll" . }}
  {{- $namespaces := list
    (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list .Release.Namespace (ternary "" "kube-system" (empty $all)) | compact | uniq))
    (dict "key" "fit-extender/enabled" "operator" (ternary "In" "NotIn" (empty $all)) "values" (list (ternary "true" "false" (empty $all)))) }}
  {{- $pods := list (dict "key" "fit-extender/enabled" "operator" "NotIn" "values" (list "false")) }}
  # With the default scheduler, a pod that pins cores could oversell them, and a share would get no card.
  # So while we are down those are refused, and all others are created as they are.
  {{- range $hook, $policy := dict "route-strictly" "Fail" "route" "Ignore" }}
  - name: {{ $hook }}.fit-extender.internal
    failurePolicy: {{ $policy }}
    reinvocationPolicy: IfNeeded
    {{- include "fit.webhookClient" (list $ $ca "/admit/routed-pod") | nindent 4 }}
    {{- include "fit.podSelectors" (list $ $namespaces $pods) | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    matchConditions:
      - name: for-the-default-scheduler
        expression: object.spec.schedulerName == 'default-scheduler' && !has(object.spec.nodeName)
      - name: pins-or-shares
        expression: >-
          {{ eq $policy "Fail" }} == (
          {{- include "fit.pinsCores" . | nindent 10 }} ||
          {{- include "fit.hasShare" . | nindent 10 }})
  {{- end }}
  {{- end }}
  # Without our edits, a share would run with no card.
  - name: share.fit-extender.internal
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    {{- include "fit.webhookClient" (list . $ca "/admit/pod") | nindent 4 }}
    {{- include "fit.podSelectors" (list . list list) | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    matchConditions:
      - name: our-share
        expression: >-
          {{- include "fit.isOurShare" . | nindent 10 }}
  - name: pod.fit-extender.internal
    failurePolicy: Ignore
    # Another webhook may set the scheduler or the annotations after us.
    reinvocationPolicy: IfNeeded
    {{- include "fit.webhookClient" (list . $ca "/admit/pod") | nindent 4 }}
    {{- include "fit.podSelectors" (list . list list) | nindent 4 }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
    matchConditions:
      - name: ours-or-likely-slip
        expression: >-
          object.spec.schedulerName == '{{ .Values.schedulerName }}' || oldObject == null && (
            has(object.metadata.labels) && ['gpu-fraction', 'gpu-memory'].exists(key, key in object.metadata.labels) ||
            has(object.metadata.annotations) && object.metadata.annotations.exists(key,
              key.matches('^((?i)gpu|mps$|kai[.]scheduler/(gpu-|container[.])|nvidia[.]com/(container[.]|gpu[.]memory$))')))
      - name: not-answered-above
        expression: >-
          oldObject != null || !({{ include "fit.isOurShare" . | nindent 10 }})
      - name: new-or-annotations-edited
        expression: >-
          oldObject == null ||
          (has(object.metadata.annotations) ? object.metadata.annotations : {}) !=
          (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})
{{- end }}
