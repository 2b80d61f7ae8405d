"""Takes a sample of the CPU that is in use."""

from collections.abc import Callable, Iterable

from extender.errors import ApiError, InputError, NotFoundError
from extender.fit.pod_info import PodInfo
from extender.kube.metrics_api import MetricsApi
from extender.state.usage import Usage

NO_METRICS_API = "the cluster has no metrics API; metrics-server provides it"


def sample_usage(api: MetricsApi, wanted_pods: Callable[[Usage], Iterable[PodInfo]]) -> Usage:
    """`wanted_pods` is given the nodes' part, and picks the pods whose own use matters."""
    usage = Usage()
    try:
        for node in api.nodes():
            usage.node_milli[node.metadata.name] = node.used_milli
            usage.taken_at[node.metadata.name] = node.timestamp
        usage.pod_milli = api.pods({pod.full_name for pod in wanted_pods(usage)})
    except NotFoundError:
        return Usage(trouble=NO_METRICS_API)
    except (ApiError, InputError) as error:
        return Usage(trouble=str(error))
    return usage
