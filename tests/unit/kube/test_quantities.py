from fractions import Fraction

import pytest

from extender.kube.quantities import INT64_MAX, decimal, milli, portion, whole_number

MILLION_DIGITS = "9" * 1_000_000


def short(value):
    return str(value)[:24]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2", 2000),
        (2, 2000),
        (0.5, 500),
        (1e-7, 1),
        ("1500m", 1500),
        ("5.", 5000),
        ("+.5k", 500_000),
        ("1Ki", 1_024_000),
        ("1e3", 1_000_000),
        ("3999001u", 4000),
        ("-1n", -1),
        ("1E", INT64_MAX),
        ("1e999999999", INT64_MAX),
        ("1e-999999999", 1),
        ("0e999999999", 0),
        ("1e" + MILLION_DIGITS, INT64_MAX),
        ("1e-" + MILLION_DIGITS, 1),
        (MILLION_DIGITS, INT64_MAX),
        ("1." + "0" * 1_000_000 + "1", 1001),
        *[
            (bad, None)
            for bad in ("", ".", "NaN", "1_000", "1K", " 1", "1\n", "1e3Ki", "1e3m", "\u0661", "Ki")
        ],
        (MILLION_DIGITS + "x", None),
    ],
    ids=short,
)
def test_quantities_round_up_and_saturate(text, expected):
    assert milli(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [(".5", 0.5), ("5.", 5), ("-15e-1", -1.5), ("0.99999999999999999", 1)]
    + [(bad, None) for bad in ("", "NaN", "Inf", "0x1p-1", "1_0", "1 ", "1e999", MILLION_DIGITS)],
    ids=short,
)
def test_decimals(text, expected):
    assert decimal(text) == expected


def test_a_portion_is_its_exact_decimal_value():
    assert portion("0.1") == Fraction(1, 10)
    assert portion("1e-999") is None
    assert portion("0.4" + MILLION_DIGITS) == Fraction(1, 2)


@pytest.mark.parametrize(
    ("text", "expected"), [("007", 7), ("0", None), ("²", None), (MILLION_DIGITS, None)], ids=short
)
def test_whole_numbers(text, expected):
    assert whole_number(text) == expected
