"""For any cluster with the chart installed: pytest -m installed --installed-kubeconfig=FILE.

Without that option they get the local control plane; they never look for a kubeconfig.
"""

import pytest

from tests.e2e.sandbox import Sandbox
from tests.harness.binaries import binary
from tests.harness.processes import wait_for

pytestmark = pytest.mark.installed


@pytest.fixture(scope="module")
def target(request):
    if kubeconfig := request.config.getoption("--installed-kubeconfig"):
        yield "kubectl", kubeconfig
    else:
        installation = request.getfixturevalue("installation")
        scheduler, extender = installation.start_pair()
        with scheduler, extender:
            yield binary("kubectl"), installation.cluster.kubeconfig


@pytest.fixture
def sandbox(target):
    with Sandbox(*target) as sandbox:
        yield sandbox


def test_a_node_takes_twice_its_cores(sandbox):
    sandbox.add_node()
    sandbox.create(*(sandbox.pod(f"p{n}", 3) for n in range(12)))
    wait_for(lambda: sandbox.outcome() == 10)


def test_pinned_cores_are_not_oversold(sandbox):
    sandbox.add_node()
    sandbox.create(*(sandbox.pod(f"p{n}", 5, pinned=True) for n in range(6)))
    assert wait_for(sandbox.outcome) == 3


def test_a_bad_share_is_denied(sandbox):
    assert (
        "fraction-value"
        in sandbox.create(sandbox.pod("bad", 1, notes={"gpu-fraction": "1.5"}), check=False).stderr
    )
