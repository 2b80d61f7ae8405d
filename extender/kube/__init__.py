"""Kubernetes itself: objects, quantities, selectors and the API. No rule of ours is decided here."""
