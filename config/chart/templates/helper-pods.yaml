{{- $me := list . "helpers" }}
{{- $owner := printf "%s-helpers" .Values.schedulerName }}
# It owns the pods that the extender creates, so that they go with the release.
# The extender adds a key that tells the webhook whether the shares' RuntimeClass exists.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "fit.objectMetadata" (concat $me (list $owner dict dict)) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
data:
  image-pull-secrets: "{{ range .Values.imagePullSecrets }}{{ .name }} {{ end }}"
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "fit.objectMetadata" (concat $me (list (print .Values.schedulerName "-holder") dict dict)) | nindent 2 }}
value: 1000000000
preemptionPolicy: Never
description: Pods that hold a GPU card for shares. They are not preempted, and preempt nothing.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $owner }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "fit.name" $me }}}
{{ include "fit.extenderSubjects" . }}
