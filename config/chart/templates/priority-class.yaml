apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "fit.clusterMetadata" (list . "critical") | nindent 2 }}
# The highest outside the system classes, which some providers keep to kube-system.
value: 1000000000
description: The scheduler and webhook of fit-extender
