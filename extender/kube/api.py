"""The calls that we make to the API server."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlencode

from msgspec import to_builtins

from extender.errors import ApiError, ConflictError, InputError, NotFoundError
from extender.kube import keys
from extender.kube.decoding import decode, parse
from extender.kube.kinds import Kind
from extender.kube.metrics_api import MetricsApi
from extender.kube.objects import Lease, Node, Object, Pod, PodList, Taint

if TYPE_CHECKING:
    # Importing the kubernetes client takes longer than most commands on a snapshot.
    from extender.kube.client import Client

T = TypeVar("T")

_LIST_TIMEOUT_SECONDS = 60
_LOG_TIMEOUT_SECONDS = 5
_PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
_RUNTIME_CLASSES = "/apis/node.k8s.io/v1/runtimeclasses"


class Api:
    def __init__(self, client: "Client") -> None:
        self._client = client
        self.default_namespace = client.default_namespace
        self.metrics = MetricsApi(client)

    def serves(self, group_path: str, resource: str) -> bool:
        """Asks discovery, which needs no RBAC: a list would be forbidden even where there is no CRD."""
        try:
            resources = self._client.request(f"discover {resource}", "GET", group_path)
        except NotFoundError:
            return False
        return f'"{resource}"'.encode() in resources

    def list(self, group_path: str, resource: str, query: dict[str, str]) -> bytes:
        path = f"{group_path}/{resource}?{urlencode(query)}"
        return self._client.request(f"list {resource}", "GET", path, timeout=_LIST_TIMEOUT_SECONDS)

    def watch(self, group_path: str, resource: str, query: dict[str, str], seconds: int) -> Iterator[bytes]:
        """The events of the next `seconds`, a line each."""
        query = query | {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        path = f"{group_path}/{resource}?{urlencode(query)}"
        return self._client.lines(f"watch {resource}", path, timeout=seconds * 1.25 + 1)

    def current_version(self, collection_path: str) -> str:
        """The resource version that the server has reached, from a list that costs it one read."""
        path = f"{collection_path}?fieldSelector=metadata.name%3Dfit-extender-none"
        return self._object(
            Object, f"list {collection_path.rpartition('/')[2]}", "GET", path
        ).metadata.resource_version

    def get(self, shape: type[T], resource: str, namespace: str, name: str) -> T | None:
        """An object of the core group. A cluster-wide one has an empty namespace."""
        try:
            return self._object(shape, f"get {resource}", "GET", _path(resource, namespace, name))
        except NotFoundError:
            return None

    def get_any(self, kind: Kind, namespace: str, name: str) -> dict[str, Any] | None:
        try:
            return self._object(dict, f"get {kind.plural}", "GET", kind.path(namespace, name))
        except NotFoundError:
            return None

    def list_any(self, kind: Kind, namespace: str, **query: str) -> Sequence[dict[str, Any]]:
        """For a few objects, from the API server's cache. Without a namespace, of all."""
        path = f"{kind.path(namespace)}?{urlencode(query | {'resourceVersion': '0'})}"
        data = self._client.request(f"list {kind.plural}", "GET", path, timeout=_LIST_TIMEOUT_SECONDS)
        return [
            item | {"kind": kind.name} for item in parse(data, dict, f"list {kind.plural}")["items"] or ()
        ]

    def get_pod(self, namespace: str, name: str) -> Pod | None:
        return self.get(Pod, "pods", namespace, name)

    def get_lease(self, namespace: str, name: str) -> Lease:
        path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
        return self._object(Lease, "get leases", "GET", path)

    def create(self, resource: str, tree: dict[str, Any]) -> Object:
        path = _path(resource, tree["metadata"]["namespace"])
        return self._object(Object, f"create {resource}", "POST", path, tree)

    def delete_pod(self, namespace: str, name: str, uid: str, grace_seconds: int | None = None) -> None:
        """Gracefully. One that is gone already, or replaced by a pod of its name, is no error."""
        options = {"preconditions": {"uid": uid}, "gracePeriodSeconds": grace_seconds}
        with suppress(NotFoundError, ConflictError):
            self._client.request("delete pods", "DELETE", _path("pods", namespace, name), options)

    def finished_pods(self, namespace: str, label: str) -> Sequence[Pod]:
        """Our watch leaves these out."""
        query = {"labelSelector": label, "fieldSelector": "status.phase!=Pending,status.phase!=Running"}
        return self._object(
            PodList, "list pods", "GET", f"{_path('pods', namespace)}?{urlencode(query)}"
        ).items

    def last_log_line(self, namespace: str, name: str) -> bytes:
        path = _path("pods", namespace, name) + "/log?tailLines=1&limitBytes=4096"
        return self._client.request("get pods/log", "GET", path, timeout=_LOG_TIMEOUT_SECONDS)

    def annotate_pod(self, namespace: str, name: str, uid: str, annotations: dict[str, str]) -> None:
        """Through pods/status, which kube-scheduler may already write; `patch pods` could swap images."""
        self._patch_pod_status(namespace, name, {"metadata": {"uid": uid, "annotations": annotations}})

    def patch_config_map(self, namespace: str, name: str, data: dict[str, str]) -> None:
        self._client.request(
            "patch configmaps", "PATCH", _path("configmaps", namespace, name), {"data": data}
        )

    def has_runtime_class(self, name: str) -> bool:
        try:
            self._client.request("get runtimeclasses", "GET", f"{_RUNTIME_CLASSES}/{quote(name, safe='')}")
        except NotFoundError:
            return False
        return True

    def create_priority_class(self, tree: dict[str, Any]) -> None:
        with suppress(ConflictError):
            self._client.request("create priorityclasses", "POST", _PRIORITY_CLASSES, tree)

    def set_condition(self, namespace: str, name: str, uid: str, condition: dict[str, str]) -> None:
        self._patch_pod_status(
            namespace, name, {"metadata": {"uid": uid}, "status": {"conditions": [condition]}}
        )

    def nominate(
        self, namespace: str, name: str, version: str, node: str | None, requeue: bool = False
    ) -> None:
        """Sets or clears the nominated node of this version of the pod."""
        metadata = {"resourceVersion": version, "annotations": _retry() if requeue else {}}
        self._patch_pod_status(namespace, name, {"metadata": metadata, "status": {"nominatedNodeName": node}})

    def create_binding(self, namespace: str, name: str, binding: dict[str, Any]) -> None:
        self._client.request(
            "create pods/binding", "POST", _path("pods", namespace, name) + "/binding", binding
        )

    def requeue(self, namespace: str, name: str, uid: str) -> None:
        """Changes an annotation, which makes kube-scheduler try the pod again at once."""
        self.annotate_pod(namespace, name, uid, _retry())

    def requeue_short_of_resources(self, namespace: str, name: str, uid: str) -> None:
        """For a pod that the scheduler's own resource check refused.

        From 1.32 it retries such a pod for only one change to the pod: a request that gets smaller. Requests
        in the status count, so we put one there and take it away.
        """
        pod = self.get_pod(namespace, name)
        if pod and pod.metadata.uid == uid and not pod.spec.node_name:
            status = {"name": pod.spec.containers[0].name, "resources": {"requests": {keys.RETRY: "1"}}}
            for metadata, statuses in (
                ({"resourceVersion": pod.metadata.resource_version}, [status]),
                ({"uid": uid}, None),
            ):
                self._patch_pod_status(
                    namespace, name, {"metadata": metadata, "status": {"containerStatuses": statuses}}
                )
            self.requeue(namespace, name, uid)

    def patch_node_status(self, node: Node, annotations: dict[str, str | None], status: Any) -> Node:
        """Like the next call, it fails if the node has changed since this version."""
        metadata = {"resourceVersion": node.metadata.resource_version, "annotations": annotations}
        patch = {"metadata": metadata, "status": status}
        return self._object(
            Node, "patch nodes/status", "PATCH", _path("nodes", "", node.metadata.name) + "/status", patch
        )

    def set_taints(self, node: Node, taints: Sequence[Taint]) -> None:
        metadata = {"resourceVersion": node.metadata.resource_version}
        patch = {"metadata": metadata, "spec": {"taints": to_builtins(taints)}}
        self._client.request("patch nodes", "PATCH", _path("nodes", "", node.metadata.name), patch)

    def _patch_pod_status(self, namespace: str, name: str, patch: dict[str, Any]) -> None:
        self._client.request("patch pods/status", "PATCH", _path("pods", namespace, name) + "/status", patch)

    def _object(self, shape: type[T], action: str, method: str, path: str, body: Any = None) -> T:
        try:
            return decode(self._client.request(action, method, path, body), shape, "the reply")
        except InputError as error:
            raise ApiError(f"cannot {action}: {error}") from None


def _retry() -> dict[str, str]:
    return {keys.RETRY: datetime.now(UTC).isoformat()}


def _path(resource: str, namespace: str, *name: str) -> str:
    return Kind("", "v1", resource).path(namespace, *name)
