# The extender's image, built from the project's Dockerfile. An empty tag is the chart's appVersion.
image:
  repository: fit-extender
  tag: ""
  # Like sha256:1a2b...; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What pods have in spec.schedulerName. With scheduler.enabled=false, the scheduler that you gave the extender.
schedulerName: fit-scheduler
routing:
  # false: new pods get our scheduler in the namespaces that have the label fit-extender/enabled=true.
  # true: they do everywhere but in kube-system and our own namespace, and no node needs a taint.
  allNamespaces: false
# A raised node whose shared cores stay busier than this takes no more pods. It needs metrics-server. 0: never.
targetCpuUsage: 0.8
# spread prefers the emptiest nodes, pack the fullest.
strategy: spread
# How many placeholders may ask autoscalers for a node at once. 0 turns that off.
maxPlaceholders: 100

# A label selector for the only nodes that may take GPU shares. Empty: every node that has GPUs.
gpuPool: ""
# The RuntimeClass that shares are given, for as long as it exists. Empty: none.
runtimeClass: nvidia
# Pods with a GPU share that name one of these schedulers get ours. To replace KAI, add kai-scheduler.
takeOverShares: [default-scheduler]
# Where KAI keeps the pods that ask an autoscaler for GPUs. We ask only for what they do not.
scalingNamespace: kai-scale-adjust

# debug, info, warning or error.
logLevel: info
# text or json.
logFormat: text

scheduler:
  enabled: true
  # With enabled=false, the user that your own `extender serve` acts as. The chart grants it what it needs.
  user: system:kube-scheduler
  replicas: 2
  # An empty tag is the cluster's own version. Away from a cluster, give it or helm's --kube-version.
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""
    digest: ""
  # The rest of kube-scheduler's profile, such as plugins, pluginConfig and percentageOfNodesToScore.
  profile: {}
  resources:
    requests: {cpu: 200m, memory: 256Mi}
  # Further arguments and variables for the kube-scheduler container.
  extraArgs: []
  extraEnv: []
  serviceAccountAnnotations: {}

# The sidecar of each scheduler replica.
extender:
  # Enough for 5,000 nodes, 150,000 pods and 50 new ones a second.
  # No CPU limit: throttling would hold up every pod.
  resources:
    requests: {cpu: 300m, memory: 256Mi}
    limits: {memory: 1Gi}
  # Further arguments and variables for `extender serve`.
  extraArgs: []
  extraEnv: []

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
  # Further arguments and variables for `extender webhook`.
  extraArgs: []
  extraEnv: []
  serviceAccountAnnotations: {}
  # The API server must reach the pods on this port. Where it cannot reach pods at all, as on EKS with
  # another network plugin, use the nodes' network.
  port: 8443
  hostNetwork: false
  # Label selectors that narrow which pods it sees. A pod that it does not see is neither routed nor given cards.
  namespaceSelector: {}
  objectSelector: {}
  # By default the chart makes a certificate for ten years, and keeps it over upgrades. Where the chart is
  # rendered away from the cluster (helm template, Argo CD), have cert-manager issue it...
  certManager: false
  # ...or name a TLS Secret of your own, valid for RELEASE-webhook.NAMESPACE.svc.
  existingSecret: ""
  # That certificate's CA, in PEM. Empty: the Secret's ca.crt.
  caBundle: ""
  # For the MutatingWebhookConfiguration, as for a controller that injects the CA.
  configurationAnnotations: {}

# Closes every port of our pods but these two. Each takes a list of NetworkPolicy peers; empty is anyone.
networkPolicy:
  enabled: false
  # Who may read the extender's metrics.
  metricsFrom: []
  # Who may call the webhook: the API server, and Prometheus.
  webhookFrom: []

monitoring:
  # These two need the Prometheus operator.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar. dashboard.json in this folder can also be imported by hand.
  dashboard: false
  # For these three objects, such as the `release` label by which Prometheus selects them.
  labels: {}

# For every object of the chart.
commonLabels: {}
commonAnnotations: {}

# The rest is for the pods of both Deployments. Under `scheduler` or `webhook`, the same key replaces it.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
# They always tolerate fit-extender/managed too.
tolerations: []
# Without a podAntiAffinity here, replicas prefer different nodes.
affinity: {}
# One without a labelSelector selects its own Deployment's pods.
topologySpreadConstraints: []
# Empty: a class of the chart's own, the highest outside the system classes.
priorityClassName: ""
# On OpenShift, which picks the user itself, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
# For each container.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
