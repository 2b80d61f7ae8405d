"""The one source that a command reads: a cluster or a snapshot."""

from extender.kube.api import Api
from extender.settings import Settings


def connect(settings: Settings) -> Api | None:
    """None when the source is a snapshot."""
    if not settings.live:
        return None
    from extender.kube.client import Client

    return Api(Client(settings.kubeconfig, settings.context))
