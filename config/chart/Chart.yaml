apiVersion: v2
name: fit-extender
description: Safe CPU overcommit and GPU shares for a stock kube-scheduler
version: 0.1.0
appVersion: 0.1.0
# Native sidecars and webhook match conditions.
kubeVersion: ">=1.30.0-0"
