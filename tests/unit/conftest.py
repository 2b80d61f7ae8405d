import pytest

from extender.http.extender_app import extender_app
from extender.http.scheduling_metrics import SchedulingMetrics
from extender.loops import Runner
from extender.scheduling.service import Scheduling
from extender.settings import Settings
from extender.state.cluster import ClusterState
from tests.builders import POOL, put
from tests.unit.fakes import FakeClock


class Served:
    """The real app on a state of these objects, without a socket."""

    def __init__(self, *trees, api=None, **settings):
        self.settings, self.clock = Settings(**{"demo": True, "gpu_pool": POOL} | settings), FakeClock()
        self.state, self.runner = put(ClusterState(self.settings, self.clock), *trees), Runner(self.clock)
        self.ledger, self.scheduling = self.state.ledger, Scheduling(self.state, self.settings, api)
        self.client = extender_app(
            self.scheduling, SchedulingMetrics(self.scheduling, self.runner)
        ).test_client()

    def ask(self, path, pod, names=None, **more):
        names = self.ledger.node_names() if names is None else names
        reply = self.client.post(path, json={"Pod": pod, "NodeNames": names, **more})
        assert reply.status_code == 200, reply.text
        return reply.json

    def verdicts(self, pod):
        answer = self.ask("/filter", pod)
        return (
            dict.fromkeys(answer["NodeNames"], "fits")
            | answer["FailedNodes"]
            | answer["FailedAndUnresolvableNodes"]
        )

    def scores(self, pod):
        return {each["Host"]: each["Score"] for each in self.ask("/prioritize", pod)}

    def bind(self, name, node):
        return self.client.post("/bind", json={"PodName": name, "Node": node}).json["Error"]

    def account(self, name):
        return next(node for node in self.client.get("/nodes").json["nodes"] if node["name"] == name)


@pytest.fixture
def serve():
    return Served
