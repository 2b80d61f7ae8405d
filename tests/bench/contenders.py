"""The extenders that are compared."""

import shlex
from contextlib import contextmanager

from tests.builders import pod
from tests.harness.processes import Extender, Process, free_port, session

OURS, NONE = "fit-extender", "no extender"


def ours(cluster, *arguments):
    """With every feature on."""
    helpers = "--helper-namespace=default", "--helper-image=fit-extender"
    return Extender("--kubeconfig", cluster.kubeconfig, *helpers, *arguments, ready="slow")


@contextmanager
def running(name, others, workload):
    """Yields the contender's port once it knows every node and refuses the full ones."""
    cluster = workload.cluster
    if name == NONE:
        yield None
    elif name == OURS:
        with ours(cluster) as extender:
            yield extender.port
    else:
        port = free_port()
        command = others[name].format(
            listen=f"127.0.0.1:{port}", server=cluster.url, token=cluster.token, kubeconfig=cluster.kubeconfig
        )

        def passes(names):
            body = {"Pod": pod(cpu="100m"), "NodeNames": names}
            return session().post(f"http://127.0.0.1:{port}/filter", json=body).json()["NodeNames"]

        with Process(shlex.split(command)) as other:
            roomy = [each for number, each in enumerate(workload.names) if number % 10 != 9]
            batches = [roomy[start : start + 400] for start in range(0, len(roomy), 400)]
            other.wait_until(
                lambda: (
                    all(len(passes(each)) == len(each) for each in batches)
                    and not passes(workload.names[9::10])
                )
            )
            yield port
