# Half a card. docs/gpu.md gives the set-up that the node needs.
apiVersion: v1
kind: Pod
metadata:
  name: half-a-card
  annotations:
    gpu-fraction: "0.5"
spec:
  schedulerName: fit-scheduler
  runtimeClassName: nvidia
  restartPolicy: Never
  tolerations:
    - {key: fit-extender/gpu-pool, operator: Exists, effect: NoSchedule}
  containers:
    - name: main
      image: nvidia/cuda:12.4.1-base-ubuntu22.04
      command: [nvidia-smi, -L]
      resources:
        requests: {cpu: 100m}
      env:
        # Bind writes the cards that it picked to this annotation.
        - name: NVIDIA_VISIBLE_DEVICES
          valueFrom:
            fieldRef:
              fieldPath: metadata.annotations['fit-extender/gpu-cards']
