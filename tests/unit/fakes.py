"""Stand-ins for time and for the API server."""

import copy

from extender.clock import Clock
from extender.errors import ConflictError
from extender.kube.decoding import convert
from extender.kube.objects import Pod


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
