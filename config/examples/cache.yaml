# Limits alone, with whole CPUs, make a pod that the static CPU manager pins. docs/walkthrough.md uses it.
apiVersion: v1
kind: Pod
metadata:
  name: cache
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        limits: {cpu: "2", memory: 64Mi}
