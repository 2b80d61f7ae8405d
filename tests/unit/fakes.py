"""Stand-ins for time and for the API server."""

import copy

from extender.clock import Clock
from extender.errors import ConflictError, NotFoundError
from extender.kube.decoding import convert
from extender.kube.metrics_api import NodeMetrics
from extender.kube.objects import Pod
from tests.builders import node_metrics


class FakeClock(Clock):
    def __init__(self):
        self.seconds, self.sleeps = 0, []

    def now(self):
        return self.seconds

    def timestamp(self):
        return 1_800_000_000 + self.seconds

    def sleep(self, seconds, until):
        self.sleeps.append(seconds)
        self.seconds += seconds


class FakeMetrics:
    """`used` has the cores of nodes, and of pods by full name. Until it is set, there is no metrics API."""

    def __init__(self, clock):
        self._clock, self.used, self.error, self.frozen = clock, None, None, False

    def nodes(self):
        if self.used is None or self.error:
            raise self.error or NotFoundError("404")
        moment = "frozen" if self.frozen else str(self._clock.now())
        return [convert(node_metrics(name, cpu, moment), NodeMetrics, "") for name, cpu in self.used.items()]

    def pods(self, full_names):
        return {name: self.used[name] * 1000 for name in full_names if name in self.used}


class FakeApi:
    """Holds pods by name. `failures[CALL]` lists the errors that the next such calls raise."""

    def __init__(self, *pods):
        self.pods, self.failures, self.requeued, self.bindings = {}, {}, [], []
        for tree in copy.deepcopy(pods):
            name = tree["metadata"]["name"]
            tree["metadata"] |= {"uid": f"default/{name}", "resourceVersion": "1"}
            self.pods[name] = tree

    def _fail(self, call):
        if self.failures.get(call) and (error := self.failures[call].pop(0)):
            raise error

    def change(self, name, **spec):
        metadata = self.pods[name]["metadata"]
        metadata["resourceVersion"] = str(int(metadata["resourceVersion"]) + 1)
        self.pods[name]["spec"] |= spec

    def get_pod(self, namespace, name):
        self._fail("get_pod")
        return convert(self.pods[name], Pod, "pod") if name in self.pods else None

    def create_binding(self, namespace, name, binding):
        self.bindings.append(binding)
        self._fail("create_binding")
        self.land(binding)
        self._fail("after create_binding")

    def land(self, binding):
        name = binding["metadata"]["name"]
        if binding["metadata"]["resourceVersion"] != self.pods[name]["metadata"]["resourceVersion"]:
            raise ConflictError("409")
        self.change(name, nodeName=binding["target"]["name"])

    def requeue(self, namespace, name, uid):
        self._fail("requeue")
        self.requeued.append(name)
        if name in self.pods:
            self.change(name)
