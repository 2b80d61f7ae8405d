"""What a pod costs in CPU, and how much of that the kubelet would pin."""

from functools import lru_cache

from msgspec import Struct

from extender.objects import Container, Pod, PodSpec, Quantity, Requirements
from extender.rules.values import resource_milli


class Cost(Struct, frozen=True, gc=False):
    pinned_milli: int
    shared_milli: int
    why: str

    @property
    def request_milli(self) -> int:
        return self.pinned_milli + self.shared_milli


# Most pods cost the same as many others, and can share one record.
_cost = lru_cache(maxsize=4096)(Cost)
_NO_RESOURCES = Requirements()


def cost_of(pod: Pod) -> Cost:
    spec = pod.spec
    requests = _container_requests(pod)
    request = _peak(spec, requests)
    pinned = 0
    if spec.resources != _NO_RESOURCES:
        why = "it has pod-level resources, so nothing is pinned"
        request = _pod_level_request(spec.resources, request)
    elif not all(map(_is_guaranteed, spec.containers + spec.init_containers)):
        why = "it is not of Guaranteed QoS, so nothing is pinned"
    elif pinned := _peak(spec, [0 if cpu % 1000 else cpu for cpu in requests]):
        why = "it is of Guaranteed QoS, so containers that request whole CPUs are pinned"
    else:
        why = "no container requests whole CPUs, so nothing is pinned"
    overhead = resource_milli(spec.overhead.cpu, "spec.overhead.cpu")
    return _cost(pinned, request + overhead - pinned, why)


def whole_gpus(pod: Pod) -> int:
    """The pod's `nvidia.com/gpu` request."""
    spec = pod.spec
    requests = [
        _request(each.resources.requests.gpu, each.resources.limits.gpu, "nvidia.com/gpu")
        for each in spec.init_containers + spec.containers
    ]
    return -(-_peak(spec, requests) // 1000)


def _request(request: Quantity | None, limit: Quantity | None, resource: str) -> int:
    if request is not None:
        return resource_milli(request, f"resources.requests.{resource}")
    return 0 if limit is None else resource_milli(limit, f"resources.limits.{resource}")


def _container_requests(pod: Pod) -> list[int]:
    """CPU for each init container and then each app container; in a resize, the larger of spec and status."""
    statuses = pod.status.init_container_statuses + pod.status.container_statuses
    granted = {
        status.name: max(
            resource_milli(status.resources.requests.cpu, "a container status's resources.requests.cpu"),
            resource_milli(status.allocated_resources.cpu, "a container status's allocatedResources.cpu"),
        )
        for status in statuses
    }
    requests = []
    for container in pod.spec.init_containers + pod.spec.containers:
        wanted = _request(container.resources.requests.cpu, container.resources.limits.cpu, "cpu")
        held = granted.get(container.name, 0)
        # The kubelet will never grant an infeasible resize, so it must not block the node.
        refused = 0 < held < wanted and pod.condition("PodResizePending").reason == "Infeasible"
        requests.append(held if refused else max(wanted, held))
    return requests


def _peak(spec: PodSpec, amounts: list[int]) -> int:
    """The most that is in use at once. Init containers run in turn, beside the sidecars before them."""
    sidecars = peak = 0
    for container, amount in zip(spec.init_containers, amounts, strict=False):
        peak = max(peak, sidecars + amount)
        if container.restart_policy == "Always":
            sidecars += amount
    return max(peak, sidecars + sum(amounts[len(spec.init_containers) :]))


def _pod_level_request(resources: Requirements, containers_milli: int) -> int:
    # As the API server defaults it: the pod's limit stands in only if no container requests CPU.
    if resources.requests.cpu is None and containers_milli:
        return containers_milli
    return _request(resources.requests.cpu, resources.limits.cpu, "cpu")


def _is_guaranteed(container: Container) -> bool:
    requests, limits = container.resources.requests, container.resources.limits
    cpu, memory = _request(None, limits.cpu, "cpu"), _request(None, limits.memory, "memory")
    return 0 < cpu == _request(requests.cpu, limits.cpu, "cpu") and 0 < memory == _request(
        requests.memory, limits.memory, "memory"
    )
