"""Label selectors: kubectl's text form, and matching."""

import re

from extender.errors import InputError
from extender.kube.objects import Requirement, Selector
from extender.text import quoted

_KEY = r"[A-Za-z0-9][-A-Za-z0-9_./]*+"
_VALUE = r"[-A-Za-z0-9_.]*+"
_PRESENCE = re.compile(rf"(!?)\s*({_KEY})")
_EQUALITY = re.compile(rf"({_KEY})\s*(==?|!=)\s*({_VALUE})")
_MEMBERSHIP = re.compile(rf"({_KEY})\s+(in|notin)\s*\((\s*+{_VALUE}\s*+(?:,\s*+{_VALUE}\s*+)*+)\)")
_COMPARISON = re.compile(rf"({_KEY})\s*([<>])\s*([0-9]{{1,18}})")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_COMMA_BETWEEN_TERMS = re.compile(r",(?![^()]*\))")


def parse_selector(text: str) -> Selector:
    return Selector(match_expressions=tuple(_term(term.strip()) for term in _COMMA_BETWEEN_TERMS.split(text)))


def _term(text: str) -> Requirement:
    if match := _PRESENCE.fullmatch(text):
        return Requirement(match[2], "DoesNotExist" if match[1] else "Exists")
    if match := _EQUALITY.fullmatch(text) or _MEMBERSHIP.fullmatch(text):
        values = tuple(value.strip() for value in match[3].split(","))
        return Requirement(match[1], "NotIn" if match[2] in ("!=", "notin") else "In", values)
    if match := _COMPARISON.fullmatch(text):
        return Requirement(match[1], "Gt" if match[2] == ">" else "Lt", (match[3],))
    raise InputError(
        f"{quoted(text)} is not a label selector; expected one like pool=shares or tier in (a,b)"
    )


def matches(selector: Selector, labels: dict[str, str]) -> bool:
    return selector.match_labels.items() <= labels.items() and all(
        holds(requirement, labels.get(requirement.key)) for requirement in selector.match_expressions
    )


def holds(requirement: Requirement, value: str | None) -> bool:
    if requirement.operator in ("Gt", "Lt"):
        texts = value or "", "".join(requirement.values)
        if not all(map(_INTEGER.fullmatch, texts)):
            return False
        number, bound = map(int, texts)
        return number > bound if requirement.operator == "Gt" else number < bound
    if requirement.operator in ("In", "NotIn"):
        return (value in requirement.values) == (requirement.operator == "In")
    return (value is not None) == (requirement.operator == "Exists")
