"""All the controllers, with a stand-in for the API server and its watch."""

import copy

from msgspec import to_builtins
from prometheus_client import CollectorRegistry

from extender.controllers.manager import add_controllers
from extender.errors import ConflictError
from extender.kube.decoding import convert, without_nulls
from extender.kube.objects import Lease, LeaseSpec, Node
from tests.builders import put
from tests.unit.fakes import FakeApi, FakeMetrics

TICK = 0.05


class Leading(FakeApi):
    def __init__(self, serve, *trees, **settings):
        super().__init__()
        self.served = serve(*trees, **{"demo": False, "publish_allocatable": True} | settings)
        self.state, self.registry = self.served.state, CollectorRegistry()
        self.nodes = {
            tree["metadata"]["name"]: copy.deepcopy(tree) for tree in trees if tree["kind"] == "Node"
        }
        self.writes, self.events, self.lease, self.watching = [], [], LeaseSpec(), True
        self.nominations, self.evicted, self.metrics = [], [], FakeMetrics(self.served.clock)
        add_controllers(self.served.runner, self.served.scheduling, self, self.registry)

    def run(self, seconds=1.0):
        for _ in range(round(seconds / TICK)):
            if self.watching:
                put(self.state, *self.nodes.values())
            for loop in self.served.runner.loops:
                loop.step()
            self.served.clock.seconds += TICK
        return self

    def figure(self, name="node"):
        return self.nodes[name]["status"]["allocatable"]["cpu"]

    def annotate(self, notes, name="node"):
        metadata = self.nodes[name]["metadata"]
        metadata["annotations"] = without_nulls(metadata["annotations"] | notes)
        metadata["resourceVersion"] = metadata.get("resourceVersion", "") + "+"

    def _write(self, node, annotations):
        name = node.metadata.name
        self._fail("patch")
        if node.metadata.resource_version != self.nodes[name]["metadata"].get("resourceVersion", ""):
            raise ConflictError("409")
        self.writes.append(name)
        self.annotate(annotations, name)
        return self.nodes[name]

    def patch_node_status(self, node, annotations, status):
        tree = self._write(node, annotations)
        for part, figures in status.items():
            tree["status"][part] |= figures
        return convert(tree, Node, "node")

    def set_taints(self, node, taints):
        self._write(node, {})["spec"]["taints"] = to_builtins(taints)

    def create(self, resource, tree):
        assert resource == "events"
        self.events.append(tree["message"])

    def get(self, shape, resource, namespace, name):
        return None

    def nominate(self, namespace, name, version, host, requeue=False):
        self.nominations.append((name, host))

    def set_condition(self, namespace, name, uid, condition):
        pass

    def delete_pod(self, namespace, name, uid):
        self.evicted.append(name)
        self.state.ledger.drop_pod(uid)

    def requeue_short_of_resources(self, namespace, name, uid):
        self.requeued.append(name)

    def finished_pods(self, namespace, label):
        return []

    def get_lease(self, namespace, name):
        self._fail("get_lease")
        return Lease(spec=self.lease)
