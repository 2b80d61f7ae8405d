import pytest

from tests.builders import container, node, pod, pod_info


def cpu(cores):
    return {"requests": {"cpu": cores}}


def sidecar(cpu, pinned=False):
    return container(cpu, pinned, "sidecar", restartPolicy="Always")


def granted(cpu, **more):
    return {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}], **more}


INFEASIBLE = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]
COSTS = {
    "best effort": (pod(), 0, 0),
    "burstable": (pod(cpu=2), 0, 2000),
    "guaranteed, whole": (pod(cpu=2, pinned=True), 2000, 0),
    "guaranteed, not whole": (pod(cpu="1500m", pinned=True), 0, 1500),
    "pins and shares": (pod(containers=[container(2, True), container("500m", True, "b")]), 2000, 500),
    "one burstable container unpins all": (
        pod(containers=[container(2, True), container(1, name="b")]),
        0,
        3000,
    ),
    "a burstable init container too": (
        pod(cpu=2, pinned=True, initContainers=[container(1, name="i")]),
        0,
        2000,
    ),
    "no memory limit": (pod(containers=[{"resources": {"limits": {"cpu": 2}}}]), 0, 2000),
    "a larger init container": (pod(cpu=1, pinned=True, initContainers=[container(4, True, "i")]), 4000, 0),
    "a sidecar adds": (pod(cpu=2, initContainers=[sidecar(1)]), 0, 3000),
    "a pinned sidecar": (pod(cpu=2, pinned=True, initContainers=[sidecar(1, True)]), 3000, 0),
    "init after a sidecar": (pod(cpu=1, initContainers=[sidecar(1), container(4, name="i")]), 0, 5000),
    "init before a sidecar": (pod(cpu=1, initContainers=[container(4, name="i"), sidecar(1)]), 0, 4000),
    "overhead is shared": (pod(cpu=2, pinned=True, overhead={"cpu": "250m"}), 2000, 250),
    "pod-level request": (pod(cpu=2, pinned=True, resources={"requests": {"cpu": "3"}}), 0, 3000),
    "pod-level limit alone": (pod(resources={"limits": {"cpu": "3"}}), 0, 3000),
    "pod-level limit over requests": (pod(cpu=1, resources={"limits": {"cpu": "3"}}), 0, 1000),
    "pod-level memory": (pod(cpu=2, pinned=True, resources={"limits": {"memory": "1Gi"}}), 0, 2000),
    "resizing up": (pod(cpu=4, status=granted("1")), 0, 4000),
    "resizing down": (pod(cpu=1, pinned=True, status=granted("4")), 4000, 0),
    "an infeasible resize": (pod(cpu=900, status=granted("1", conditions=INFEASIBLE)), 0, 1000),
    "a pod-level resize down": (pod(resources=cpu(1), status={"resources": cpu(4)}), 0, 4000),
    "one that is allocated": (
        pod(resources=cpu(1), status={"resources": cpu(2), "allocatedResources": {"cpu": 3}}),
        0,
        3000,
    ),
    "a pod-level resize up": (pod(resources=cpu(4), status={"resources": cpu(1)}), 0, 4000),
    "one that is infeasible": (
        pod(resources=cpu(900), status={"resources": cpu(1), "conditions": INFEASIBLE}),
        0,
        1000,
    ),
    "no wrapping": (pod(containers=[container("9E"), container("9E", name="b")]), 0, 2 * (2**63 - 1)),
}


@pytest.mark.parametrize(("tree", "pinned", "shared"), COSTS.values(), ids=COSTS)
def test_cost(tree, pinned, shared):
    cost = pod_info(tree).cpu
    assert (cost.pinned_milli, cost.shared_milli) == (pinned, shared)


@pytest.mark.parametrize(
    ("inits", "apps", "pinned"),
    [
        ([1], [2], 3),
        ([3], [2, 2], 5),
        ([1], [3], 3),
        ([1], [2, 1], 3),
        ([2], [2], 2),
        ([3], [2], 3),
        (["500m"], [2], 2),
    ],
)
def test_an_init_containers_odd_cpu_stays_pinned_unless_it_is_reused(serve, inits, apps, pinned):
    def containers(sizes, name):
        return [container(cpu, True, f"{name}{n}") for n, cpu in enumerate(sizes)]

    tree = pod(on="node", initContainers=containers(inits, "init"), containers=containers(apps, "app"))
    account = serve(node(cores=15, ratio=2), tree).account("node")
    assert (account["pinned_milli"], account["free_milli"]) == (pinned * 1000, (15 - pinned) * 2000)


@pytest.mark.parametrize(("cores", "running", "need"), [(15, 0, 6000), (15, 1, 4000), (16, 0, 4000)])
def test_only_one_pod_can_strand_a_thread_and_only_where_one_is_alone(serve, cores, running, need):
    def stranding(name, **rest):
        return pod(name, 2, pinned=True, initContainers=[container(1, True, "init")], **rest)

    served = serve(node(cores=cores, ratio=2), *[stranding("running", on="node")] * running)
    assert served.client.post("/explain", json=stranding("new")).json["nodes"][0]["need_milli"] == need
