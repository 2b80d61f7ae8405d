"""How Kubernetes adds up the requests of a pod's containers."""

from extender.kube.objects import Container, Node, PodSpec, Quantity
from extender.kube.quantities import resource_milli


def request_milli(request: Quantity | None, limit: Quantity | None, resource: str) -> int:
    """A missing request defaults to the limit."""
    if request is not None:
        return resource_milli(request, f"resources.requests.{resource}")
    return 0 if limit is None else resource_milli(limit, f"resources.limits.{resource}")


def peak(spec: PodSpec, amounts: list[int]) -> int:
    """The most that is in use at once, given an amount for each init container and then each app container.

    Init containers run in turn, beside the sidecars before them.
    """
    sidecars = highest = 0
    for container, amount in zip(spec.init_containers, amounts, strict=False):
        highest = max(highest, sidecars + amount)
        if container.restart_policy == "Always":
            sidecars += amount
    return max(highest, sidecars + sum(amounts[len(spec.init_containers) :]))


def memory_bytes(spec: PodSpec) -> int:
    """A pod-level limit stands in only if no container requests memory."""

    def request(each: Container | PodSpec) -> int:
        return request_milli(each.resources.requests.memory, each.resources.limits.memory, "memory")

    containers = peak(spec, list(map(request, spec.init_containers + spec.containers)))
    own = request(spec) if spec.resources.requests.memory is not None else containers or request(spec)
    return (own + resource_milli(spec.overhead.memory, "spec.overhead.memory")) // 1000


def whole_gpus(spec: PodSpec) -> int:
    """The pod's `nvidia.com/gpu` request."""
    requests = [
        request_milli(each.resources.requests.gpu, each.resources.limits.gpu, "nvidia.com/gpu")
        for each in spec.init_containers + spec.containers
    ]
    return -(-peak(spec, requests) // 1000)


def allocatable(node: Node, resource: str) -> int:
    """In whole units."""
    return resource_milli(node.status.allocatable.get(resource), f"status.allocatable.{resource}") // 1000
