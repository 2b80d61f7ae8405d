# A cluster for trying the chart. tests/kind.sh creates it.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: fit-extender
nodes:
  - role: control-plane
  - role: worker
  # The tests give this one a ratio, and take it away again.
  - role: worker
    labels:
      fit-extender/test-worker: "true"
