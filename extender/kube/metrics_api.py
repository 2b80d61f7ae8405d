"""The CPU that nodes and pods use, from the API that `kubectl top` reads."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Generic, TypeVar

from extender.errors import ApiError, InputError, NotFoundError
from extender.kube.decoding import decode, parse
from extender.kube.kinds import Kind
from extender.kube.objects import Fields, Object, Resources
from extender.kube.quantities import resource_milli

if TYPE_CHECKING:
    from extender.kube.client import Client

T = TypeVar("T")

_NODES, _PODS = (Kind("", "metrics.k8s.io/v1beta1", plural) for plural in ("nodes", "pods"))
# Past this many pods, one list costs metrics-server less.
_MOST_GETS = 250
_TIMEOUT_SECONDS = 60
_MOST_BYTES_BEFORE_ITEMS = 1000
# In JSON, quotes within a string are escaped, so these can only be what they seem.
_LIST_START, _BETWEEN_ITEMS = b'"items":[', b'},{"metadata":{'


class _Identity(Fields, frozen=True):
    name: str = ""
    namespace: str = "default"


class NodeMetrics(Object, frozen=True):
    timestamp: str = ""
    usage: Resources = Resources()

    @property
    def used_milli(self) -> int:
        return resource_milli(self.usage.cpu, "usage.cpu")


class _ContainerMetrics(Fields, frozen=True):
    usage: Resources = Resources()


class PodMetrics(Fields, frozen=True):
    metadata: _Identity = _Identity()
    containers: tuple[_ContainerMetrics, ...] | None = None

    @property
    def full_name(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def used_milli(self) -> int:
        return sum(resource_milli(each.usage.cpu, "usage.cpu") for each in self.containers or ())


class _List(Fields, Generic[T], frozen=True):
    items: list[T] | None = None


class MetricsApi:
    def __init__(self, client: "Client") -> None:
        self._client = client

    def nodes(self) -> Iterator[NodeMetrics]:
        return self._list(_NODES, NodeMetrics)

    def pods(self, full_names: Collection[str]) -> dict[str, int]:
        """The millicores of these pods. One that has only just started is left out."""
        if len(full_names) > _MOST_GETS:
            found: Iterable[PodMetrics | None] = self._list(_PODS, PodMetrics)
        else:
            with ThreadPoolExecutor(8) as pool:
                found = list(pool.map(self._pod, full_names))
        return {each.full_name: each.used_milli for each in found if each and each.full_name in full_names}

    def _pod(self, full_name: str) -> PodMetrics | None:
        try:
            data = self._client.request("get pods.metrics.k8s.io", "GET", _PODS.path(*full_name.split("/")))
        except NotFoundError:
            return None
        return decode(data, PodMetrics, "a pod's metrics")

    def _list(self, kind: Kind, shape: type[T]) -> Iterator[T]:
        action = f"list {kind.plural}.metrics.k8s.io"
        try:
            yield from items_in(self._client.chunks(action, kind.path(""), _TIMEOUT_SECONDS), shape)
        except InputError as error:
            raise ApiError(f"cannot {action}: {error}") from None


def items_in(chunks: Iterable[bytes], shape: type[T]) -> Iterator[T]:
    """This API has no pages, and its list of 150,000 pods is larger than all else that we keep."""
    rest = bytearray()
    for chunk in chunks:
        searched = max(len(rest) - len(_BETWEEN_ITEMS), 0)
        rest += chunk
        start, end = rest.find(_LIST_START, 0, _MOST_BYTES_BEFORE_ITEMS), rest.rfind(_BETWEEN_ITEMS, searched)
        if 0 <= start < end:
            start += len(_LIST_START)
            yield from parse(b"[" + rest[start : end + 1] + b"]", list[shape], "the reply")  # type: ignore[valid-type]
            del rest[start : end + 2]
    yield from parse(bytes(rest), _List[shape], "the reply").items or ()  # type: ignore[valid-type]
