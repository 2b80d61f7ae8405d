"""Offline checks of the pods and pod templates in manifests."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from extender.gpu.lint import lint
from extender.gpu.shares import Problem, is_share_key, read_share
from extender.kube.decoding import convert, dig, unquoted_values
from extender.kube.objects import Pod
from extender.sources.files import TEMPLATE_PATHS, object_name
from extender.text import quoted

_SECTIONS = ("annotations", "labels")


class Finding(Struct):
    file: str
    object: str
    code: str
    message: str


class Checked(Struct):
    checked: int = 0  # pods and templates
    problems: list[Finding] = []
    warnings: list[Finding] = []


def pod_templates(trees: Iterable[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], tuple[str, ...]]]:
    """The objects that are or make pods, each with the path to its pod."""
    for tree in trees:
        if tree["kind"] in TEMPLATE_PATHS:
            yield tree, TEMPLATE_PATHS[tree["kind"]]


def check_objects(trees: Iterable[dict[str, Any]], file: str) -> Checked:
    result = Checked()
    for tree, template_path in pod_templates(trees):
        name, template = object_name(tree), dig(tree, *template_path)
        pod = convert(_as_if_quoted(template), Pod, f"{file}: {name}")
        problems = [*_misplaced(tree, template_path), *_unquoted(template), *read_share(pod)[1]]
        result.checked += 1
        result.problems += [Finding(file, name, problem.code, problem.message) for problem in problems]
        result.warnings += [Finding(file, name, "warning", message) for message in lint(pod)]
    return result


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
