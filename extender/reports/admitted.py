"""A manifest's pod as the webhook would leave it, and what follows if that is with another scheduler."""

from typing import Any

from extender.admission.pod import admit_pod
from extender.admission.review import creation_of
from extender.kube import keys
from extender.kube.decoding import dig, without_nulls
from extender.settings import CHART_SCHEDULER, DEFAULT_SCHEDULER, Settings

Tree = dict[str, Any]


def is_stored(pod: Tree) -> bool:
    return bool(dig(pod, "metadata").get("uid"))


def as_admitted(pod: Tree, settings: Settings, routed: bool) -> Tree:
    if is_stored(pod):
        return pod
    return admit_pod(creation_of(pod), settings, routed).applied_to(without_nulls(pod))


def as_if_ours(pod: Tree) -> Tree:
    """Where nothing tells how the extender is installed."""
    name = dig(pod, "spec").get("schedulerName")
    if name in (None, DEFAULT_SCHEDULER):
        return as_admitted(pod, Settings(scheduler_name=CHART_SCHEDULER), routed=True)
    return as_admitted(pod, Settings(scheduler_name=str(name)), routed=False)


def is_routed(namespace: Tree, name: str, settings: Settings) -> bool:
    """The namespace selector of the chart's webhook configuration."""
    label = dig(namespace, "metadata", "labels").get(keys.ROUTING)
    if name == settings.helper_namespace or label == "false":
        return False
    return name != "kube-system" if settings.routes_all_namespaces else label == "true"


def other_scheduler(pod: Tree, settings: Settings, routed: bool) -> str | None:
    spec, ours = dig(pod, "spec"), settings.scheduler_name
    if (name := spec.get("schedulerName", DEFAULT_SCHEDULER)) == ours or spec.get("nodeName"):
        return None
    namespace = dig(pod, "metadata").get("namespace", "default")
    if name != DEFAULT_SCHEDULER:
        remedy = f"set its schedulerName to {ours}"
    elif not routed:
        remedy = f"label the namespace {namespace} {keys.ROUTING}=true and create the pod anew"
    elif admit_pod(creation_of(pod), settings, routed).patch:
        remedy = "create it anew: it is older than its namespace's routing, or met a webhook that was down"
    else:
        return (
            f"its scheduler is {name}, since it has opted out or is a DaemonSet's; the extender is not asked"
        )
    return f"its scheduler is {name}, not {ours}, so the extender is not asked; to change that, {remedy}"
