"""A bare HTTP client. The 0.1 to 1 ms that a usual one adds to every call would hide the differences."""

import json
import socket
import time


class Client:
    def __init__(self, port, tls=None):
        connection = socket.create_connection(("127.0.0.1", port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = tls.wrap_socket(connection, server_hostname="127.0.0.1") if tls else connection
        self._reader = self._socket.makefile("rb", 2**18)

    def call(self, path, body=None):
        """The seconds from the first byte sent to the last one received, and the answer."""
        head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: Go-http-client/1.1\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body or b'')}\r\nAccept-Encoding: gzip\r\n\r\n"
        request, reader, length = head.encode() + (body or b""), self._reader, None
        started = time.perf_counter()
        self._socket.sendall(request)
        status = reader.readline()
        while (line := reader.readline().lower()).strip():
            if line.startswith(b"content-length:"):
                length = int(line[15:])
        chunks = [] if length is None else [reader.read(length)]
        while length is None:
            chunks.append(reader.read(int(reader.readline(), 16)))
            reader.readline()
            length = None if chunks[-1] else 0
        seconds = time.perf_counter() - started
        assert b" 200 " in status, (status, chunks[0][:300])
        return seconds, b"".join(chunks)

    def filter_and_prioritize(self, pod, names, query=""):
        """As kube-scheduler does it: prioritize gets the names that filter returned."""
        filtering, answer = self.call("/filter" + query, arguments(pod, names))
        fitting = json.loads(answer)["NodeNames"]
        scoring, answer = self.call("/prioritize" + query, arguments(pod, fitting))
        assert fitting
        assert len(json.loads(answer)) in ((0, len(fitting)) if query else (len(fitting),))
        return filtering, scoring


def compact(tree):
    return json.dumps(tree, separators=(",", ":")).encode()


def arguments(pod, names):
    return compact({"Pod": pod, "Nodes": None, "NodeNames": names})
