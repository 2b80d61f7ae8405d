"""The extenders that are compared."""

import shlex
from contextlib import contextmanager

from extender.settings import CHART_SCHEDULER
from tests.builders import POOL, pod
from tests.harness.cluster import HELPERS, shipped_scheduler_config
from tests.harness.processes import Extender, Process, free_port, session

OURS, NONE = "fit-extender", "stock scheduler"


def ours(cluster, *arguments):
    """With every feature on."""
    features = (
        *HELPERS,
        "--publish-allocatable",
        f"--gpu-pool={POOL}",
        f"--scheduler-name={CHART_SCHEDULER}",
        "--routes-all-namespaces",
    )
    return Extender("--kubeconfig", cluster.kubeconfig, *features, *arguments, ready="slow")


def scheduler(cluster, name, extender, flags=("--secure-port=0",)):
    """As people run them: the scheduler samples nodes, and another extender has the plain verbs."""
    config = shipped_scheduler_config() | {
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": CHART_SCHEDULER}],
    }
    verbs = (
        {} if name == OURS else {"filterVerb": "filter", "prioritizeVerb": "prioritize", "preemptVerb": ""}
    )
    return cluster.scheduler(extender and f"http://127.0.0.1:{extender.port}", config, flags=flags, **verbs)


@contextmanager
def running(name, others, workload):
    """Yields the contender's process once it knows every node and refuses the full ones."""
    cluster = workload.cluster
    if name == NONE:
        yield None
    elif name == OURS:
        with ours(cluster) as extender:
            yield extender
    else:
        port = free_port()
        command = others[name].format(
            listen=f"127.0.0.1:{port}", server=cluster.url, token=cluster.token, kubeconfig=cluster.kubeconfig
        )

        def passes(names):
            body = {"Pod": pod(cpu="100m"), "NodeNames": names}
            return session().post(f"http://127.0.0.1:{port}/filter", json=body).json()["NodeNames"]

        with Process(shlex.split(command)) as other:
            roomy = workload.roomy_names
            batches = [roomy[start : start + 400] for start in range(0, len(roomy), 400)]
            other.wait_until(
                lambda: (
                    all(len(passes(each)) == len(each) for each in batches)
                    and not passes(workload.names[9::10])
                )
            )
            other.port = port
            yield other
