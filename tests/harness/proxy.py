"""A loopback proxy in front of the real API server, for the faults that it will not produce on demand."""

import http.client
import json
import math
import re
import socket
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BINDING = "POST .*/binding"
REQUEUE = "PATCH .*/status"
POD_LIST = r"GET /api/v1/pods\?.*limit="
POD_WATCH = r"GET /api/v1/pods\?.*watch="


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.action_for(f"{self.command} {self.path}")(self)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *arguments):
        pass

    def upstream(self):
        connection = http.client.HTTPSConnection(self.server.address, context=self.server.tls)
        connection.request(self.command, self.path, self.body, dict(self.headers))
        return connection.getresponse()

    def reply(self, status, data=None):
        data = data or json.dumps({"kind": "Status", "code": status, "message": "injected"}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def hang_up(self):
        self.close_connection = True

    def stream(self, lines):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.server.streams.append(self.connection)
        for line in lines:
            self.server.events_flow.wait()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        self.wfile.write(b"0\r\n\r\n")

    def forward(self, edit=lambda data: data):
        with self.upstream() as reply:
            if "watch=" in self.path and reply.status == 200:
                self.stream(map(edit, reply))
            else:
                self.reply(reply.status, edit(reply.read()))


class Proxy(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, cluster, authority=None):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.address = cluster.url.removeprefix("https://")
        self.tls = ssl.create_default_context(cafile=cluster.authority.cert)
        self.url = f"http://127.0.0.1:{self.server_port}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*authority.issue("proxy"))
            self.socket, self.url = context.wrap_socket(self.socket, True), self.url.replace("http", "https")
        self.kubeconfig = cluster.write_kubeconfig(self.url)
        self.rules, self.requests, self.streams, self._gates = [], [], [], []
        self._lock = threading.Lock()
        self.events_flow = self.gate()
        self.events_flow.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def on(self, pattern, action, times=math.inf):
        """The first rule that matches a request's method and path deals with it."""
        self.rules.append([pattern, action, times])

    def gate(self):
        self._gates.append(threading.Event())
        return self._gates[-1]

    def hold(self, pattern, times=math.inf):
        """Matching requests wait until the returned event is set."""
        gate = self.gate()
        self.on(pattern, lambda exchange: (gate.wait(), exchange.forward()), times)
        return gate

    def action_for(self, request):
        with self._lock:
            self.requests.append((time.monotonic(), request))
            for rule in self.rules:
                if rule[2] and re.match(rule[0], request):
                    rule[2] -= 1
                    return rule[1]
        return Exchange.forward

    def seen(self, pattern):
        """When each matching request came."""
        return [moment for moment, request in list(self.requests) if re.match(pattern, request)]

    def cut_watches(self):
        while self.streams:
            with suppress(OSError):
                self.streams.pop().shutdown(socket.SHUT_RDWR)

    def expire_pod_watch(self):
        status = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}
        line = json.dumps({"type": "ERROR", "object": status}).encode() + b"\n"
        self.rules.insert(0, [POD_WATCH, lambda exchange: exchange.stream([line]), 1])
        self.cut_watches()

    def handle_error(self, request, client_address):
        """Connections that break are the purpose."""

    def __exit__(self, *error):
        self.rules.clear()
        self.shutdown()
        self.cut_watches()
        for gate in self._gates:
            gate.set()
        self.socket.close()
