import base64
import json

import jsonpatch

from extender.http.webhook_app import webhook_app
from extender.loops import Runner
from extender.settings import Settings


class Webhook:
    def __init__(self, scheduler="default-scheduler", **settings):
        settings = Settings(scheduler_name=scheduler, **settings)
        self.client = webhook_app(settings, Runner()).test_client()

    def admit(self, new, old=None, sub_resource="", user=None):
        request = {
            "uid": "1",
            "operation": "UPDATE" if old else "CREATE",
            "subResource": sub_resource,
            "object": new,
            "oldObject": old,
            **({"userInfo": user} if user else {}),
        }
        self.response = self.client.post(f"/admit/{new['kind'].lower()}", json={"request": request}).json[
            "response"
        ]
        return jsonpatch.apply_patch(new, json.loads(base64.b64decode(self.response.get("patch", "W10="))))
