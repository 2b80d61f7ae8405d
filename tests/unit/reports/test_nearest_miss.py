import pytest

from extender.reports.nearest_miss import nearest_miss
from tests.builders import gpu_node, held, node, pod, pod_info, share

FULL = [*held("full", 1), share("a", "0.9", cards="GPU-0", on="full")]
NEAR = [*held("near", 1), share("b", "0.6", cards="GPU-0", on="near")]
CASES = {
    "CPU": (
        [node("far", 1, 2), node("near", 2, 2)],
        pod(cpu=5),
        "short by 1 CPU on near. It needs 5 CPU there, and 4 is",
    ),
    "a card": (
        [*FULL, *NEAR],
        share(),
        "short by 0.1 of a card on near. Cards there: 1; taken whole: 0; shared: 60%",
    ),
    "all taken whole": ([gpu_node(), pod(gpus=2, on="gpu")], share(), "no card is free on gpu"),
    "a card is coming": ([*FULL, gpu_node()], share(), None),
    "room would not help": ([node()], share(), None),
}


@pytest.mark.parametrize(("trees", "asking", "words"), CASES.values(), ids=CASES)
def test_the_message(serve, trees, asking, words):
    served = serve(*trees)
    message = nearest_miss(served.state, served.settings, pod_info(asking), served.ledger.node_names())
    assert words in message if words else message is None
