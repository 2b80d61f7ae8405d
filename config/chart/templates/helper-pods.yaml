{{- $me := list . "helpers" }}
{{- $owner := printf "%s-helpers" .Values.schedulerName }}
# It owns the pods that the extender creates, so that they go with the release.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $owner }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "fit.labels" $me | nindent 4 }}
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
    resources: [configmaps]
    resourceNames: [{{ $owner }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fit.metadata" $me | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "fit.name" $me }}}
{{ include "fit.extenderSubjects" . }}
