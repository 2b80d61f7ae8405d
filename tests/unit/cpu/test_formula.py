from tests.builders import RATIO, node, pod

SHORT = "node overcommitment insufficient cpu"


def test_products_are_truncated_in_float64(serve):
    served = serve(node(cores=100, notes={RATIO: "1.15"}))  # 100000 * 1.15 is 114999.99999999999
    assert served.verdicts(pod(cpu="114999m")) == {"node": "fits"}
    assert served.verdicts(pod(cpu="115")) == {"node": SHORT}
