"""What a pod of our scheduler needs and its manifest need not say. Whatever it does say stays."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import field, to_builtins

from extender.admission.review import Decision, Request
from extender.gpu.handover import DEVICES_VARIABLE, VARIABLES
from extender.gpu.shares import Share
from extender.kube import keys
from extender.kube.decoding import decode
from extender.kube.objects import Fields, Taint, Toleration
from extender.kube.placement import tolerates
from extender.settings import DEFAULT_SCHEDULER, Settings
from extender.text import quoted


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
    tolerations: tuple[Toleration, ...] = ()
    runtime_class_name: str = ""
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()


class _Details(Fields, frozen=True):
    """The fields of a pod that only admission reads."""

    spec: _Spec = field(default_factory=_Spec)


def complete(decision: Decision, request: Request, share: Share | None, settings: Settings) -> None:
    spec = decode(request.object, _Details, "request.object").spec
    taints = [keys.MANAGED_TAINT] if settings.scheduler_name != DEFAULT_SCHEDULER else []
    if share:
        taints += keys.GPU, keys.GPU_POOL_TAINT
        _pass_cards(decision, spec, share)
        if not spec.runtime_class_name and (name := _runtime_class(settings)):
            decision.put("/spec/runtimeClassName", name)
    missing = [
        Toleration(key, "Exists", effect="NoSchedule") for key in taints if not _tolerates_all(spec, key)
    ]
    _insert(decision, "/spec/tolerations", spec.tolerations, "-", to_builtins(missing))


def _tolerates_all(spec: _Spec, key: str) -> bool:
    """Whatever value the operator gives the taint."""
    return tolerates(
        (each for each in spec.tolerations if each.operator == "Exists"), Taint(key, "NoSchedule")
    )


def _pass_cards(decision: Decision, spec: _Spec, share: Share) -> None:
    wanted = [
        _Variable(name, _ValueFrom(_FieldRef(f"metadata.annotations['{key}']")))
        for name, key in VARIABLES.items()
    ]
    for section, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        for position, container in enumerate(containers):
            if container.name != share.container:
                continue
            own = {variable.name: variable for variable in container.env}
            missing = [variable for variable in wanted if variable.name not in own]
            # In front, since a variable can refer only to those before it.
            _insert(decision, f"/spec/{section}/{position}/env", container.env, "0", to_builtins(missing))
            if DEVICES_VARIABLE in own and own[DEVICES_VARIABLE] not in wanted:
                decision.warnings.append(
                    f"container {quoted(container.name)} sets {DEVICES_VARIABLE} itself, "
                    "so it will not be given its cards; remove that variable"
                )


def _runtime_class(settings: Settings) -> str:
    with suppress(FileNotFoundError):
        if settings.runtime_class_file:
            return Path(settings.runtime_class_file).read_text().strip()
    return settings.runtime_class


def _insert(
    decision: Decision, path: str, present: Sequence[object], where: str, items: list[object]
) -> None:
    if items and not present:
        decision.put(path, items)
    for item in items if present else ():
        decision.put(f"{path}/{where}", item)
