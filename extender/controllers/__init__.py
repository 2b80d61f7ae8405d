"""Loops that act on the cluster. Each `reconcile` reads what is, and writes what is missing."""
