"""Reads Kubernetes objects from YAML or JSON files."""

import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import yaml
from msgspec import Raw

from extender.errors import InputError, NotAManifestError, TooLargeError
from extender.kube.decoding import dig, parse
from extender.kube.kinds import WORKLOADS
from extender.kube.objects import Fields
from extender.text import quoted

MAX_JSON_BYTES = 2 * 2**30
# PyYAML reads a few MB a second, into some fifty times as much memory.
MAX_YAML_BYTES = 64 * 2**20
MAX_YAML_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
_MAX_NUMBER_LENGTH = 1000
_OUR_KINDS = {kind.lower(): kind for kind in ("List", "Node", *WORKLOADS)}


class _Loader(yaml.CSafeLoader):
    """To Kubernetes, a date or a bare = is a string."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


class _JsonList(Fields, frozen=True):
    items: list[Raw]
    kind: str = ""


def file_name(path: str) -> str:
    return "standard input" if path == "-" else path


def object_name(tree: dict[str, Any]) -> str:
    metadata = dig(tree, "metadata")
    name = metadata.get("name") or metadata.get("generateName") or "(unnamed)"
    return (
        f"{tree['kind']} {metadata['namespace']}/{name}"
        if metadata.get("namespace")
        else f"{tree['kind']} {name}"
    )


def read_objects(path: str) -> Iterator[dict[str, Any]]:
    """Every object in a file (- is standard input), with Lists opened. Each has a `kind`."""
    what = file_name(path)
    yield from objects_in(_read(path, what), what)


def objects_in(data: bytes, what: str) -> Iterator[dict[str, Any]]:
    try:
        listing = parse(data, _JsonList, what)
    except InputError:
        documents = [each for each in _load_yaml(data, what) if each is not None]
        if documents and not any(map(_is_meant_as_an_object, documents)):
            raise NotAManifestError(
                f"{what}: expected a Kubernetes object, but nothing in it has a kind"
            ) from None
        for document in documents:
            yield from _opened(document, "", what)
    else:
        # The snapshot of a large cluster is only feasible as JSON, and an item at a time.
        for item in listing.items:
            yield from _opened(parse(item, object, what), listing.kind.removesuffix("List"), what)


def _is_meant_as_an_object(tree: Any) -> bool:
    """So that one that lacks only its kind is an error."""
    if isinstance(tree, list):
        return any(isinstance(each, dict) and "kind" in each for each in tree)
    return isinstance(tree, dict) and not tree.keys().isdisjoint(("kind", "metadata"))


def _read(path: str, what: str) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            size = 0 if path == "-" else os.path.getsize(path)
            chunks = []
            while size <= MAX_JSON_BYTES and (chunk := file.read(max(size, 2**20))):
                chunks.append(chunk)
                size = sum(map(len, chunks))
    except OSError as error:
        raise InputError(f"{what}: {error.strerror}") from None
    if size > MAX_JSON_BYTES:
        raise TooLargeError(f"{what}: larger than {MAX_JSON_BYTES >> 30} GiB, the limit for a file")
    return b"".join(chunks)


def _opened(tree: Any, listed_kind: str, what: str) -> Iterator[dict[str, Any]]:
    if tree is None:
        return
    if not isinstance(tree, dict):
        found = "a list" if isinstance(tree, list) else quoted(tree)
        raise InputError(f"{what}: expected a Kubernetes object, found {found}")
    # The API server leaves the kind out of a PodList's items.
    kind = tree.get("kind") or listed_kind
    if not kind or not isinstance(kind, str):
        raise InputError(f"{what}: expected a Kubernetes object, found one with no kind")
    # Other kinds are passed over, so a typo in one of ours would go unnoticed.
    if (meant := _OUR_KINDS.get(kind.strip(" .").lower(), kind)) != kind:
        raise InputError(f"{what}: kind is {quoted(kind)}; expected {meant}")
    if not (kind.endswith("List") and "items" in tree):
        yield tree | {"kind": kind}
    elif isinstance(tree["items"], list | None):
        for item in tree["items"] or ():
            yield from _opened(item, kind.removesuffix("List"), what)
    else:
        raise InputError(f"{what}: the items of a {kind} must be a list")


def _load_yaml(data: bytes, what: str) -> list[Any]:
    if len(data) > MAX_YAML_BYTES:
        raise TooLargeError(f"{what}: larger than {MAX_YAML_BYTES >> 20} MiB, and not a List in UTF-8 JSON")
    try:
        _check_limits(data, what)
        return list(yaml.load_all(data, _Loader))
    except yaml.MarkedYAMLError as error:
        line = f" line {error.problem_mark.line + 1}:" if error.problem_mark else ""
        raise InputError(
            f"{what}:{line} not valid YAML or JSON: {error.problem} {error.context or ''}".strip()
        ) from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{what}: not UTF-8 or UTF-16 text: {error.reason} at byte {error.position}"
        ) from None
    except (ValueError, LookupError, OverflowError) as error:
        raise InputError(f"{what}: a value does not suit its YAML type: {quoted(error)}") from None


def _check_limits(data: bytes, what: str) -> None:
    """Deep nesting would overflow the C loader's stack, and aliases can stand for billions of values."""
    values = aliased = 0
    sizes: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            values += 1
            sizes[event.anchor] = 1
            if len(event.value) > _MAX_NUMBER_LENGTH and event.implicit[0] and _looks_numeric(event.value):
                raise TooLargeError(f"{what}: a number is longer than {_MAX_NUMBER_LENGTH:,} digits")
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            # An alias inside its own anchor never ends.
            sizes[event.anchor] = MAX_ALIASED_VALUES + 1
            values += 1
            if len(open_collections) > MAX_YAML_DEPTH:
                raise TooLargeError(f"{what}: nested more than {MAX_YAML_DEPTH} levels deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            sizes[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 0)
            aliased += sizes.get(event.anchor, 0)
            if aliased > MAX_ALIASED_VALUES:
                raise TooLargeError(f"{what}: its aliases stand for more than {MAX_ALIASED_VALUES:,} values")


def _looks_numeric(text: str) -> bool:
    return text.lstrip("+-").startswith(("0x", "0b")) or not text.strip("0123456789:_.+-")
