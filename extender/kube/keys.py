"""The annotations, labels and taints that we read and write. gpu/shares.py has those of a share."""

_KATALYST = "katalyst.kubewharf.io/"

# Set on nodes by the operator, or by Katalyst.
CPU_RATIO = _KATALYST + "cpu_overcommit_ratio"
MEMORY_RATIO = _KATALYST + "memory_overcommit_ratio"
REALTIME_CPU_RATIO = _KATALYST + "realtime_cpu_overcommit_ratio"
REALTIME_MEMORY_RATIO = _KATALYST + "realtime_memory_overcommit_ratio"
CPU_MANAGER = _KATALYST + "overcommit_cpu_manager"
MEMORY_MANAGER = _KATALYST + "overcommit_memory_manager"
MANAGED_TAINT = "fit-extender/managed"
GPU_POOL_TAINT = "fit-extender/gpu-pool"

# Set on namespaces and pods by their owners: true or false.
ROUTING = "fit-extender/enabled"

# Stored by us on nodes.
ORIGINAL_ALLOCATABLE = _KATALYST + "original_allocatable_cpu"
# Only release 0.1.0 and Katalyst raise capacity. We read this to put it back.
ORIGINAL_CAPACITY = _KATALYST + "original_capacity_cpu"
# Present while allocatable is above the real figure, which outlasts a lowered or removed ratio.
RAISED = "fit-extender/raised"
NODE_RECORD = (ORIGINAL_ALLOCATABLE, ORIGINAL_CAPACITY, RAISED)
# Present while a node's load holds its ratio below the one that is set.
LOAD_RATIO = "fit-extender/load-ratio"
# The value of MANAGED_TAINT when it is ours, and not the operator's.
SHRINKING = "shrinking"
# Present while a card has shares and no holder.
CARD_LOST_TAINT = "fit-extender/card-lost"

# Stored by us on pods.
GPU_CARDS = "fit-extender/gpu-cards"
GPU_PORTION = "fit-extender/gpu-portion"
RETRY = "fit-extender/retry"
# On a placeholder: as a label, the UID of the pod that it stands for; as an annotation, that pod's name.
PLACEHOLDER_FOR = "fit-extender/placeholder-for"
# On a holder: the label, and the annotations that gpu/holders.py explains.
HOLDER = "fit-extender/holder"
HOLDER_NODE = "fit-extender/node"
HEALTHY_GPUS = "fit-extender/healthy-gpus"
CARD = "fit-extender/card"
CARD_MEMORY = "fit-extender/card-memory"
NODE_CARDS = "fit-extender/node-cards"
# Each tells an autoscaler not to drain the pod's node.
KEEP_NODE = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}

# Set by Kubernetes, by NVIDIA's device plugin and GPU feature discovery, and by GKE.
MIRROR_POD = "kubernetes.io/config.mirror"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
GPU = "nvidia.com/gpu"
RENAMED_GPU = "nvidia.com/gpu.shared"
GPU_COUNT = "nvidia.com/gpu.count"
GPU_MEMORY = "nvidia.com/gpu.memory"
GPU_PRODUCT = "nvidia.com/gpu.product"
MIG_ENABLED = "node-role.kubernetes.io/mig-enabled"
GKE_MIG_SIZE = "cloud.google.com/gke-gpu-partition-size"
SHARING_STRATEGIES = ("nvidia.com/gpu.sharing-strategy", "cloud.google.com/gke-gpu-sharing-strategy")
SLICES_PER_CARD = ("nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu")

# The field of an affinity that has its hard terms.
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
