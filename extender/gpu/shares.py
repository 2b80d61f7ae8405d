"""The one parser of GPU share annotations: what a pod asks for, and all that is wrong with it."""

from collections.abc import Iterator
from fractions import Fraction

from msgspec import Struct

from extender.kube.keys import GPU_CARDS
from extender.kube.objects import Pod
from extender.kube.quantities import INT64_MAX, MIB, NANOS, decimal, nanos, portion, units, whole_number
from extender.text import quoted

FRACTION = "gpu-fraction"
MEMORY = "gpu-memory"
DEVICES = "gpu-fraction-num-devices"
CONTAINER_NAME = "gpu-fraction-container-name"
_CONTAINER, _REQUEST, _LIMIT = "nvidia.com/container.", ".gpu-memory.request", ".gpu-memory.limit"
_KAI_CONTAINER, _PORTION_LIMIT = "kai.scheduler/container.", ".gpu-memory.portion.limit"
_COMPUTE, _COMPUTE_MODES = ".gpu-compute.", ("time-slicing", "sm-sharing")
SHARE_KEYS = (FRACTION, MEMORY, DEVICES, CONTAINER_NAME)
SHARE_PREFIXES = (_CONTAINER, _KAI_CONTAINER)


class Problem(Struct, frozen=True):
    code: str
    message: str


class Share(Struct, frozen=True, gc=False):
    type: str
    container: str
    devices: int
    portion: Fraction | None = None
    memory_bytes: int | None = None
    limit_bytes: int | None = None


def is_share_key(key: str) -> bool:
    return key in SHARE_KEYS or key.startswith(SHARE_PREFIXES)


def is_compute_key(key: str) -> bool:
    """KAI's settings for a card's cores. We accept them, and they change nothing that we do."""
    return key.startswith(_CONTAINER) and _COMPUTE in key


def devices_key(container: str) -> str:
    """Where NVIDIA's memory enforcer looks for a container's cards."""
    return f"{_CONTAINER}{container}.gpus.devices"


def read_share(pod: Pod) -> tuple[Share | None, tuple[Problem, ...]]:
    """The share comes even with problems, where its size can be told: a bound pod counts regardless."""
    notes = {key: value for key, value in pod.metadata.annotations.items() if is_share_key(key)}
    if not notes:
        return None, ()
    if pod.spec.node_name and GPU_CARDS in pod.metadata.annotations:
        for container in pod.spec.containers:
            notes.pop(devices_key(container.name), None)  # Bind wrote it.
    reading = _Reading(pod, notes)
    return reading.share(), tuple(reading.problems())


def _container_in(key: str, prefix: str, suffix: str) -> str:
    return key[len(prefix) : -len(suffix)]


