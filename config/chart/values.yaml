# The extender's image, built from the project's Dockerfile. An empty tag is the chart's appVersion.
image:
  repository: fit-extender
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What pods put in spec.schedulerName. With scheduler.enabled=false, the scheduler that you gave the extender.
schedulerName: fit-scheduler
# A label selector for the only nodes that may take GPU shares. Empty: every node that has GPUs.
gpuPool: ""
# The RuntimeClass that shares are given, for as long as it exists. Empty: none.
runtimeClass: nvidia
# Pods with a GPU share that name one of these schedulers get ours. To replace KAI, add kai-scheduler.
takeOverShares: [default-scheduler]
# spread prefers the emptiest nodes, pack the fullest.
strategy: spread
# Where KAI keeps the pods that ask an autoscaler for GPUs. We ask only for what they do not.
scalingNamespace: kai-scale-adjust
# How many waiting pods may ask autoscalers for a node at once. 0 turns that off.
maxPlaceholders: 100
logLevel: info
logFormat: text

scheduler:
  enabled: true
  # With enabled=false, the user that your own `extender serve` acts as. The chart grants it what it needs.
  user: system:kube-scheduler
  replicas: 2
  # An empty tag is the cluster's own version.
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""
  resources:
    requests: {cpu: 200m, memory: 256Mi}

extender:
  # Enough for 5,000 nodes and 150,000 pods. No CPU limit: throttling would hold up every pod.
  resources:
    requests: {cpu: 300m, memory: 320Mi}
    limits: {memory: 1Gi}

webhook:
  enabled: true
  # Whether we raise nodes. false where Katalyst's own webhook does.
  nodes: true
  # What keeps a raised figure when the kubelet writes the real one: policy, a MutatingAdmissionPolicy, which
  # cannot be down; webhook; or auto, which is the policy wherever the cluster serves it.
  nodeKeeper: auto
  replicas: 2
  # No CPU request, nor a limit, which would imply one: it must be able to start on a full node.
  resources:
    requests: {memory: 64Mi}
    limits: {memory: 1Gi}
  # false: the chart makes a certificate for ten years, and keeps it over upgrades.
  # Use cert-manager where the chart is rendered away from the cluster (helm template, Argo CD).
  certManager: false

# Both need the Prometheus operator.
monitoring:
  podMonitor: false
  alerts: false

# For all of the chart's pods. They always tolerate fit-extender/managed.
nodeSelector: {}
tolerations: []
