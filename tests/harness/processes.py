"""Starting processes, and waiting on conditions."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import requests

ROOT = Path(__file__).parents[2]
EXTENDER = str(Path(sys.executable).with_name("extender"))
# No test may find the developer's own cluster or settings, or go through a proxy.
ENVIRONMENT = {
    key: value
    for key, value in os.environ.items()
    if not key.startswith(("EXTENDER_", "KUBERNETES_")) and not key.lower().endswith("_proxy")
} | {"KUBECONFIG": "/nonexistent"}

_WITH_HOSTNAME = (
    *("unshare", "--user", "--map-root-user", "--uts", sys.executable, "-c"),
    "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execv(sys.argv[2], sys.argv[2:])",
)


def can_set_hostnames():
    return subprocess.run([*_WITH_HOSTNAME, "probe", "/bin/true"], capture_output=True).returncode == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def session(verify=True, token=None):
    client = requests.Session()
    client.trust_env, client.verify = False, verify
    client.headers["Accept-Encoding"] = "identity"
    if token:
        client.headers["Authorization"] = f"Bearer {token}"
    return client


def wait_for(condition, what=None, timeout=40, interval=0.05):
    """Returns the condition's first true value. A connection that fails counts as false."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(requests.ConnectionError):
            if value := condition():
                return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or 'a condition'}")
        time.sleep(interval)


def run_extender(*arguments, env=None, **options):
    command = [EXTENDER, *map(str, arguments)]
    options = {"text": True, "timeout": 60, "cwd": ROOT} | options
    return subprocess.run(command, capture_output=True, env=ENVIRONMENT | (env or {}), **options)


class Process:
    def __init__(self, command, env=None, hostname=None, **options):
        self._prefix = [*_WITH_HOSTNAME, hostname] if hostname else []
        self.command, self._options = list(map(str, command)), options | {"env": ENVIRONMENT | (env or {})}
        self._log = tempfile.NamedTemporaryFile("ab", suffix=".log")  # noqa: SIM115
        self.start()

    def start(self):
        self.popen = subprocess.Popen(
            self._prefix + self.command,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
            **self._options,
        )

    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def wait_until(self, condition, timeout=60):
        def reached():
            assert self.popen.poll() is None, f"{self.command[0]} exited:\n{self.log()[-3000:]}"
            return condition()

        try:
            return wait_for(reached, self.command[0], timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log()[-3000:]}") from None

    def kill(self):
        """Ends it and its children at once."""
        if self.popen.returncode is None:
            family = [psutil.Process(self.popen.pid), *self.children()]
            os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()
            wait_for(lambda: not any(map(_holds_files, family)), "the children to end", interval=0.005)

    def children(self):
        return psutil.Process(self.popen.pid).children()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()


def _holds_files(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.NoSuchProcess:
        return False


class Extender(Process):
    """`extender serve` or `extender webhook` on a free port."""

    def __init__(
        self,
        *arguments,
        command="serve",
        program=(EXTENDER,),
        host="127.0.0.1",
        ca=None,
        port=None,
        ready=True,
        **options,
    ):
        self.port = port or free_port()
        self.url = f"{'http' if ca is None else 'https'}://127.0.0.1:{self.port}"
        self.ca = ca  # False: HTTPS, unverified like the kubelet's probes
        super().__init__([*program, command, *arguments, "--listen", f"{host}:{self.port}"], **options)
        try:
            self.wait_until(
                self.is_ready if ready else lambda: self.get("/healthz").ok,
                timeout=300 if ready == "slow" else 60,
            )
        except BaseException:
            self.kill()
            raise

    def get(self, path, **options):
        with session(self.ca) as client:
            return client.get(self.url + path, timeout=30, **options)

    def post(self, path, body=None, **options):
        with session(self.ca) as client:
            return client.post(self.url + path, json=body, timeout=30, **options)

    def is_ready(self):
        return self.get("/readyz").ok

    def accounts(self):
        return {node["name"]: node for node in self.get("/nodes").json().get("nodes", [])}

    def metric(self, sample):
        lines = self.get("/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(sample + " "))

    def bind(self, pod, node):
        metadata = pod["metadata"]
        body = {
            "PodName": metadata["name"],
            "PodNamespace": metadata["namespace"],
            "PodUID": metadata["uid"],
            "Node": node,
        }
        return self.post("/bind", body).json()["Error"]
