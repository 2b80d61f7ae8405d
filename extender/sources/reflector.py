"""Keeps one resource's store current: list, watch from there, and list again when that is not possible."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from msgspec import Raw, field

from extender.errors import ApiError, ExpiredError, InputError, NoAnswerError, NotFoundError, api_error
from extender.kube.api import Api
from extender.kube.decoding import decode, parse
from extender.kube.objects import Fields, Metadata, Object
from extender.kube.quantities import INT64_MAX, whole_number
from extender.settings import Settings
from extender.sources.resources import Resource
from extender.state.cluster import ClusterState
from extender.text import quoted

log = logging.getLogger(__name__)
T = TypeVar("T")

PAGE_SIZE = 500
# No other thread runs while a page is decoded, so a large one would hold up the scheduler.
_PAGE_SIZE_WHILE_DECIDING = 60
_CRD_POLL_SECONDS = 2.0
# One broken connection is an everyday matter.
_ROUNDS_FOR_AN_OUTAGE = 2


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


class Reflector:
    def __init__(self, resource: Resource, state: ClusterState, api: Api, settings: Settings) -> None:
        self._resource, self._state, self._api = resource, state, api
        # A watch that ends on time is how a quiet cluster shows that it is not stale.
        self._watch_seconds = max(settings.stale_after // 3, 1)
        self._version = ""  # where the watch resumes; empty when a list is needed
        self._last_version = ""  # the latest that we have seen
        self._listed = self._failed = self._was_away = False
        self._unanswered = 0  # rounds in a row

    def step(self) -> float | None:
        """One round of its loop: a list if one is needed, and one watch."""
        # After a failure, a short watch proves sooner that all is well again.
        seconds = 1 if self._failed else self._watch_seconds
        self._failed = True
        try:
            self._check_version()
            if not self._version and not self.relist():
                self._failed = False
                return min(_CRD_POLL_SECONDS, self._watch_seconds)
            self._watch(seconds)
        except (ApiError, InputError) as error:
            self._state.freshness.failed(self._resource.plural, str(error))
            self._unanswered = self._unanswered + 1 if isinstance(error, NoAnswerError) else 0
            if self._unanswered >= _ROUNDS_FOR_AN_OUTAGE:
                self._was_away = True
                self._state.freshness.set_cut_off(self._resource.plural, True)
            if isinstance(error, InputError | NotFoundError | ExpiredError):
                self._version = ""
            if isinstance(error, NotFoundError):
                self._last_version = ""  # The CRD is gone.
            raise ApiError(f"{error}; will {'watch' if self._version else 'list'} again") from None
        except Exception:
            self._version = ""
            raise
        self._failed, self._unanswered = False, 0
        return None

    def _check_version(self) -> None:
        """After etcd is restored from a backup, a watch from our version would wait for it in silence."""
        resource, freshness = self._resource, self._state.freshness
        if self._last_version:
            namespace = "/namespaces/default" if resource.namespaced else ""
            current = self._api.current_version(f"{resource.group_path}{namespace}/{resource.plural}")
            if (whole_number(current) or INT64_MAX) < (whole_number(self._last_version) or 0):
                log.warning(
                    "the version of %s went back from %s to %s", resource.plural, self._last_version, current
                )
                freshness.expect(resource.plural)
                self._version = self._last_version = ""
        if self._was_away:
            # It may have been restored and have passed our version again since.
            self._version, self._was_away = "", False
            freshness.set_cut_off(resource.plural, False)

    def relist(self, progress: Callable[[str, int], None] = lambda plural, count: None) -> bool:
        """Updates the store in place. Returns whether the cluster has this kind of object at all."""
        resource, state = self._resource, self._state
        # Taken before the list starts: a pod reserved later may be newer than the list.
        unseen = set(resource.keys(state))
        served = not resource.optional or self._api.serves(resource.group_path, resource.plural)
        version, count = "", 0
        with state.freshness.listing(resource.plural):
            for page in self._pages() if served else ():
                version = page.metadata.resource_version
                for item in page.items or ():
                    unseen.discard(resource.key(self._apply(item)))
                count += len(page.items or ())
                state.freshness.progressed(resource.plural)
                progress(resource.plural, count)
        for key in unseen:
            resource.drop(state, key)
        state.ledger.refresh()
        state.freshness.heard(resource.plural)
        self._version, self._last_version, self._listed = version, version, True
        if served:
            log.info("listed %s: %d", resource.plural, count)
        return served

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
        resource, action = self._resource, f"list {self._resource.plural}"
        deciding = self._listed and not self._state.freshness.trouble()
        size = _PAGE_SIZE_WHILE_DECIDING if deciding else PAGE_SIZE
        query = resource.query | {"limit": str(size), "continue": token}
        data = self._api.list(resource.group_path, resource.plural, query)
        try:
            return parse(data, _Page[resource.shape], action)  # type: ignore[name-defined]
        except InputError:
            # Object by object, so that the others still count.
            return parse(data, _Page[Raw], action)

    def _watch(self, seconds: int) -> None:
        resource, state, action = self._resource, self._state, f"watch {self._resource.plural}"
        query, started = resource.query | {"resourceVersion": self._version}, state.clock.now()
        for line in self._api.watch(resource.group_path, resource.plural, query, seconds):
            event = parse(line, _Event, action)
            if event.type == "ERROR":
                status = decode(event.object, _Remains, action)
                self._version = ""
                raise api_error(action, status.code, status.message)
            if event.type in ("ADDED", "MODIFIED"):
                metadata = self._apply(event.object)
            else:
                metadata = self._identify(event.object)
            if event.type == "DELETED":
                resource.drop(state, resource.key(metadata))
            self._version = self._last_version = metadata.resource_version or self._version
            state.freshness.heard(resource.plural)
        if state.clock.now() - started < seconds / 2:
            raise NoAnswerError(f"the API server ended the {action} early")
        state.freshness.heard(resource.plural)

    def _apply(self, item: Object | Raw) -> Metadata:
        """An unreadable object keeps the record that it had."""
        resource = self._resource
        try:
            decoded = decode(item, resource.shape, resource.kind) if isinstance(item, Raw) else item
            resource.put(self._state, decoded)
        except InputError as error:
            metadata = self._identify(item) if isinstance(item, Raw) else item.metadata
            log.warning("passing over the unreadable %s %s: %s", resource.kind, quoted(metadata.name), error)
            return metadata
        return decoded.metadata

    def _identify(self, item: Raw) -> Metadata:
        try:
            found = parse(item, _Remains, self._resource.kind).metadata
        except InputError:
            return Metadata()
        return Metadata(name=found.name, uid=found.uid, resource_version=found.resource_version)
