"""The CPU that a pod requests, and how much of that the kubelet would pin."""

from functools import lru_cache

from msgspec import Struct

from extender.kube.objects import Container, Pod, PodSpec, Requirements, Resources
from extender.kube.quantities import resource_milli
from extender.kube.requests import peak, request_milli


class CpuRequest(Struct, frozen=True, gc=False):
    """Of one pod, or of all on a node. These are Python integers, so sums cannot wrap."""

    pinned_milli: int = 0
    shared_milli: int = 0
    # What a kubelet may pin beyond the request. kube-scheduler does not count them.
    stranded_milli: int = 0
    why: str = ""

    @property
    def total_milli(self) -> int:
        return self.pinned_milli + self.shared_milli


# Most pods request the same as many others, and can share one record.
_shared_record = lru_cache(maxsize=4096)(CpuRequest)
_NO_RESOURCES = Requirements()


def cpu_request_of(pod: Pod) -> CpuRequest:
    spec = pod.spec
    requests = _container_requests(pod)
    request = peak(spec, requests)
    pinned = stranded = 0
    if spec.resources != _NO_RESOURCES:
        why = "it has pod-level resources, so nothing is pinned"
        request = _pod_level_request(pod, request)
    elif not all(map(_is_guaranteed, spec.containers + spec.init_containers)):
        why = "it is not of Guaranteed QoS, so nothing is pinned"
    elif pinned := peak(spec, [0 if cpu % 1000 else cpu for cpu in requests]):
        why = "it is of Guaranteed QoS, so containers that request whole CPUs are pinned"
        if stranded := _stranded_milli(spec, requests):
            why += ", and on some nodes its init container keeps one more"
    else:
        why = "no container requests whole CPUs, so nothing is pinned"
    overhead = resource_milli(spec.overhead.cpu, "spec.overhead.cpu")
    return _shared_record(pinned, request + overhead - pinned, stranded, why)


def _stranded_milli(spec: PodSpec, requests: list[int]) -> int:
    """An init container keeps its CPUs, for later containers to reuse.

    With hyper-threading those take whole physical cores first. If none needs an odd thread, it stays unused.
    """
    if not spec.init_containers:
        return 0
    ends = [each.restart_policy != "Always" for each in spec.init_containers] + [False] * len(spec.containers)
    whole = [(cpu, will_end) for cpu, will_end in zip(requests, ends, strict=True) if not cpu % 1000]
    odd = [will_end for cpu, will_end in whole if cpu % 2000]
    lasting = sum(cpu for cpu, will_end in whole if not will_end)
    return 1000 if odd and odd[-1] and all(cpu <= lasting for cpu, _ in whole) else 0


def _container_requests(pod: Pod) -> list[int]:
    """CPU for each init container and then each app container; in a resize, the larger of spec and status."""
    statuses = pod.status.init_container_statuses + pod.status.container_statuses
    granted = {each.name: _granted_milli(each.resources, each.allocated_resources) for each in statuses}
    requests = []
    for container in pod.spec.init_containers + pod.spec.containers:
        wanted = request_milli(container.resources.requests.cpu, container.resources.limits.cpu, "cpu")
        requests.append(_in_resize(pod, wanted, granted.get(container.name, 0)))
    return requests


def _pod_level_request(pod: Pod, containers_milli: int) -> int:
    resources, status = pod.spec.resources, pod.status
    # As the API server defaults it: the pod's limit stands in only if no container requests CPU.
    if resources.requests.cpu is None and containers_milli:
        return containers_milli
    granted = _granted_milli(status.resources, status.allocated_resources) if status.resources else 0
    return _in_resize(pod, request_milli(resources.requests.cpu, resources.limits.cpu, "cpu"), granted)


def _granted_milli(in_force: Requirements, allocated: Resources) -> int:
    return max(
        resource_milli(in_force.requests.cpu, "a status's resources.requests.cpu"),
        resource_milli(allocated.cpu, "a status's allocatedResources.cpu"),
    )


def _in_resize(pod: Pod, wanted: int, granted: int) -> int:
    # The kubelet will never grant an infeasible resize, so it must not block the node.
    refused = 0 < granted < wanted and pod.condition("PodResizePending").reason == "Infeasible"
    return granted if refused else max(wanted, granted)


def _is_guaranteed(container: Container) -> bool:
    requests, limits = container.resources.requests, container.resources.limits
    cpu, memory = request_milli(None, limits.cpu, "cpu"), request_milli(None, limits.memory, "memory")
    same_cpu = 0 < cpu == request_milli(requests.cpu, limits.cpu, "cpu")
    return same_cpu and 0 < memory == request_milli(requests.memory, limits.memory, "memory")
