import pytest

from extender.http.access import Access
from extender.http.app import extender_app
from extender.scheduling.service import Scheduling
from tests.builders import POOL, ledger_of


class Served:
    """The real app on a ledger of these objects, without a socket."""

    def __init__(self, *trees, pool=POOL, pack=False, access=Access.ANYONE):
        self.ledger = ledger_of(*trees, pool=pool)
        self.scheduling = Scheduling(self.ledger, pack=pack)
        self.client = extender_app(self.scheduling, access, "kai-scale-adjust").test_client()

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
