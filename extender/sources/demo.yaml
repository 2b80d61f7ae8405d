# A small cluster for --demo.
apiVersion: v1
kind: List
items:
- kind: Node
  metadata:
    name: node-1
    labels: {karpenter.sh/nodepool: general}
    annotations:
      katalyst.kubewharf.io/cpu_overcommit_ratio: "2"
      katalyst.kubewharf.io/overcommit_cpu_manager: static
      katalyst.kubewharf.io/original_allocatable_cpu: "16"
  status: {allocatable: {cpu: "28", memory: 64Gi, pods: "110"}}
- kind: Node
  metadata:
    name: node-2
    labels:
      karpenter.sh/nodepool: general
      katalyst.kubewharf.io/cpu_overcommit_ratio: "1.5"
    annotations:
      katalyst.kubewharf.io/original_allocatable_cpu: "16"
  status: {allocatable: {cpu: "24", memory: 64Gi, pods: "110"}}
- kind: Node
  metadata:
    name: node-3
    labels: {karpenter.sh/nodepool: general}
    annotations:
      katalyst.kubewharf.io/cpu_overcommit_ratio: "1,5"
  status: {allocatable: {cpu: "16", memory: 64Gi, pods: "110"}}
- kind: Node
  metadata:
    name: gpu-1
    labels: {karpenter.sh/nodepool: gpu, pool: shares, nvidia.com/gpu.count: "2", nvidia.com/gpu.memory: "24576"}
    annotations:
      katalyst.kubewharf.io/cpu_overcommit_ratio: "1.5"
      katalyst.kubewharf.io/overcommit_cpu_manager: static
      katalyst.kubewharf.io/original_allocatable_cpu: "8"
  status: {allocatable: {cpu: "12", memory: 64Gi, pods: "110", nvidia.com/gpu: "2"}}
- kind: Pod
  metadata: {name: database, namespace: shop}
  spec:
    nodeName: node-1
    containers: [{name: main, resources: {limits: {cpu: "4", memory: 8Gi}}}]
- kind: Pod
  metadata: {name: storefront, namespace: shop}
  spec:
    nodeName: node-1
    containers: [{name: main, resources: {requests: {cpu: "20"}}}]
- kind: Pod
  metadata: {name: search, namespace: shop}
  spec:
    nodeName: node-2
    containers: [{name: main, resources: {requests: {cpu: 19500m}}}]
- kind: Pod
  metadata:
    name: notebook
    namespace: ml
    annotations: {gpu-fraction: "0.75", fit-extender/gpu-cards: GPU-1a2b}
  spec:
    nodeName: gpu-1
    containers: [{name: main, resources: {requests: {cpu: "4"}}}]
- kind: Pod
  metadata:
    name: embedder
    namespace: ml
    annotations: {gpu-memory: "12288", fit-extender/gpu-cards: GPU-3c4d}
  spec:
    nodeName: gpu-1
    containers: [{name: main, resources: {requests: {cpu: "6"}}}]
- kind: Pod
  metadata:
    name: holder-x7k2p
    namespace: fit-extender
    labels: {fit-extender/holder: "true"}
    annotations: {fit-extender/card: GPU-1a2b, fit-extender/card-memory: "24576"}
  spec: &holder
    nodeName: gpu-1
    containers: [{name: holder, resources: {limits: {nvidia.com/gpu: "1"}}}]
- kind: Pod
  metadata:
    name: holder-m4q9z
    namespace: fit-extender
    labels: {fit-extender/holder: "true"}
    annotations: {fit-extender/card: GPU-3c4d, fit-extender/card-memory: "24576"}
  spec: *holder
- kind: Pod
  metadata: {name: cache, namespace: shop}
  spec:
    containers: [{name: main, resources: {limits: {cpu: "4", memory: 8Gi}}}]
  status:
    phase: Pending
    conditions: &unschedulable [{type: PodScheduled, status: "False", reason: Unschedulable}]
- kind: Pod
  metadata:
    name: trainer
    namespace: ml
    annotations: {gpu-fraction: "0.6"}
  spec:
    containers: [{name: main, resources: {requests: {cpu: "1"}}}]
  status: {phase: Pending, conditions: *unschedulable}
- {kind: NodeMetrics, metadata: {name: node-1}, usage: {cpu: 8200m}}
- {kind: NodeMetrics, metadata: {name: node-2}, usage: {cpu: 5100m}}
- {kind: NodeMetrics, metadata: {name: node-3}, usage: {cpu: 200m}}
- {kind: NodeMetrics, metadata: {name: gpu-1}, usage: {cpu: 5300m}}
- {kind: PodMetrics, metadata: {name: database, namespace: shop}, containers: [{usage: {cpu: "3"}}]}
- {kind: PodMetrics, metadata: {name: storefront, namespace: shop}, containers: [{usage: {cpu: "5"}}]}
- {kind: PodMetrics, metadata: {name: search, namespace: shop}, containers: [{usage: {cpu: 4900m}}]}
- {kind: PodMetrics, metadata: {name: notebook, namespace: ml}, containers: [{usage: {cpu: 4600m}}]}
- {kind: PodMetrics, metadata: {name: embedder, namespace: ml}, containers: [{usage: {cpu: 500m}}]}
