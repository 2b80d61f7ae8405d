import pytest

from extender.settings import Settings
from extender.state.freshness import Freshness
from tests.builders import node, pod
from tests.unit.fakes import FakeClock


def test_nothing_is_decided_while_unsynced_or_stale(serve):
    served, body = serve(node(), pod()), {"Pod": pod(), "NodeNames": ["node"]}
    freshness = served.state.freshness
    freshness.expect("pods")
    for word in ("not synced", "stale"):
        assert word in served.ask("/filter", pod())["Error"]
        assert word in served.bind("pod", "node")
        replies = [served.client.post(path, json=body) for path in ("/prioritize", "/preempt", "/explain")]
        replies += map(served.client.get, ("/readyz", "/nodes", "/demand"))
        assert {(reply.status_code, word in reply.json["Error"]) for reply in replies} == {(503, True)}
        freshness.heard("pods")
        assert served.verdicts(pod()) == {"node": "fits"}
        served.clock.seconds += 31


@pytest.mark.parametrize(
    ("silence", "pages", "fresh"),
    [(0, 47, True), (31, 1, False), (0, 400, False)],
    ids=["a relist at 150,000 pods", "it was stale before", "it never ends"],
)
def test_a_relist_that_makes_progress_keeps_it_fresh(silence, pages, fresh):
    clock = FakeClock()
    freshness = Freshness(Settings().stale_after, clock)
    freshness.expect("pods")
    freshness.heard("pods")
    clock.seconds += silence
    for _ in range(pages):
        clock.seconds += 1
        freshness.progressed("pods")
    assert (freshness.trouble() is None) == fresh
