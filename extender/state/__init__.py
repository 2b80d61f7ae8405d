"""What we know of the cluster. Each store guards itself with a private lock, and does no I/O."""
