"""A real kubelet in an emulated machine. On the host, it would take over the host's cgroups."""
