"""Offline checks of the pods and pod templates in manifests."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from extender.admission.node import node_warnings
from extender.admission.pod import admit_pod
from extender.admission.review import Decision, creation_of
from extender.errors import InputError
from extender.gpu.lint import lint
from extender.gpu.shares import Problem, is_share_key, read_share
from extender.kube.decoding import convert, dig, unquoted_values
from extender.kube.kinds import WORKLOADS
from extender.kube.objects import Node, Pod
from extender.settings import Settings
from extender.sources.files import object_name
from extender.sources.templates import Template, templates_in
from extender.text import quoted

_SECTIONS = ("annotations", "labels")
_VARIABLE = re.compile(r"\{\{|\$\(")
_ABOUT_CONTAINERS = ("unknown-container", "portion-limit-container")


class Finding(Struct):
    file: str
    object: str
    code: str
    message: str


class Checked(Struct):
    objects: int = 0
    checked: int = 0  # pods and templates
    problems: list[Finding] = []
    warnings: list[Finding] = []


def check_objects(trees: Iterable[dict[str, Any]], file: str, settings: Settings) -> Checked:
    result = Checked()
    for tree in trees:
        name = object_name(tree)
        result.objects += 1
        if tree["kind"] == "Node":
            node = convert(_as_if_quoted(tree), Node, f"{file}: {name}")
            result.warnings += [
                Finding(file, name, "warning", each) for each in node_warnings(node, settings)
            ]
        templates = templates_in(tree)
        for template in templates:
            where = f"{name} at {template.place}" if template.path and not template.is_built_in else name
            problems, warnings = _check(tree, template, settings, f"{file}: {where}")
            if not template.path and not template.has_containers and len(templates) > 1:
                warnings += _may_not_reach(template, templates[1:])
            result.checked += 1
            result.problems += [Finding(file, where, problem.code, problem.message) for problem in problems]
            result.warnings += [Finding(file, where, "warning", message) for message in warnings]
    return result


def _check(
    tree: dict[str, Any], template: Template, settings: Settings, what: str
) -> tuple[list[Problem], list[str]]:
    written, warnings = _as_if_quoted(template.pod), list[str]()
    if not template.is_built_in:
        written, warnings = _without_variables(written)
    try:
        pod, decision = convert(written, Pod, what), _admit(written, settings, what)
    except InputError:
        if template.is_built_in:
            raise
        # Its kind may give a pod's fields other forms.
        written = {"metadata": {"annotations": dig(written, "metadata", "annotations")}}
        pod, decision = convert(written, Pod, what), _admit(written, settings, what)
    found = read_share(pod)[1]
    if not (template.is_built_in or pod.spec.containers):
        found = tuple(each for each in found if each.code not in _ABOUT_CONTAINERS)
    misplaced = _misplaced(tree, WORKLOADS[tree["kind"]].template) if template.is_built_in else ()
    # Beside a problem, the webhook's own warnings would only repeat it.
    warnings += dict.fromkeys([*lint(pod), *(() if read_share(pod)[1] else decision.warnings)])
    return [*misplaced, *_unquoted(template.pod), *found], warnings


def _admit(pod: dict[str, Any], settings: Settings, what: str) -> Decision:
    try:
        return admit_pod(creation_of(pod), settings)
    except (InputError, TypeError) as error:
        raise InputError(f"{what}: {str(error).removeprefix('request.object: ')}") from None


def _without_variables(pod: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Argo Workflows and Tekton fill these in when they make the pod."""
    notes = dig(pod, "metadata", "annotations")
    later = [key for key, text in notes.items() if is_share_key(str(key)) and _VARIABLE.search(str(text))]
    if later:
        pod = pod | {
            "metadata": {
                "annotations": {key: text for key, text in notes.items() if not is_share_key(str(key))}
            }
        }
    return pod, [f"{quoted(key)} is filled in later, so the share was not checked" for key in later]


def _may_not_reach(own: Template, inner: list[Template]) -> list[str]:
    keys = [key for key in dig(own.pod, "metadata", "annotations") if is_share_key(str(key))]
    return [
        f"{quoted(key)} reaches the pods only if their controller copies it; put it in {inner[0].place}"
        for key in keys
        if not any(key in dig(each.pod, "metadata", "annotations") for each in inner)
    ]


def _misplaced(tree: dict[str, Any], template_path: tuple[str, ...]) -> Iterator[Problem]:
    on_template = dig(tree, *template_path, "metadata", "annotations")
    for depth in range(0, len(template_path), 2):
        for key in dig(tree, *template_path[:depth], "metadata", "annotations"):
            if is_share_key(str(key)) and key not in on_template:
                place = ".".join((*template_path, "metadata", "annotations"))
                yield Problem(
                    "misplaced-annotation", f"{quoted(key)} does not reach the pods; move it to {place}"
                )


def _unquoted(template: dict[str, Any]) -> Iterator[Problem]:
    for section in _SECTIONS:
        for key, value in unquoted_values(template, section).items():
            yield Problem("unquoted-value", f"{quoted(key)} must be a string; put {quoted(value)} in quotes")


def _as_if_quoted(template: dict[str, Any]) -> dict[str, Any]:
    """So that one run shows all that there is to fix."""
    metadata = dict(dig(template, "metadata"))
    for section in _SECTIONS:
        if unquoted := unquoted_values(template, section):
            metadata[section] = metadata[section] | {key: str(value) for key, value in unquoted.items()}
    return template | {"metadata": metadata} if metadata else template
