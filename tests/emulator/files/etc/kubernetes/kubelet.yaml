apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Of the six CPUs, which are three cores with hyper-threading, five are allocatable.
cpuManagerPolicy: static
reservedSystemCPUs: "0"
cgroupDriver: systemd
# There is no DNS and no kube-proxy, and an image that was removed could not be pulled again.
resolvConf: ""
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
# For `kubectl exec` and `kubectl logs`. Only this machine's network namespace can reach the port.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