class _Reading:
    def __init__(self, pod: Pod, notes: dict[str, str]) -> None:
        self.spec = pod.spec
        self.notes = notes
        self.fraction, self.memory = notes.get(FRACTION), notes.get(MEMORY)
        self.portion = portion(self.fraction or "")
        self.memory_mib = whole_number(self.memory or "", highest=2**64 - 1)
        self.devices = whole_number(notes.get(DEVICES, "1").removeprefix("+"))
        self.requests = self._keys_by_container(_CONTAINER, _REQUEST)
        self.limits = self._keys_by_container(_CONTAINER, _LIMIT)
        self.asking = self.limits | self.requests
        self.sharer = notes.get(CONTAINER_NAME, pod.spec.containers[0].name if pod.spec.containers else "")

    def _keys_by_container(self, prefix: str, suffix: str) -> dict[str, str]:
        keys = sorted(key for key in self.notes if key.startswith(prefix) and key.endswith(suffix))
        return {_container_in(key, prefix, suffix): key for key in keys}

    def _size_nanos(self, key: str | None) -> int:
        return max(nanos(self.notes[key]) or 0, 0) if key else 0

    def _found(self, key: str) -> str:
        return f"{key if key in SHARE_KEYS else quoted(key)} is {quoted(self.notes[key])}"

    def share(self) -> Share | None:
        devices = self.devices or 1
        for name, key in self.asking.items():
            if size := self._size_nanos(key):
                limit = units(self._size_nanos(self.limits.get(name))) or None
                return Share("nv-fractions", name, devices, memory_bytes=units(size), limit_bytes=limit)
        if self.portion:
            return Share("portion", self.sharer, devices, portion=self.portion)
        if self.memory_mib:
            return Share("memory", self.sharer, devices, memory_bytes=min(self.memory_mib * MIB, INT64_MAX))
        return None

    def problems(self) -> Iterator[Problem]:
        checks = self._values, self._forms, self._containers, self._sizes, self._portion_limits, self._compute
        for check in checks:
            for code, key, advice in check():
                yield Problem(code, f"{self._found(key)}; {advice}")

    def _values(self) -> Iterator[tuple[str, str, str]]:
        if self.fraction and not self.portion:
            yield "fraction-value", FRACTION, "expected a decimal above 0 and below 1, like 0.5"
        if self.memory and not self.memory_mib:
            size = 0 if self.memory.isdigit() else units(nanos(self.memory) or 0)
            example = -(-size // MIB) if size >= MIB else 2048
            yield "memory-value", MEMORY, f"expected MiB in digits only, from 1 up, like {example}"
        if not self.devices:
            yield "device-count-value", DEVICES, "expected a whole number from 1 to 2^63-1, like 2"

    def _forms(self) -> Iterator[tuple[str, str, str]]:
        plain = [key for key in (FRACTION, MEMORY) if self.notes.get(key)]
        forms = [*self.asking.values(), *plain]
        if DEVICES in self.notes and not forms:
            yield "device-count-alone", DEVICES, f"add {FRACTION} or {MEMORY} to say how much of each card"
        if self.fraction and self.memory:
            yield "fraction-and-memory", FRACTION, f"{self._found(MEMORY)} too; keep one of them"
        for key in self.limits.values() if plain else ():
            yield "limit-conflict", key, f"a limit cannot stand beside {plain[0]}; keep one of them"
        for container in self.spec.containers + self.spec.init_containers if forms else ():
            if container.resources.limits.gpu is not None:
                advice = f"remove it, or the nvidia.com/gpu limit of container {quoted(container.name)}"
                yield "whole-gpu-conflict", forms[0], advice

    def _containers(self) -> Iterator[tuple[str, str, str]]:
        apps = {container.name for container in self.spec.containers}
        known = ", ".join(map(quoted, sorted(apps)[:8])) or "none"
        for key in self.notes:
            if key.startswith(_CONTAINER) and not (key.endswith((_REQUEST, _LIMIT)) or is_compute_key(key)):
                yield "container-key", key, f"such a key must end in {_REQUEST}, {_LIMIT} or {_COMPUTE}*"
        for name, key in self.asking.items():
            if name not in apps:
                yield "unknown-container", key, f"the key must name an app container (the pod has {known})"
        if len(self.asking) > 1:
            first, second, *_ = self.asking.values()
            yield "several-containers", first, f"{self._found(second)} too; only one container gets a share"
        if CONTAINER_NAME not in self.notes:
            return
        if self.asking and self.sharer not in self.asking:
            advice = f"expected {quoted(next(iter(self.asking)))}, the container that has the request"
            yield "container-name-mismatch", CONTAINER_NAME, advice
        named = self.sharer in apps or any(each.name == self.sharer for each in self.spec.init_containers)
        if not self.asking and (self.fraction or self.memory) and not named:
            yield "unknown-container", CONTAINER_NAME, f"expected a container's name (the pod has {known})"

    def _sizes(self) -> Iterator[tuple[str, str, str]]:
        for key in (*self.requests.values(), *self.limits.values()):
            if not self._size_nanos(key):
                yield "container-memory-value", key, "expected a quantity above 0, like 2Gi"
        memory_nanos = min((self.memory_mib or 0) * MIB, INT64_MAX) * NANOS
        for name, key in self.asking.items():
            size = self._size_nanos(key)
            if size > self._size_nanos(self.limits.get(name)) > 0:
                limit = quoted(self.notes[self.limits[name]])
                yield "request-over-limit", key, f"expected at most its limit, {limit}"
            if size and memory_nanos and size != memory_nanos:
                yield "memory-mismatch", key, f"{self._found(MEMORY)} MiB; make them equal or keep one"

    def _portion_limits(self) -> Iterator[tuple[str, str, str]]:
        for name, key in self._keys_by_container(_KAI_CONTAINER, _PORTION_LIMIT).items():
            text = self.notes[key]
            if not self.fraction:
                yield "portion-limit-alone", key, f"it caps {FRACTION}, so add that or remove this"
            if name != self.sharer:
                advice = f"the key must name {quoted(self.sharer)}, the container that gets the share"
                yield "portion-limit-container", key, advice
            if len(text.partition(".")[2]) > 5:
                yield "portion-limit-digits", key, "expected at most 5 characters after the point"
            if not portion(text):
                yield "portion-limit-value", key, "expected a decimal above 0 and below 1, like 0.75"
            elif self.portion and (decimal(text) or 0) <= float(self.portion):
                yield "portion-limit-too-low", key, f"expected more than {FRACTION}, {quoted(self.fraction)}"

    def _compute(self) -> Iterator[tuple[str, str, str]]:
        for key in filter(is_compute_key, self.notes):
            if key.endswith(f"{_COMPUTE}mode") and self.notes[key] not in _COMPUTE_MODES:
                yield "compute-value", key, f"expected {' or '.join(_COMPUTE_MODES)}"
            if key.endswith(f"{_COMPUTE}request") and not portion(self.notes[key], whole_allowed=True):
                yield "compute-value", key, "expected a decimal above 0 and at most 1, like 0.5"
