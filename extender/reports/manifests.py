"""Offline checks of the pods and pod templates in manifests."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from extender.errors import quoted
from extender.objects import Pod, convert, dig, unquoted_values
from extender.rules.shares import Problem, is_share_key, read_share
from extender.sources.files import TEMPLATE_PATHS, object_name


class Finding(Struct):
    file: str
    object: str
    code: str
    message: str


def pod_templates(trees: Iterable[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], tuple[str, ...]]]:
    """The objects that are or make pods, each with the path to its pod."""
    for tree in trees:
        if tree["kind"] in TEMPLATE_PATHS:
            yield tree, TEMPLATE_PATHS[tree["kind"]]


def check_objects(trees: Iterable[dict[str, Any]], file: str) -> tuple[int, list[Finding]]:
    """How many pods and templates the file has, and their problems."""
    checked, findings = 0, []
    for tree, template_path in pod_templates(trees):
        checked += 1
        name = object_name(tree)
        problems = [
            *_misplaced(tree, template_path),
            *_problems(dig(tree, *template_path), f"{file}: {name}"),
        ]
        findings += [Finding(file, name, problem.code, problem.message) for problem in problems]
    return checked, findings


def _misplaced(tree: dict[str, Any], template_path: tuple[str, ...]) -> Iterator[Problem]:
    on_template = dig(tree, *template_path, "metadata", "annotations")
    for depth in range(0, len(template_path), 2):
        for key in dig(tree, *template_path[:depth], "metadata", "annotations"):
            if is_share_key(str(key)) and key not in on_template:
                place = ".".join((*template_path, "metadata", "annotations"))
                yield Problem(
                    "misplaced-annotation", f"{quoted(key)} does not reach the pods; move it to {place}"
                )


def _problems(template: dict[str, Any], what: str) -> Iterator[Problem]:
    metadata = dict(dig(template, "metadata"))
    for section in ("annotations", "labels"):
        if unquoted := unquoted_values(template, section):
            # Checked as if quoted, so that one run shows all that there is to fix.
            metadata[section] = metadata[section] | {key: str(value) for key, value in unquoted.items()}
        for key, value in unquoted.items():
            yield Problem("unquoted-value", f"{quoted(key)} must be a string; put {quoted(value)} in quotes")
    yield from read_share(convert(template | {"metadata": metadata} if metadata else template, Pod, what))[1]
