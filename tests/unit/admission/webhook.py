import base64
import copy
import json

import jsonpatch

from extender.http.webhook_app import webhook_app
from extender.loops import Runner
from extender.settings import Settings
from extender.state.cluster import ClusterState
from tests.builders import put


class Webhook:
    def __init__(self, *pods, scheduler="default-scheduler"):
        settings = Settings(scheduler_name=scheduler)
        self.state = put(ClusterState(settings), *pods)
        self.client = webhook_app(self.state, settings, Runner()).test_client()

    def admit(self, new, old=None, sub_resource=""):
        request = {
            "uid": "1",
            "operation": "UPDATE" if old else "CREATE",
            "subResource": sub_resource,
            "object": new,
            "oldObject": old,
        }
        self.response = self.client.post(f"/admit/{new['kind'].lower()}", json={"request": request}).json[
            "response"
        ]
        return jsonpatch.apply_patch(new, json.loads(base64.b64decode(self.response.get("patch", "W10="))))

    def write_status(self, old, cpu=None, **status):
        new = copy.deepcopy(old)
        new["status"] |= status
        if cpu:
            new["status"]["allocatable"]["cpu"] = new["status"]["capacity"]["cpu"] = cpu
        admitted = self.admit(new, old, "status")
        assert self.response["allowed"]
        return admitted
