import resource

import pytest

from tests.harness.processes import Extender


def pytest_addoption(parser):
    parser.addoption(
        "--installed-kubeconfig",
        metavar="FILE",
        help="run the tests marked `installed` on this cluster, and not on a local control plane",
    )
    parser.addoption(
        "--node-cli",
        metavar="COMMAND",
        help="run the tests marked `kubelet` too. It must take `exec`, `kill` and `start` as docker does",
    )


def pytest_configure():
    """Some tests open thousands of connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(8192, hard)), hard))


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--node-cli"):
        needing = [item for item in items if item.get_closest_marker("kubelet")]
        config.hook.pytest_deselected(items=needing)
        items[:] = [item for item in items if item not in needing]


@pytest.fixture(scope="session")
def demo():
    with Extender("--demo", "--gpu-pool", "pool=shares") as extender:
        yield extender
