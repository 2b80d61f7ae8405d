"""The AdmissionReview exchange."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Raw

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


class Review(Fields, frozen=True):
    request: Request


@dataclass
class Decision:
    denial: str | None = None
    patch: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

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
