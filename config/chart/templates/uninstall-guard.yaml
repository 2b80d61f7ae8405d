{{- $me := list . "uninstall-guard" }}
# helm creates this before it deletes anything, and stops if it is refused.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
  {{- include "fit.objectMetadata" (concat $me (list (include "fit.name" $me) dict $hook)) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}

{{- define "fit.nodeGuards" -}}
{{- if include "fit.publishes" . -}}
- expression: >-
    !params.metadata.?annotations[?'fit-extender/raised'].hasValue() &&
    !params.?spec.?taints.orValue([]).exists(taint,
      taint.key == 'fit-extender/managed' && taint.?value.orValue('') == 'shrinking')
  reason: Forbidden
  messageExpression: >-
    'node ' + params.metadata.name + ' is still raised, and would shrink under its pods. ' +
    'Remove katalyst.kubewharf.io/cpu_overcommit_ratio from every node and node pool, wait or move pods ' +
    'away until no node has the annotation fit-extender/raised, and uninstall again'
{{- end }}
- expression: "!params.?spec.?taints.orValue([]).exists(taint, taint.key == 'fit-extender/card-lost')"
  reason: Forbidden
  messageExpression: "'node ' + params.metadata.name + ' has GPU shares on a card that has lost its holder. Uninstall again later'"
{{- end }}

{{- define "fit.holderGuards" -}}
- expression: has(params.metadata.deletionTimestamp) || !has(params.spec.nodeName)
  reason: Forbidden
  messageExpression: >-
    'the pod ' + params.metadata.name + ' holds a GPU card of ' + params.spec.nodeName + ', which would be ' +
    'handed out whole under its shares. Delete the pods that have GPU shares, wait for the holders to go, and uninstall again'
{{- end }}

{{- $holders := dict "namespace" .Release.Namespace "selector" (dict "matchLabels" (dict "fit-extender/holder" "true")) }}
{{- $guards := list
  (dict "name" "guard" "kind" "Node" "params" (dict "selector" dict) "validations" (include "fit.nodeGuards" .))
  (dict "name" "gpu-guard" "kind" "Pod" "params" $holders "validations" (include "fit.holderGuards" .)) }}
{{- /* Unless helm's record of the attempt is refused too, the release stays "uninstalling" and cannot be upgraded. */}}
{{- $refused := dict "uninstall" (include "fit.selectorLabels" $me | fromYaml) "release" (dict "owner" "helm" "name" .Release.Name "status" "uninstalling") }}
{{- range $guard := $guards }}
{{- $policy := list $ (print "uninstall-" $guard.name) }}
---
# Refuses it while pods would come to harm. This takes no pod, so it also works where none can start.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "fit.clusterMetadata" $policy | nindent 2 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: {{ $guard.kind }}}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps, secrets]}
  validations:
    {{- $guard.validations | trim | nindent 4 }}
{{- range $name, $labels := $refused }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "fit.clusterMetadata" (list $ (print $name "-" $guard.name)) | nindent 2 }}
spec:
  policyName: {{ include "fit.name" $policy }}
  validationActions: [Deny]
  paramRef: {{ merge (dict "parameterNotFoundAction" "Allow") $guard.params | toJson }}
  matchResources:
    objectSelector:
      matchLabels: {{ toJson $labels }}
{{- end }}
{{- end }}
