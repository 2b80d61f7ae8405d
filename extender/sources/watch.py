"""Keeps one feed current: list, watch from there, and start over when that fails."""

import logging
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import Raw, field

from extender.errors import ApiError, InputError, quoted
from extender.ledger.ledger import Ledger
from extender.objects import Fields, Metadata, Object, decode, parse
from extender.sources.feeds import Feed

if TYPE_CHECKING:
    from extender.sources.api import Api

log = logging.getLogger(__name__)
T = TypeVar("T")

PAGE_SIZE = 500
# No other thread runs while a page is decoded, so a large one would hold up the scheduler.
_PAGE_SIZE_WHILE_DECIDING = 60
_LIST_TIMEOUT_SECONDS = 60
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 4.0
_CRD_POLL_SECONDS = 2.0


class _Position(Fields, frozen=True):
    resource_version: str = ""
    token: str = field(default="", name="continue")


class _Page(Fields, Generic[T], frozen=True):
    metadata: _Position
    items: list[T] | None = None


class _Event(Fields, frozen=True):
    type: str
    object: Raw


class _Identity(Fields, frozen=True):
    name: str = ""
    uid: str = ""
    resource_version: str = ""


class _Remains(Fields, frozen=True):
    """What may still be read of an unreadable object, or of the Status in an ERROR event."""

    metadata: _Identity = _Identity()
    code: int = 0
    message: str = ""


class Watcher:
    def __init__(self, api: "Api", ledger: Ledger, feed: Feed) -> None:
        self._api, self._ledger, self._feed = api, ledger, feed
        self._version = ""  # where the watch resumes; empty when a list is needed

    def follow(self, stale_after: float) -> None:
        """Runs for ever. A watch that ends on time is how a quiet cluster shows that it is not stale."""
        resource, delay = self._feed.resource, 0.0
        while True:
            try:
                if not self._version and not self.relist():
                    time.sleep(min(_CRD_POLL_SECONDS, stale_after / 3))
                    continue
                # After a failure, a short watch proves sooner that all is well again.
                self._watch(seconds=1 if delay else max(int(stale_after / 3), 1))
                delay = 0.0
            except (ApiError, InputError) as error:
                self._ledger.freshness.failed(resource, str(error))
                gone = isinstance(error, InputError) or error.status in (404, 410)
                self._version = "" if gone else self._version
                log.warning("%s; will %s again", error, "watch" if self._version else "list")
                delay = _back_off(delay)
            except Exception:
                log.exception("following %s failed", resource)
                self._version = ""
                delay = _back_off(delay)

    def relist(self, progress: Callable[[str, int], None] = lambda resource, count: None) -> bool:
        """Updates the ledger in place. Returns whether the cluster has this kind of object at all."""
        feed, ledger = self._feed, self._ledger
        # Taken before the list starts: a pod reserved later may be newer than the list.
        unseen = set(feed.keys(ledger))
        version, count, served = "", 0, self._is_served()
        for page in self._pages() if served else ():
            version = page.metadata.resource_version
            for item in page.items or ():
                unseen.discard(feed.key(self._apply(item)))
            count += len(page.items or ())
            progress(feed.resource, count)
        for key in unseen:
            feed.drop(ledger, key)
        ledger.refresh()
        ledger.freshness.heard(feed.resource)
        self._version = version
        if served:
            log.info("listed %s: %d", feed.resource, count)
        return served

    def _is_served(self) -> bool:
        """Asks discovery, which needs no RBAC: a list would be forbidden even where there is no CRD."""
        feed = self._feed
        if not feed.optional:
            return True
        try:
            resources = self._api.get(f"discover {feed.resource}", feed.group_path, {})
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        return f'"{feed.resource}"'.encode() in resources

    def _pages(self) -> Iterator[_Page[Any]]:
        """The API server prepares each page while we work on the one before."""
        page = self._fetch("")
        with ThreadPoolExecutor(1) as ahead:
            while page.metadata.token:
                following = ahead.submit(self._fetch, page.metadata.token)
                yield page
                page = following.result()
        yield page

    def _fetch(self, token: str) -> _Page[Any]:
        feed, action = self._feed, f"list {self._feed.resource}"
        size = PAGE_SIZE if self._ledger.freshness.trouble() else _PAGE_SIZE_WHILE_DECIDING
        query = feed.query | {"limit": str(size), "continue": token}
        data = self._api.get(action, feed.path, query, _LIST_TIMEOUT_SECONDS)
        try:
            return parse(data, _Page[feed.shape], action)  # type: ignore[name-defined]
        except InputError:
            # Object by object, so that the others still count.
            return parse(data, _Page[Raw], action)

    def _watch(self, seconds: int) -> None:
        feed, action, started = self._feed, f"watch {self._feed.resource}", time.monotonic()
        query = feed.query | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        for line in self._api.lines(action, feed.path, query, timeout=seconds * 1.25 + 1):
            event = parse(line, _Event, action)
            if event.type == "ERROR":
                status = decode(event.object, _Remains, action)
                self._version = ""
                raise ApiError(status.code, f"cannot {action}: {status.code} {status.message}")
            if event.type in ("ADDED", "MODIFIED"):
                metadata = self._apply(event.object)
            else:
                metadata = self._identify(event.object)
            if event.type == "DELETED":
                feed.drop(self._ledger, feed.key(metadata))
            self._version = metadata.resource_version or self._version
            self._ledger.freshness.heard(feed.resource)
        if time.monotonic() - started < seconds / 2:
            raise ApiError(0, f"the API server ended the {action} early")
        self._ledger.freshness.heard(feed.resource)

    def _apply(self, item: Object | Raw) -> Metadata:
        """An unreadable object keeps the record that it had."""
        feed = self._feed
        try:
            decoded = decode(item, feed.shape, feed.kind) if isinstance(item, Raw) else item
            feed.put(self._ledger, decoded)
        except InputError as error:
            metadata = self._identify(item) if isinstance(item, Raw) else item.metadata
            log.warning("passing over the unreadable %s %s: %s", feed.kind, quoted(metadata.name), error)
            return metadata
        return decoded.metadata

    def _identify(self, item: Raw) -> Metadata:
        try:
            found = parse(item, _Remains, self._feed.kind).metadata
        except InputError:
            return Metadata()
        return Metadata(name=found.name, uid=found.uid, resource_version=found.resource_version)


def _back_off(delay: float) -> float:
    delay = min(max(2 * delay, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
    time.sleep(delay * random.uniform(0.5, 1))
    return delay
