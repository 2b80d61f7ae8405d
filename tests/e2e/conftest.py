import os
from contextlib import ExitStack
from functools import partial

import pytest

from tests.builders import PRIORITY_CLASSES
from tests.e2e.installation import Installation
from tests.harness import audit, binaries
from tests.harness.cluster import COLLECTIONS, Cluster
from tests.harness.kubelets import Kubelets
from tests.harness.processes import Extender, can_set_hostnames, wait_for
from tests.harness.proxy import Proxy

KATALYST_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "customnoderesources.node.katalyst.kubewharf.io"},
    "spec": {
        "group": "node.katalyst.kubewharf.io",
        "scope": "Cluster",
        "names": {"plural": "customnoderesources", "kind": "CustomNodeResource"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }
        ],
    },
}


@pytest.fixture(scope="session")
def new_cluster(tmp_path_factory):
    if not binaries.SUPPORTED and not os.environ.get("CI"):
        pytest.skip("the control plane's binaries are installed only on Linux x86-64")
    return lambda: Cluster(tmp_path_factory.mktemp("cluster"))


@pytest.fixture(scope="session")
def shared_cluster(new_cluster):
    with new_cluster() as cluster:
        cluster.create_all(PRIORITY_CLASSES)
        yield cluster


@pytest.fixture(scope="session")
def installation(new_cluster):
    with new_cluster() as cluster, ExitStack() as stack:
        cluster.create_all(PRIORITY_CLASSES)
        yield Installation(cluster, stack)


@pytest.fixture
def installed_cluster(installation):
    """It also runs the controllers."""
    yield installation.cluster
    installation.clear()


@pytest.fixture
def pair(installation, start):
    """The chart's scheduler and extender."""
    return tuple(map(start, installation.start_pair()))


@pytest.fixture
def install(new_cluster):
    """For a test that needs a cluster and a release of its own."""
    with new_cluster() as cluster, ExitStack() as stack:
        yield partial(Installation, cluster, stack)


@pytest.fixture
def hostnames():
    if not can_set_hostnames():
        pytest.skip("two replicas need a hostname each, and this machine allows no user namespaces")


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.clear()


class Starter:
    """Starts what a test needs, and stops it afterwards."""

    def __init__(self, cluster, stack):
        self._cluster, self._stack = cluster, stack

    def __call__(self, process):
        return self._stack.enter_context(process)

    def proxy(self):
        return self(Proxy(self._cluster))

    def extender(self, *flags, via=None, **options):
        return self(Extender("--kubeconfig", via or self._cluster.kubeconfig, *flags, **options))

    def pair(self, *flags, via=None):
        extender = self.extender(*flags, via=via)
        self(self._cluster.scheduler(extender.url))
        return extender

    def katalyst(self):
        cluster, path = (
            self._cluster,
            f"{COLLECTIONS['CustomResourceDefinition']}/{KATALYST_CRD['metadata']['name']}",
        )
        cluster.create(KATALYST_CRD)
        self._stack.callback(wait_for, lambda: not cluster.request("GET", path, check=False).ok)
        self._stack.callback(cluster.request, "DELETE", path)
        wait_for(lambda: cluster.request("GET", COLLECTIONS["CustomNodeResource"], check=False).ok)


@pytest.fixture
def start(cluster):
    with ExitStack() as stack:
        yield Starter(cluster, stack)


@pytest.fixture
def kubelets(cluster, start):
    return start(Kubelets(cluster))


@pytest.fixture
def settle(cluster):
    def settled(extender):
        """Waits until every pod that fits is bound and the accounts equal a recount. Returns the placements."""

        def done():
            tallies, waiting = audit.recount(cluster)
            assert not audit.oversubscribed(tallies)
            return not audit.stranded(tallies, waiting) and not audit.differences(tallies, extender)

        extender.wait_until(done, timeout=40)
        return cluster.placements()

    return settled
