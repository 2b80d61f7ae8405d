"""What turning a ratio on would break in a pool, and the commands that turn it on."""

import shlex
from collections.abc import Callable, Iterator, Sequence

from extender.cpu.node_cpu import ASSUMED
from extender.gpu.shares import Problem
from extender.kube import keys
from extender.reports.plan.pools import Pool
from extender.reports.plan.survey import Survey
from extender.settings import Settings
from extender.text import some_of

_NAMED = 8
_HELM = "helm upgrade --install fit-extender config/chart -n {} --create-namespace --reuse-values --wait"


def needs_routing(pool: Pool, settings: Settings) -> bool:
    """Whether some of its nodes would not be raised as things stand."""
    cpus = (node.info.cpu for node in pool.nodes)
    return not settings.sees_every_pod and any(cpu.policy.static and not cpu.tainted for cpu in cpus)


def risks(
    pool: Pool, survey: Survey, settings: Settings, is_routed: Callable[[str], bool]
) -> Iterator[Problem]:
    if unstated := _unstated(pool):
        ask = f"kubectl get --raw /api/v1/nodes/{unstated[0]}/proxy/configz"
        yield Problem(
            "unstated-cpu-manager",
            f"no CPU manager is stated on {some_of(unstated, _NAMED)}, so static is assumed. "
            f"If cpuManagerPolicy is none in `{ask}`, write none below; that needs no routing",
        )
    if not needs_routing(pool, settings):
        return
    exposed = (node for node in pool.nodes if node.info.cpu.policy.static and not node.info.cpu.tainted)
    intolerant = set().union(*(survey.nodes[node.node.metadata.name].intolerant for node in exposed))
    kept_off = sorted(
        (kind != "DaemonSet", f"{kind} {namespace}/{name}")
        for kind, name, namespace, scheduler in intolerant
        if kind == "DaemonSet" or not (scheduler == settings.scheduler_name or is_routed(namespace))
    )
    if names := some_of([name for _, name in kept_off], _NAMED):
        yield Problem(
            "kept-off-by-taint",
            f"the taint {keys.MANAGED_TAINT} would keep off {names}. "
            "So the commands below route all namespaces, which needs no taint",
        )


def chart_command(pools: Sequence[Pool], settings: Settings, is_installed: bool) -> list[str]:
    routing = " --set routing.allNamespaces=true" * any(needs_routing(pool, settings) for pool in pools)
    image = "" if is_installed else " --set image.repository=YOUR_REGISTRY/fit-extender"
    command = _HELM.format(settings.helper_namespace or "fit-extender") + image + routing
    return [command] if pools and (routing or image) else []


def node_commands(pool: Pool, ratio: float) -> Iterator[str]:
    """They annotate, since an annotation wins over whatever label is there."""
    whole = ["-l", pool.selector] if pool.selector else ["--all"]
    if unstated := _unstated(pool):
        nodes = whole if len(unstated) == len(pool.nodes) else unstated
        yield shlex.join(
            ["kubectl", "annotate", "nodes", *nodes, "--overwrite", f"{keys.CPU_MANAGER}=static"]
        )
    yield shlex.join(["kubectl", "annotate", "nodes", *whole, "--overwrite", f"{keys.CPU_RATIO}={ratio:g}"])


def _unstated(pool: Pool) -> list[str]:
    return sorted(node.node.metadata.name for node in pool.nodes if node.info.cpu.policy.source == ASSUMED)
