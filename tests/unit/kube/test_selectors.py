import pytest

from extender.errors import InputError
from extender.kube.selectors import matches, parse_selector


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("pool=shares", True),
        ("pool == shares, zone!=b", True),
        ("pool=other", False),
        ("zone in (a, b),pool", True),
        ("zone notin (a)", False),
        ("missing!=x,!missing", True),
        ("!pool", False),
        ("cards>3,cards<10", True),
        ("zone>3", False),
    ],
)
def test_selectors(selector, expected):
    assert matches(parse_selector(selector), {"pool": "shares", "zone": "a", "cards": "4"}) == expected


@pytest.mark.parametrize("selector", ["pool: shares", "a=b,", "zone in (a", "=x"])
def test_a_bad_selector_is_an_error(selector):
    with pytest.raises(InputError, match="not a label selector"):
        parse_selector(selector)
