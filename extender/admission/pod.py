"""Checks the GPU annotations of our scheduler's pods, and warns of likely typos on any pod."""

from msgspec import field

from extender.admission.review import Decision, Request
from extender.fit.reasons import describe
from extender.gpu.lint import lint
from extender.gpu.shares import Share, is_share_key, read_share
from extender.kube.decoding import decode
from extender.kube.keys import GPU_CARDS, MANAGED_TAINT
from extender.kube.objects import Fields, Pod, Taint
from extender.settings import DEFAULT_SCHEDULER, Settings
from extender.text import quoted

_TOLERATION = {"key": MANAGED_TAINT, "operator": "Exists", "effect": "NoSchedule"}
_CARDS_FIELD = f"metadata.annotations['{GPU_CARDS}']"


class _FieldRef(Fields, frozen=True):
    field_path: str = ""


class _ValueFrom(Fields, frozen=True):
    field_ref: _FieldRef = _FieldRef()


class _Variable(Fields, frozen=True):
    name: str = ""
    value_from: _ValueFrom = _ValueFrom()


class _Container(Fields, frozen=True):
    name: str = ""
    env: tuple[_Variable, ...] = ()


class _Spec(Fields, frozen=True):
    tolerations: tuple[Taint, ...] = ()
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()


class _Details(Fields, frozen=True):
    """The fields of a pod that only admission reads."""

    spec: _Spec = field(default_factory=_Spec)


def admit_pod(request: Request, settings: Settings) -> Decision:
    scheduler_name = settings.scheduler_name
    if request.operation not in ("CREATE", "UPDATE"):
        return Decision()
    pod = decode(request.object, Pod, "request.object")
    ours = pod.spec.scheduler_name == scheduler_name
    if request.operation == "UPDATE":
        return Decision(
            _frozen_edit(pod, decode(request.old_object, Pod, "request.oldObject")) if ours else None
        )
    share, problems = read_share(pod)
    decision = Decision(warnings=list(lint(pod)))
    if not ours:
        if share or problems:
            decision.warnings.append(
                f"this GPU share is ignored without spec.schedulerName: {scheduler_name}"
            )
        return decision
    if problems:
        decision.denial = describe(problems)
        return decision
    spec = decode(request.object, _Details, "request.object").spec
    if share and not _passes_cards(spec, share):
        decision.warnings.append(
            f"container {quoted(share.container)} will not be given its cards; "
            f"set NVIDIA_VISIBLE_DEVICES from the fieldRef {_CARDS_FIELD}"
        )
    tolerant = any(
        each.key == MANAGED_TAINT and each.effect in ("", "NoSchedule") for each in spec.tolerations
    )
    if scheduler_name != DEFAULT_SCHEDULER and not tolerant:
        if spec.tolerations:
            decision.put("/spec/tolerations/-", _TOLERATION)
        else:
            decision.put("/spec/tolerations", [_TOLERATION])
    return decision


def _frozen_edit(pod: Pod, old: Pod) -> str | None:
    now, before = pod.metadata.annotations, old.metadata.annotations
    keys = [key for key in now | before if is_share_key(key) or key == GPU_CARDS]
    edited = ", ".join(quoted(key) for key in keys if now.get(key) != before.get(key))
    if edited and old.spec.node_name:
        return f"the GPU annotations of a bound pod cannot change ({edited}); create the pod anew"
    return None


def _passes_cards(spec: _Spec, share: Share) -> bool:
    return any(
        variable.name == "NVIDIA_VISIBLE_DEVICES" and variable.value_from.field_ref.field_path == _CARDS_FIELD
        for container in spec.containers + spec.init_containers
        if container.name == share.container
        for variable in container.env
    )
