"""In a large cluster, kube-scheduler sends us only a sample of the nodes. This finds the rare pod its node.

The scheduler tries a pod's nominated node before any other. So we nominate one that fits by our rules, and as
far as we can tell by its own, and that **probe** either lands the pod or rules the node out. Nothing here
binds or evicts.
"""
