"""The AdmissionReview exchange."""

import copy
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Raw

from extender.kube.decoding import without_nulls
from extender.kube.objects import Fields
from extender.text import printable

_NULL = Raw(b"null")


class UserInfo(Fields, frozen=True):
    username: str = ""
    groups: tuple[str, ...] = ()


class Request(Fields, frozen=True):
    uid: str
    operation: str
    sub_resource: str = ""
    object: Raw = _NULL
    old_object: Raw = _NULL
    user_info: UserInfo = UserInfo()


def creation_of(tree: dict[str, Any]) -> Request:
    """For a command that asks what the webhook would say."""
    return Request("", "CREATE", object=Raw(msgspec.json.encode(without_nulls(tree))))


class Review(Fields, frozen=True):
    request: Request


@dataclass
class Decision:
    denial: str | None = None
    patch: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def applied_to(self, tree: dict[str, Any]) -> dict[str, Any]:
        """What the API server would store."""
        tree = copy.deepcopy(tree)
        for step in self.patch:
            *path, last = step["path"].split("/")[1:]
            parent: Any = tree
            for key in path:
                parent = parent[int(key)] if isinstance(parent, list) else parent.setdefault(key, {})
            if isinstance(parent, list):
                parent.insert(len(parent) if last == "-" else int(last), step["value"])
            else:
                parent[last] = step["value"]
        return tree

    def put(self, path: str, value: object) -> None:
        self.patch.append({"op": "add", "path": path, "value": value})


def answer(request: Request, decision: Decision) -> dict[str, Any]:
    response: dict[str, Any] = {"uid": request.uid, "allowed": decision.denial is None}
    if decision.denial:
        response["status"] = {"code": 400, "message": decision.denial}
    elif decision.patch:
        # msgspec writes bytes in base64, as the API server expects them.
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(decision.patch)}
    if decision.warnings:
        response["warnings"] = list(map(printable, decision.warnings))
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
