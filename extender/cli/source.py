"""The one source that a command reads: a cluster or a snapshot."""

from typing import TYPE_CHECKING

from extender.errors import InputError
from extender.objects import Selector
from extender.rules.selectors import parse_selector
from extender.sources.snapshot import DEMO

if TYPE_CHECKING:
    from extender.sources.api import Api


def open_source(kubeconfig: str | None, snapshot: str | None, demo: bool) -> "Api | str":
    """A cluster's API, or the path of a snapshot."""
    if sum(map(bool, (kubeconfig, snapshot, demo))) > 1:
        raise InputError("give only one of --kubeconfig, --snapshot and --demo")
    if snapshot or demo:
        return snapshot or DEMO
    from extender.sources.api import Api

    return Api(kubeconfig)


def pool_of(text: str | None) -> Selector | None:
    try:
        return parse_selector(text) if text else None
    except InputError as error:
        raise InputError(f"--gpu-pool: {error}") from None
