"""A kube-scheduler extender for safe CPU overcommit and GPU shares."""

__version__ = "0.2.0"
