from tests.builders import POLICY, node, pod, put

SHORT = "node overcommitment insufficient cpu"


def test_katalysts_custom_node_resource_overrides_the_node_until_it_goes(serve):
    served, asking = serve(node(ratio=2)), pod(cpu=20, pinned=True)
    put(
        served.state,
        {"kind": "CustomNodeResource", "metadata": {"name": "node", "annotations": {POLICY: "none"}}},
    )
    assert served.verdicts(asking) == {"node": "fits"}
    served.state.custom_node_resources.drop("node")
    assert served.verdicts(asking) == {"node": SHORT}
