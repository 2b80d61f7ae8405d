import pytest

from extender.errors import ApiError, ConflictError, NoAnswerError, RejectedError, ThrottledError
from extender.scheduling.bind import THROTTLED_SECONDS
from tests.builders import node, pod, share
from tests.unit.fakes import FakeApi


def test_bind_checks_again_and_filter_reserves_nothing(serve):
    served = serve(node(ratio=2), pod("a", 12, pinned=True), pod("b", 12, pinned=True), share("bad", "1.5"))
    assert (
        served.verdicts(pod("a", 12, pinned=True))
        == served.verdicts(pod("b", 12, pinned=True))
        == {"node": "fits"}
    )
    assert served.bind("a", "node") == served.bind("a", "node") == ""
    assert "insufficient cpu" in served.bind("b", "node")
    assert "bound to node already" in served.bind("a", "other")
    assert "fraction-value" in served.bind("bad", "node")
    assert "no live pod" in served.bind("ghost", "node")
    assert served.account("node")["pinned_milli"] == 12000


@pytest.fixture
def scene(serve):
    """A pod that takes all of a node, and an API server that the ledger hears nothing from."""
    api = FakeApi(pod("large", 16, pinned=True))
    return serve(node(ratio=2), node("other", ratio=2), api.pods["large"], api=api), api


def pinned(served):
    return [served.account(name)["pinned_milli"] // 1000 for name in ("node", "other")]


@pytest.mark.parametrize(
    ("failures", "error", "cores", "in_doubt"),
    [
        pytest.param({}, "", 16, 0, id="bound"),
        pytest.param({"create_binding": [RejectedError("403")]}, "403", 0, 0, id="rejected"),
        pytest.param({"after create_binding": [NoAnswerError("lost")]}, "", 16, 0, id="the reply is lost"),
        pytest.param({"create_binding": [NoAnswerError("lost")]}, "lost", 0, 0, id="the request is lost"),
        pytest.param({"create_binding": [ApiError("500")]}, "500", 0, 0, id="a server error"),
        pytest.param(
            {"create_binding": [ApiError("500")], "get_pod": [NoAnswerError("down")]},
            "down",
            16,
            1,
            id="the pod cannot be read",
        ),
        pytest.param(
            {"create_binding": [ApiError("500")], "requeue": [ApiError("500")]},
            "cannot tell yet",
            16,
            1,
            id="the pod cannot be changed",
        ),
    ],
)
def test_room_is_released_only_when_the_pod_is_known_not_to_be_bound(scene, failures, error, cores, in_doubt):
    served, api = scene
    api.failures = {call: list(errors) for call, errors in failures.items()}
    answer = served.bind("large", "node")
    assert error in answer if error else answer == ""
    assert (pinned(served), served.scheduling.binder.binds_in_doubt) == ([cores, 0], in_doubt)


@pytest.fixture
def doubt(scene):
    served, api = scene
    api.failures = {"create_binding": [NoAnswerError("lost")], "get_pod": [NoAnswerError("down")]}
    served.bind("large", "node")
    return served, api


def test_a_binding_in_doubt_is_made_unable_to_land_before_its_room_is_released(doubt):
    served, api = doubt
    served.scheduling.binder.settle_doubts()
    assert pinned(served) == [0, 0]
    with pytest.raises(ConflictError):
        api.land(api.bindings[0])


@pytest.mark.parametrize(
    ("meanwhile", "expected"),
    [
        pytest.param(lambda api: api.land(api.bindings[0]), [16, 0], id="it landed"),
        pytest.param(lambda api: api.change("large", nodeName="other"), [0, 16], id="someone else bound it"),
        pytest.param(lambda api: api.pods.clear(), [0, 0], id="it was deleted"),
    ],
)
def test_a_doubt_is_settled_by_what_became_of_the_pod(doubt, meanwhile, expected):
    served, api = doubt
    meanwhile(api)
    served.scheduling.binder.settle_doubts()
    assert (pinned(served), served.scheduling.binder.binds_in_doubt, api.requeued) == (expected, 0, [])


def test_a_pod_in_doubt_goes_nowhere_else_until_that_is_settled(doubt):
    served, api = doubt
    api.failures["get_pod"] = [NoAnswerError("down")]
    assert ("down" in served.bind("large", "other"), pinned(served)) == (True, [16, 0])
    assert (served.bind("large", "other"), pinned(served)) == ("", [0, 16])


def test_one_doubt_that_cannot_be_settled_does_not_hold_up_the_next(serve):
    api = FakeApi(pod("a", 1, pinned=True), pod("b", 2, pinned=True))
    served = serve(node(), node("other"), *api.pods.values(), api=api)
    api.failures = {"create_binding": [ApiError("500")] * 2, "get_pod": [ApiError("500")] * 3}
    assert all(served.bind(name, "node") for name in "ab")
    with pytest.raises(ApiError):
        served.scheduling.binder.settle_doubts()
    assert (pinned(served), served.scheduling.binder.binds_in_doubt) == ([1, 0], 1)


@pytest.mark.parametrize(("times", "error"), [(THROTTLED_SECONDS, ""), (THROTTLED_SECONDS + 1, "429")])
def test_a_throttled_binding_is_retried_for_as_long_as_the_scheduler_waits(scene, times, error):
    served, api = scene
    api.failures = {"create_binding": [ThrottledError("429")] * times}
    assert served.bind("large", "node")[-3:] == error
    assert (pinned(served), served.clock.sleeps) == ([0 if error else 16, 0], [1] * THROTTLED_SECONDS)
