"""A kube-scheduler extender for safe CPU overcommit and GPU shares."""

__version__ = "0.1.0"
