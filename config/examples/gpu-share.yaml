# Half a card. The chart's webhook adds all else that the pod needs; docs/gpu.md says what.
apiVersion: v1
kind: Pod
metadata:
  name: half-a-card
  annotations:
    gpu-fraction: "0.5"
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [nvidia-smi, -L]
