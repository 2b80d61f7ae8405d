"""The calls that we make to the API server."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from extender.errors import ApiError, InputError, NotFoundError
from extender.kube import keys
from extender.kube.decoding import decode
from extender.kube.objects import Pod

if TYPE_CHECKING:
    # Importing the kubernetes client takes longer than most commands on a snapshot.
    from extender.kube.client import Client

_LIST_TIMEOUT_SECONDS = 60


class Api:
    def __init__(self, client: "Client") -> None:
        self._client = client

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

    def get_pod(self, namespace: str, name: str) -> Pod | None:
        try:
            return decode(self._client.request("get pods", "GET", _pod_path(namespace, name)), Pod, "the pod")
        except NotFoundError:
            return None
        except InputError as error:
            raise ApiError(f"cannot get pods: {error}") from None

    def create_binding(self, namespace: str, name: str, binding: dict[str, Any]) -> None:
        self._client.request("create pods/binding", "POST", _pod_path(namespace, name) + "/binding", binding)

    def requeue(self, namespace: str, name: str, uid: str) -> None:
        """Changes an annotation, which makes kube-scheduler try the pod again at once.

        It goes through pods/status, which kube-scheduler may already write; `patch pods` could swap images.
        """
        patch = {"metadata": {"uid": uid, "annotations": {keys.RETRY: datetime.now(UTC).isoformat()}}}
        self._client.request("patch pods/status", "PATCH", _pod_path(namespace, name) + "/status", patch)


def _pod_path(namespace: str, name: str) -> str:
    return f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(name, safe='')}"
