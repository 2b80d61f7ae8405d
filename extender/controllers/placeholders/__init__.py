"""Asks autoscalers for nodes on behalf of the pods that only we refuse.

They call no extender, so to them such a pod fits. They act on its placeholder.
"""
