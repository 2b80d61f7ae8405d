"""A stand-in for the kubelet and the device plugin of every GPU node that it adds.

It admits the pods that request GPUs, gives them cards, serves holders' logs, and ends deleted pods.
"""

import json
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

from tests.builders import GPU, gpu_node, ready
from tests.harness.cluster import NODES


def whole_gpus(pod):
    return sum(int(each["resources"].get("limits", {}).get(GPU, 0)) for each in pod["spec"]["containers"])


def path_of(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


class Kubelets:
    def __init__(self, cluster, runs_every_pod=False):
        self._runs_every_pod = runs_every_pod
        self._cluster, self._lock, self._stopped = cluster, threading.RLock(), threading.Event()
        self.cards = {}  # by node: each device with its MiB, in the order in which they are handed out
        self.given = {}  # by pod UID: its node and devices
        self.holder_errors = {}  # by node: what its holders report
        self._logs, self._ending = {}, set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._log_handler())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*cluster.authority.issue("kubelet"))
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        for target in (self._server.serve_forever, self._follow_pods):
            threading.Thread(target=target, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def add_node(self, name="gpu", cards=2, memory=24576, devices=None, **rest):
        self.cards[name] = devices or [(f"GPU-{name}-{number}", memory) for number in range(cards)]
        tree = gpu_node(name, cards, memory, replicas=len(self.cards[name]), **rest)
        tree["status"] |= ready() | {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._server.server_address[1]}},
        }
        return self._cluster.create(tree)

    def break_card(self, name, card):
        with self._lock:
            self.cards[name] = [each for each in self.cards[name] if each[0] != card]
        status = {"allocatable": {GPU: str(len(self.cards[name]))}}
        self._cluster.patch(f"{NODES}/{name}/status", {"status": status})

    def cards_of(self, pod):
        return [card for card, _ in self.given.get(pod["metadata"]["uid"], (None, []))[1]]

    def fail(self, pod, message):
        with self._lock:
            self.given.pop(pod["metadata"]["uid"], None)
        self._set_status(pod, phase="Failed", message=message)

    def _log_handler(self):
        logs = self._logs

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(logs.get(self.path.split("/")[3], "").encode())

            def log_message(self, *arguments):
                pass

        return Handler

    def _follow_pods(self):
        while not self._stopped.is_set():
            with suppress(requests.RequestException, AssertionError):
                listed = self._cluster.get("/api/v1/pods")
                for uid in self.given.keys() - {pod["metadata"]["uid"] for pod in listed["items"]}:
                    self.given.pop(uid, None)
                for pod in listed["items"]:
                    self._see("ADDED", pod)
                path = f"/api/v1/pods?watch=1&resourceVersion={listed['metadata']['resourceVersion']}"
                with self._cluster.request("GET", path, stream=True) as watch:
                    for event in map(json.loads, watch.iter_lines(chunk_size=None)):
                        if self._stopped.is_set() or event["type"] == "ERROR":
                            break
                        self._see(event["type"], event["object"])
            time.sleep(0.2)

    def _see(self, kind, pod):
        metadata, host = pod["metadata"], pod["spec"].get("nodeName")
        if kind == "DELETED":
            self.given.pop(metadata["uid"], None)
        elif host not in self.cards:
            return
        elif "deletionTimestamp" in metadata and metadata["uid"] not in self._ending:
            self._ending.add(metadata["uid"])
            # Holders use up their grace period. Other pods do so only if it is short.
            seconds = metadata["deletionGracePeriodSeconds"]
            if seconds < 30:
                threading.Timer(seconds, self._end, [pod]).start()
        elif whole_gpus(pod) and pod["status"]["phase"] == "Pending":
            self._admit(pod, host)
        elif self._runs_every_pod and pod["status"]["phase"] == "Pending":
            self._set_status(pod, phase="Running", conditions=[{"type": "Ready", "status": "True"}])

    def _admit(self, pod, host):
        uid = pod["metadata"]["uid"]
        with self._lock:
            if uid not in self.given:
                free = list(self.cards[host])
                for device in (
                    one for name, devices in list(self.given.values()) if name == host for one in devices
                ):
                    with suppress(ValueError):
                        free.remove(device)
                if len(free) < whole_gpus(pod):
                    return self.fail(pod, f"Pod was rejected: Node didn't have enough resource: {GPU}")
                self.given[uid] = host, free[: whole_gpus(pod)]
            card, memory = self.given[uid][1][0]
        report = {"error": self.holder_errors[host]} if host in self.holder_errors else {"card": card}
        self._logs[pod["metadata"]["name"]] = json.dumps(report | {"memory_mib": memory or 0}) + "\n"
        return self._set_status(pod, phase="Running")

    def _set_status(self, pod, **status):
        self._cluster.request("PATCH", path_of(pod) + "/status", {"status": status}, check=False)

    def _end(self, pod):
        while not self._stopped.is_set():
            with suppress(requests.RequestException):
                if self._cluster.request(
                    "DELETE", path_of(pod) + "?gracePeriodSeconds=0", check=False
                ).status_code in (200, 404):
                    return
            time.sleep(0.2)
