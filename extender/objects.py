"""The fields that we read of Kubernetes objects. Decoding skips all others."""

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from extender.errors import InputError, TooLargeError, quoted

# The API server itself takes no request above 3 MiB.
MAX_OBJECT_BYTES = 4 * 2**20
DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)

T = TypeVar("T")
# The API server sends strings; people also write numbers.
Quantity = str | int | float


class Fields(Struct, frozen=True, gc=False, rename="camel"):
    """Some fields of a Kubernetes type."""


class Metadata(Fields, frozen=True):
    name: str = ""
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    deletion_timestamp: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Object(Fields, frozen=True):
    kind: str = ""
    metadata: Metadata = field(default_factory=Metadata)


class Resources(Fields, frozen=True):
    cpu: Quantity | None = None
    memory: Quantity | None = None
    gpu: Quantity | None = field(default=None, name="nvidia.com/gpu")


class Requirements(Fields, frozen=True):
    requests: Resources = Resources()
    limits: Resources = Resources()


class Container(Fields, frozen=True):
    name: str = ""
    restart_policy: str = ""
    resources: Requirements = Requirements()


class ContainerStatus(Fields, frozen=True):
    name: str = ""
    resources: Requirements = Requirements()
    allocated_resources: Resources = Resources()


class Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class PodSpec(Fields, frozen=True):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements = Requirements()
    overhead: Resources = Resources()


class PodStatus(Fields, frozen=True):
    phase: str = ""
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    def condition(self, kind: str) -> Condition:
        for condition in self.status.conditions:
            if condition.type == kind:
                return condition
        return Condition()


class Taint(Fields, frozen=True):
    key: str = ""
    effect: str = ""


class NodeSpec(Fields, frozen=True):
    taints: tuple[Taint, ...] = ()


class NodeInfo(Fields, frozen=True):
    boot_id: str = field(default="", name="bootID")


class NodeStatus(Fields, frozen=True):
    allocatable: dict[str, Quantity] = {}
    capacity: dict[str, Quantity] = {}
    node_info: NodeInfo = NodeInfo()


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = field(default_factory=NodeStatus)


class Requirement(Fields, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class Selector(Fields, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class BudgetSpec(Fields, frozen=True):
    selector: Selector | None = None


class BudgetStatus(Fields, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] = {}


class Budget(Object, frozen=True):
    """A PodDisruptionBudget."""

    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = field(default_factory=BudgetStatus)


@cache
def _decoder(shape: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape)


def parse(data: bytes | Raw, shape: type[T], what: str) -> T:
    """JSON of exactly this shape. `what` names it in errors."""
    try:
        parsed: T = _decoder(shape).decode(data)  # type: ignore[arg-type]
    except RecursionError:
        raise InputError(f"{what}: nested too deeply") from None
    except DECODE_ERRORS as error:
        raise InputError(f"{what}: {error}") from None
    return parsed


def decode(data: bytes | Raw, shape: type[T], what: str) -> T:
    """One object from JSON, where a null is the same as a field left out."""
    if len(data) > MAX_OBJECT_BYTES:
        raise TooLargeError(f"{what}: larger than {MAX_OBJECT_BYTES >> 20} MiB, the limit for one object")
    try:
        return parse(data, shape, what)
    except InputError:
        return convert(parse(data, object, what), shape, what)


def convert(tree: Any, shape: type[T], what: str) -> T:
    """One object from loaded YAML or JSON, where a null is the same as a field left out."""
    try:
        return msgspec.convert(without_nulls(tree), shape)
    except RecursionError:
        raise InputError(f"{what}: nested too deeply") from None
    except DECODE_ERRORS as error:
        # msgspec's message leaves out the key of a map.
        key = next(iter(unquoted_values(tree, "annotations") | unquoted_values(tree, "labels")), None)
        hint = f"; put the value of {quoted(key)} in quotes" if key else ""
        raise InputError(f"{what}: {error}{hint}") from None


def without_nulls(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {str(key): without_nulls(value) for key, value in tree.items() if value is not None}
    if isinstance(tree, list):
        return [without_nulls(value) for value in tree if value is not None]
    return tree


def dig(tree: Any, *path: str) -> dict[str, Any]:
    """The map at this path of loaded YAML or JSON, or an empty one."""
    for key in path:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) else {}


def unquoted_values(tree: Any, section: str) -> dict[str, Any]:
    """The annotations or labels whose values are not strings."""
    values = dig(tree, "metadata", section)
    return {key: value for key, value in values.items() if not isinstance(value, str | None)}
