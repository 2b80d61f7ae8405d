"""Fills a ledger from what `kubectl get nodes,pods -A` printed."""

import logging
from pathlib import Path

from extender.errors import InputError
from extender.ledger.ledger import Ledger
from extender.objects import Pod, convert
from extender.sources.feeds import ALL_FEEDS
from extender.sources.files import file_name, object_name, read_objects

log = logging.getLogger(__name__)

DEMO = str(Path(__file__).with_name("demo.yaml"))


def load_snapshot(path: str, ledger: Ledger, wanted: tuple[str, str] | None = None) -> Pod | None:
    """Returns the whole pod of the `wanted` namespace and name, since the ledger keeps only a summary."""
    feeds = {feed.kind: feed for feed in ALL_FEEDS}
    found, kinds = None, set()
    for tree in read_objects(path):
        if not (feed := feeds.get(tree["kind"])):
            continue
        what = f"{file_name(path)}: {object_name(tree)}"
        item = convert(tree, feed.shape, what)
        if not item.metadata.name:
            raise InputError(f"{what}: metadata.name is missing")
        try:
            feed.put(ledger, item)
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
        kinds.add(feed.kind)
        if isinstance(item, Pod) and (item.metadata.namespace, item.metadata.name) == wanted:
            found = item
    if not kinds:
        raise InputError(f"{file_name(path)}: no nodes or pods; expected `kubectl get nodes,pods -A -o json`")
    for missing in {"Node", "Pod"} - kinds:
        log.warning("%s has no %ss; was it made with `kubectl get nodes,pods -A`?", file_name(path), missing)
    ledger.refresh()
    return found
