# A cluster for trying the chart. tests/kind.sh creates it.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: fit-extender
# From Kubernetes 1.36 the policy is on by default, and these two can go.
featureGates: {MutatingAdmissionPolicy: true}
runtimeConfig: {admissionregistration.k8s.io/v1beta1: "true"}
nodes:
  - role: control-plane
    image: kindest/node:v1.34.0
  - role: worker
    image: kindest/node:v1.34.0
  # The tests give this one a ratio, restart it, and take the ratio away again.
  - role: worker
    image: kindest/node:v1.34.0
    labels:
      fit-extender/test-worker: "true"
    kubeadmConfigPatches:
      - |
        kind: JoinConfiguration
        nodeRegistration:
          kubeletExtraArgs: {cpu-manager-policy: static, reserved-cpus: "0"}
