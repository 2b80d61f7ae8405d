"""Quantities, decimals and integers. Each parser gives None for a malformed value."""

import math
import re
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context
from fractions import Fraction
from functools import lru_cache

from extender.errors import InputError
from extender.kube.objects import Quantity
from extender.text import quoted

INT64_MAX = 2**63 - 1
MIB = 2**20
NANOS = 10**9

_NUMBER = r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)"
_DECIMAL = re.compile(rf"{_NUMBER}(?:[eE][+-]?[0-9]++)?")
_QUANTITY = re.compile(rf"({_NUMBER}(?:[eE][+-]?[0-9]++$)?)([numkMGTPE]|[KMGTPE]i|)")
_NANOS_PER_UNIT = {suffix: 1000**power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"])} | {
    f"{letter}i": 1024**power * NANOS for power, letter in enumerate("KMGTPE", 1)
}
# Digits past the hundredth, rounded up, cannot change a result; no traps, so no exponent is an error.
_ARITHMETIC = Context(prec=100, rounding=ROUND_UP, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])


def nanos(quantity: Quantity) -> int | None:
    """A quantity in billionths, rounded away from zero and held at the largest int64 of whole units."""
    match = _QUANTITY.fullmatch(str(quantity))
    if not match:
        return None
    value = _ARITHMETIC.multiply(_ARITHMETIC.create_decimal(match[1]), _NANOS_PER_UNIT[match[2]])
    size = int(_ARITHMETIC.to_integral_value(_ARITHMETIC.min(value.copy_abs(), INT64_MAX * NANOS)))
    return -size if value.is_signed() else size


def milli(quantity: Quantity) -> int | None:
    """A quantity in thousandths, rounded away from zero and held within int64."""
    value = nanos(quantity)
    if value is None:
        return None
    size = min(-(-abs(value) // 10**6), INT64_MAX)
    return -size if value < 0 else size


_cached_milli = lru_cache(maxsize=4096)(milli)


def units(value_nanos: int) -> int:
    return -(-value_nanos // NANOS)


def resource_milli(quantity: Quantity | None, field: str) -> int:
    """An amount of a resource, 0 if absent. The API server stores only valid ones, so others are errors."""
    if quantity is None:
        return 0
    text = str(quantity)
    value = _cached_milli(text) if len(text) < 32 else milli(text)
    if value is None or value < 0:
        raise InputError(f"{field} is {quoted(quantity)}; expected a quantity of 0 or more, like 2 or 500m")
    return value


def cpu_text(cpu_milli: int) -> str:
    """Millicores as Kubernetes writes them."""
    return f"{cpu_milli}m" if cpu_milli % 1000 else str(cpu_milli // 1000)


def decimal(text: str) -> float | None:
    if not _DECIMAL.fullmatch(text):
        return None
    value = float(text)
    return value if math.isfinite(value) else None


def portion(text: str, whole_allowed: bool = False) -> Fraction | None:
    """The exact value of a decimal that, as a float64, lies between 0 and 1."""
    value = decimal(text)
    if value is None or not (0 < value < 1 or (whole_allowed and value == 1)):
        return None
    return min(Fraction(_ARITHMETIC.create_decimal(text)), Fraction(1))


def whole_number(text: str, lowest: int = 1, highest: int = INT64_MAX) -> int | None:
    """A number of ASCII digits only, within bounds."""
    digits = text.lstrip("0") or "0"
    if not (text.isascii() and text.isdigit()) or len(digits) > 20:
        return None
    return int(digits) if lowest <= int(digits) <= highest else None
