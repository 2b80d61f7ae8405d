"""A stand-in for metrics-server, behind a real APIService. Like it, it has no pages and no watch."""

import json
import re
import ssl
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness.processes import wait_for

GROUP = "metrics.k8s.io/v1beta1"
_RESOURCES = {"nodes": "NodeMetrics", "pods": "PodMetrics"}
_PATH = re.compile(rf"/apis/{GROUP}(?:/namespaces/([^/]+))?/(nodes|pods)(?:/([^/?]+))?(?:\?.*)?")


class MetricsServer:
    """`read` gives NodeMetrics and PodMetrics. `kubectl` runs that command, with `body` as its input."""

    def __init__(self, kubectl, authority, read, address="127.0.0.1"):
        self._kubectl, self.read, self._address = kubectl, read, address
        self._server = ThreadingHTTPServer((address, 0), self._handler())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*authority.issue("metrics-server"))
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    @classmethod
    def of(cls, cluster, read):
        def kubectl(*arguments, body=None, check=True):
            return cluster.run("kubectl", *arguments, input=json.dumps(body), check=check)

        return cls(kubectl, cluster.authority, read)

    def _objects(self):
        port, metadata = self._server.server_address[1], {"name": "metrics", "namespace": "kube-system"}
        api = {
            "group": "metrics.k8s.io",
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        }
        api |= {"service": metadata | {"port": port}, "insecureSkipTLSVerify": True}
        items = [
            {
                "apiVersion": "apiregistration.k8s.io/v1",
                "kind": "APIService",
                "metadata": {"name": "v1beta1.metrics.k8s.io"},
                "spec": api,
            },
            {
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": metadata,
                "spec": {"ports": [{"port": port}]},
            },
        ]
        if self._address == "127.0.0.1":
            items[1]["spec"] |= {"type": "ExternalName", "externalName": "localhost"}
        else:
            subsets = [{"addresses": [{"ip": self._address}], "ports": [{"port": port}]}]
            items.append({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": subsets})
        return {"apiVersion": "v1", "kind": "List", "items": items}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self._kubectl("create", "-n", "kube-system", "-f", "-", body=self._objects())
        probe = "get", "--raw", f"/apis/{GROUP}/nodes"
        wait_for(lambda: not self._kubectl(*probe, check=False).returncode, "the metrics API", timeout=90)
        return self

    def __exit__(self, *error):
        # A controller may delete the Endpoints as soon as the Service has gone.
        self._kubectl("delete", "--ignore-not-found", "-n", "kube-system", "-f", "-", body=self._objects())
        self._server.shutdown()
        self._server.server_close()

    def reply(self, path):
        tree = self._answer(path)
        return 200 if tree else 404, json.dumps(tree or {"kind": "Status"}, separators=(",", ":")).encode()

    def _answer(self, path):
        if path.partition("?")[0] == f"/apis/{GROUP}":
            resources = [
                {
                    "name": name,
                    "singularName": "",
                    "namespaced": name == "pods",
                    "kind": kind,
                    "verbs": ["get", "list"],
                }
                for name, kind in _RESOURCES.items()
            ]
            return {
                "kind": "APIResourceList",
                "apiVersion": "v1",
                "groupVersion": GROUP,
                "resources": resources,
            }
        if not (match := _PATH.fullmatch(path)):
            return None
        namespace, kind, name = match[1], _RESOURCES[match[2]], match[3]
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        items = [
            {key: value for key, value in each.items() if key != "kind"} | {"timestamp": now}
            for each in self.read()
            if each["kind"] == kind
            if namespace in (None, each["metadata"].get("namespace"))
            and name in (None, each["metadata"]["name"])
        ]
        if name:
            return {"kind": kind, "apiVersion": GROUP} | items[0] if items else None
        return {"kind": f"{kind}List", "apiVersion": GROUP, "metadata": {}, "items": items}

    def _handler(self):
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, data = server.reply(self.path)
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *arguments):
                pass

        return Handler
