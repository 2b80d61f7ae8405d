{{- $me := list . "extender" }}
# All that `extender serve` does. It shares its identity with the scheduler beside it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "fit.clusterMetadata" $me | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [get, list, watch]
  - apiGroups: [node.katalyst.kubewharf.io]
    resources: [customnoderesources]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [get, list]
  # For the commands that are run in its container.
  - apiGroups: ["", apps]
    resources: [namespaces, daemonsets]
    verbs: [list]
  - apiGroups: [apps, batch]
    resources: [daemonsets, deployments, replicasets, statefulsets, jobs, cronjobs]
    verbs: [get]
  - apiGroups: ["", scheduling.k8s.io]
    resources: [namespaces, priorityclasses]
    verbs: [get]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  {{- if include "fit.publishes" . }}
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
  {{- if ne .Values.schedulerName "default-scheduler" }}
  # For the taints that keep other schedulers off a node that is shrinking, or has lost a holder.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "fit.clusterMetadata" $me | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "fit.name" $me }}}
{{ include "fit.extenderSubjects" . }}
