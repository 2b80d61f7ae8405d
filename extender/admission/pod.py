"""Checks and completes our scheduler's pods, and warns of likely slips on any pod."""

from extender.admission.pod_edits import complete
from extender.admission.review import Decision, Request
from extender.cpu.request import cpu_request_of
from extender.fit.reasons import describe
from extender.gpu.handover import VARIABLES
from extender.gpu.lint import SKIPS_BIND, lint
from extender.gpu.shares import is_share_key, read_share
from extender.kube.decoding import decode
from extender.kube.keys import ROUTING
from extender.kube.objects import OwnedPod, Pod
from extender.settings import DEFAULT_SCHEDULER, Settings
from extender.text import quoted


def admit_pod(request: Request, settings: Settings, routed: bool = False) -> Decision:
    """`routed`: the API server has found that the pod's namespace gives its pods to our scheduler."""
    if request.operation not in ("CREATE", "UPDATE"):
        return Decision()
    pod = decode(request.object, OwnedPod, "request.object")
    scheduler = pod.spec.scheduler_name
    ours = scheduler == settings.scheduler_name
    if request.operation == "UPDATE":
        return Decision(
            _frozen_edit(pod, decode(request.old_object, Pod, "request.oldObject")) if ours else None
        )
    share, problems = read_share(pod)
    decision = Decision(warnings=list(lint(pod)))
    taken_over = (share or problems) and scheduler in settings.take_over_shares.replace(",", " ").split()
    routed = routed and may_be_routed(pod)
    if not (ours or routed) and taken_over and problems and scheduler == DEFAULT_SCHEDULER:
        # Such a pod may mean something else by a key like gpu-memory.
        decision.warnings.append(f"this GPU share is ignored: {describe(problems)}")
    elif not (ours or routed or taken_over):
        if share or problems:
            decision.warnings.append(
                f"this GPU share is ignored without spec.schedulerName: {settings.scheduler_name}"
            )
    elif problems:
        decision.denial = describe(problems)
    elif share and pod.spec.node_name:
        decision = Decision(denial=SKIPS_BIND)
    else:
        if not ours:
            decision.put("/spec/schedulerName", settings.scheduler_name)
        complete(decision, request, share, settings)
    return decision


def may_be_routed(pod: OwnedPod) -> bool:
    """A DaemonSet may be what our own pods need in order to run, so it waits for us only if it pins cores."""
    spec = pod.spec
    if (
        spec.scheduler_name != DEFAULT_SCHEDULER
        or spec.node_name
        or pod.metadata.labels.get(ROUTING) == "false"
    ):
        return False
    return not pod.is_of_daemon_set or cpu_request_of(pod).pinned_milli > 0


def _frozen_edit(pod: Pod, old: Pod) -> str | None:
    now, before = pod.metadata.annotations, old.metadata.annotations
    keys = [key for key in now | before if is_share_key(key) or key in VARIABLES.values()]
    edited = ", ".join(quoted(key) for key in keys if now.get(key) != before.get(key))
    if edited and old.spec.node_name:
        return f"the GPU annotations of a bound pod cannot change ({edited}); create the pod anew"
    return None
