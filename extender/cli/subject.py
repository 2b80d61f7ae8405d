"""Which pod `explain` is asked about: one by name, one of a workload or a selector, or one in a file."""

import logging
from dataclasses import dataclass

from extender.cli.reading import Reading, Tree
from extender.errors import InputError
from extender.kube.decoding import convert, dig, without_nulls
from extender.kube.kinds import POD, PRIORITY_CLASS, Kind, workload_called
from extender.kube.objects import Pod, Selector
from extender.kube.selectors import matches, parse_selector
from extender.sources.files import file_name, object_name, read_objects
from extender.sources.templates import Template, templates_in
from extender.text import quoted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Question:
    target: str | None
    file: str | None
    selector: str | None
    namespace: str | None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.target, self.file, self.selector))) != 1:
            raise InputError("give one of POD, KIND/NAME, NAMESPACE/POD or -f FILE, or -l SELECTOR")

    def may_concern(self, pod: Tree) -> bool:
        name = (self.target or "").rpartition("/")[2]
        return not dig(pod, "spec").get("nodeName") or dig(pod, "metadata").get("name") == name

    def subjects(self, reading: Reading) -> list[Tree]:
        """Only a file can have several: one for each template of its one workload."""
        namespace = self.namespace or reading.namespace
        if self.file:
            return _in_file(reading, self.file, namespace)
        if self.selector:
            if not (pod := _waiting(reading, namespace, parse_selector(self.selector))):
                raise InputError(
                    f"no pod with {quoted(self.selector)} waits in the namespace {quoted(namespace)}"
                )
            return [pod]
        prefix, _, name = (self.target or "").rpartition("/")
        kind = workload_called(prefix) if prefix else POD
        # A namespace may be called like a kind.
        if prefix and not (kind and self.namespace) and (pod := reading.get(POD, prefix, name)):
            return [pod]
        if not (kind and (tree := reading.get(kind, namespace, name))):
            missing, where = (kind.name.lower(), namespace) if kind else ("pod", prefix)
            raise InputError(f"there is no {missing} {quoted(name)} in the namespace {quoted(where)}")
        return [tree if kind is POD else _of_workload(reading, kind, tree, namespace)]


def _waiting(reading: Reading, namespace: str, selector: Selector) -> Tree | None:
    """The one that has waited longest."""
    pods = ((convert(tree, Pod, object_name(tree)), tree) for tree in reading.find(POD, namespace))
    waiting = [
        tree
        for pod, tree in pods
        if not (pod.spec.node_name or pod.finished) and matches(selector, pod.metadata.labels)
    ]
    return min(waiting, key=lambda tree: dig(tree, "metadata").get("creationTimestamp", ""), default=None)


def _of_workload(reading: Reading, kind: Kind, tree: Tree, namespace: str) -> Tree:
    template, what = (
        Template(kind.template, dig(tree, *kind.template)),
        object_name(tree | {"kind": kind.name}),
    )
    selector = convert(dig(tree, "spec", "selector"), Selector, what)
    if selector == Selector():
        selector = convert({"matchLabels": dig(template.pod, "metadata", "labels")}, Selector, what)
    if selector != Selector() and (pod := _waiting(reading, namespace, selector)):
        return pod
    log.warning("no pod of %s waits for a node, so this is about its next one", what)
    return _next_pod(reading, tree | {"kind": kind.name}, template, namespace, "")


def _in_file(reading: Reading, path: str, namespace: str) -> list[Tree]:
    found = [(tree, templates) for tree in read_objects(path) if (templates := templates_in(tree))]
    if len(found) != 1:
        raise InputError(f"{file_name(path)}: expected one pod or workload, found {len(found)}")
    tree, templates = found[0]
    pods = [each for each in templates if each.has_containers] or templates
    if len(pods) < len(templates):
        # Annotations that stand apart are meant for the pods, as in a Kubeflow Notebook.
        apart = [dig(each.pod, "metadata", "annotations") for each in templates if not each.has_containers]
        pods = [
            Template(each.path, _annotated(each.pod, apart[0])) if len(pods) == 1 else each for each in pods
        ]
    subjects = [
        _next_pod(reading, tree, each, namespace, each.place if len(pods) > 1 else "") for each in pods
    ]
    for subject in subjects:
        convert(subject, Pod, f"{file_name(path)}: {object_name(tree)}")
    return subjects


def _annotated(pod: Tree, notes: Tree) -> Tree:
    return pod | {
        "metadata": dig(pod, "metadata") | {"annotations": notes | dig(pod, "metadata", "annotations")}
    }


def _next_pod(reading: Reading, owner: Tree, template: Template, namespace: str, place: str) -> Tree:
    pod, of_owner = dig(without_nulls(template.pod)), dig(owner, "metadata")
    metadata, spec = (
        dig(pod, "metadata") | {"namespace": of_owner.get("namespace") or namespace},
        dig(pod, "spec"),
    )
    if owner["kind"] != "Pod":
        # A name that no pod has, so that the template is not taken for one that is already counted.
        name = f"{of_owner.get('name', '')}-*" + (f" at {place}" if place else "")
        metadata |= {"name": name, "uid": "", "ownerReferences": [{"kind": owner["kind"]}]}
    if "priority" not in spec and (priority_class := spec.get("priorityClassName")):
        found = reading.get_if_allowed(PRIORITY_CLASS, str(priority_class))
        spec = spec | {
            "priority": found.get("value", 0),
            "preemptionPolicy": found.get("preemptionPolicy", ""),
        }
    return pod | {"kind": "Pod", "metadata": metadata, "spec": spec}
