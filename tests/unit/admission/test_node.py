"""What only the webhook does. The rule itself is in tests/e2e/test_node_keepers.py."""

import pytest

from tests.builders import ORIGINAL, ORIGINAL_CAPACITY, TAINTS, node, published
from tests.unit.admission.webhook import Webhook

KUBELET = {"username": "system:node:node", "groups": ["system:nodes"]}


def reported(tree, cores):
    return tree | {"status": node(cores=cores)["status"]}


def test_the_publisher_passes():
    lowered = node()
    assert Webhook().admit(lowered, published(32), "status", {"username": "system:kube-scheduler"}) == lowered


@pytest.mark.parametrize("cores", [8, 16, 24, 32, 48])
def test_a_write_that_the_policy_has_put_right_is_left_as_it_is(cores):
    webhook, old = Webhook(), published(32)
    once = webhook.admit(reported(old, cores), old, "status", KUBELET)
    assert once["metadata"]["annotations"][ORIGINAL] == str(cores)
    assert webhook.admit(once, old, "status", KUBELET) == once


def test_an_older_raised_figure_from_an_unnamed_writer_is_not_real():
    old = node(ratio=3, notes={ORIGINAL_CAPACITY: "16"})
    assert Webhook().admit(reported(old, 32), old, "status") == old


def test_the_kubelet_repairs_a_malformed_record():
    old = published(32, notes={ORIGINAL: "x"})
    assert Webhook().admit(reported(old, 16), old, "status", KUBELET) == published(32)


def test_an_unreadable_node_is_let_through():
    webhook, host = Webhook(), node(cores="many")
    assert (webhook.admit(host), webhook.response["allowed"]) == (host, True)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ratio": "2x"}, "'2x'"),
        ({}, "taint it fit-extender/managed"),
        ({"policy": None}, "taint it fit-extender/managed"),
        ({"taints": TAINTS}, None),
        ({"policy": "none"}, None),
        ({"policy": "none", "ratio": 10}, "likely a slip"),
    ],
)
def test_a_ratio_that_will_raise_nothing_gets_a_warning(settings, words):
    webhook = Webhook(scheduler="fit-scheduler")
    webhook.admit(node(raised=False, **{"ratio": 2} | settings), node())
    assert words in webhook.response["warnings"][0] if words else "warnings" not in webhook.response
