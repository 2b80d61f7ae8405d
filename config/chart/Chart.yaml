apiVersion: v2
name: fit-extender
description: Safe CPU overcommit and GPU shares for a stock kube-scheduler
version: 0.2.0
appVersion: 0.2.0
# Native sidecars and webhook match conditions.
kubeVersion: ">=1.30.0-0"
