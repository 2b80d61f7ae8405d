"""From JSON, or from loaded YAML, to our structs. A failure names the field."""

from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from extender.errors import InputError, TooLargeError
from extender.text import quoted

# The API server itself takes no request above 3 MiB.
MAX_OBJECT_BYTES = 4 * 2**20
DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)

T = TypeVar("T")


@cache
def _decoder(shape: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape)


def parse(data: bytes | Raw, shape: type[T], what: str) -> T:
    """JSON of exactly this shape. `what` names it in errors."""
    try:
        parsed: T = _decoder(shape).decode(data)  # type: ignore[arg-type]
    except RecursionError:
        raise InputError(f"{what}: nested too deeply") from None
    except DECODE_ERRORS as error:
        raise InputError(f"{what}: {error}") from None
    return parsed


def decode(data: bytes | Raw, shape: type[T], what: str) -> T:
    """One object from JSON, where a null is the same as a field left out."""
    if len(data) > MAX_OBJECT_BYTES:
        raise TooLargeError(f"{what}: larger than {MAX_OBJECT_BYTES >> 20} MiB, the limit for one object")
    try:
        return parse(data, shape, what)
    except InputError:
        return convert(parse(data, object, what), shape, what)


def convert(tree: Any, shape: type[T], what: str) -> T:
    """One object from loaded YAML or JSON, where a null is the same as a field left out."""
    try:
        return msgspec.convert(without_nulls(tree), shape)
    except RecursionError:
        raise InputError(f"{what}: nested too deeply") from None
    except DECODE_ERRORS as error:
        # msgspec's message leaves out the key of a map.
        key = next(iter(unquoted_values(tree, "annotations") | unquoted_values(tree, "labels")), None)
        hint = f"; put the value of {quoted(key)} in quotes" if key else ""
        raise InputError(f"{what}: {error}{hint}") from None


def without_nulls(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {str(key): without_nulls(value) for key, value in tree.items() if value is not None}
    if isinstance(tree, list):
        return [without_nulls(value) for value in tree if value is not None]
    return tree


def dig(tree: Any, *path: str) -> dict[str, Any]:
    """The map at this path of loaded YAML or JSON, or an empty one."""
    for key in path:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree if isinstance(tree, dict) else {}


def unquoted_values(tree: Any, section: str) -> dict[str, Any]:
    """The annotations or labels whose values are not strings."""
    values = dig(tree, "metadata", section)
    return {key: value for key, value in values.items() if not isinstance(value, str | None)}
