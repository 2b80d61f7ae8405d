{{- if include "fit.publishes" . }}
{{- $me := list . "uninstall-guard" }}
# helm creates this before it deletes anything, and stops if it is refused.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
# Refuses it while a node is raised. This takes no pod, so it also works where none can start.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "fit.clusterMetadata" $me | nindent 2 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Node}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps, secrets]}
  validations:
    - expression: >-
        !params.metadata.?annotations[?'fit-extender/raised'].hasValue() &&
        !params.?spec.?taints.orValue([]).exists(taint,
          taint.key == 'fit-extender/managed' && taint.?value.orValue('') == 'shrinking')
      reason: Forbidden
      messageExpression: >-
        'node ' + params.metadata.name + ' is still raised, and would shrink under its pods. ' +
        'Remove katalyst.kubewharf.io/cpu_overcommit_ratio from every node and node pool, wait or move pods ' +
        'away until no node has the annotation fit-extender/raised, and uninstall again'
{{- /* Unless helm's record of the attempt is refused too, the release stays "uninstalling" and cannot be upgraded. */}}
{{- $hook := include "fit.labels" $me | fromYaml }}
{{- $record := dict "owner" "helm" "name" .Release.Name "status" "uninstalling" }}
{{- range $name, $labels := dict "uninstall-guard" $hook "release-guard" $record }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "fit.clusterMetadata" (list $ $name) | nindent 2 }}
spec:
  policyName: {{ include "fit.name" $me }}
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  matchResources:
    objectSelector:
      matchLabels: {{ toJson $labels }}
{{- end }}
{{- end }}
