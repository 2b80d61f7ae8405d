"""Builds the image, boots an emulated worker, installs the chart and runs the tests on it."""

import ctypes
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from tests.emulator import build, machine
from tests.harness.binaries import binary
from tests.harness.cluster import NODES, Cluster
from tests.harness.processes import ENVIRONMENT, ROOT, Process

_TOOLS = "qemu-system-x86_64", "debootstrap", "buildah", "ip", "mke2fs"
_CLONE_NEWNET = 0x40000000
# files/ has the worker's side of these.
_API, _GATEWAY, _WORKER, _PODS = "10.96.0.1", "10.250.0.1", "10.250.0.2", "10.251.0.0/24"
_KUBELET_TOKEN = "worker"
_KUBELET_CONF = {
    "current-context": "worker",
    "clusters": [
        {"name": "test", "cluster": {"server": f"https://{_API}", "insecure-skip-tls-verify": True}}
    ],
    "users": [{"name": "worker", "user": {"token": _KUBELET_TOKEN}}],
    "contexts": [{"name": "worker", "context": {"cluster": "test", "user": "worker"}}],
}


class ClusterWithWorker(Cluster):
    """The API server has the address of its own Service, and calls others by endpoint: no kube-proxy."""

    host, port = _API, 443
    users = (f"{_KUBELET_TOKEN},system:node:worker,worker,system:nodes",)
    flags = (
        f"--advertise-address={_GATEWAY}",
        f"--service-cluster-ip-range={_API}/24",
        "--enable-aggregator-routing",
        "--kubelet-preferred-address-types=InternalIP",
    )


def _leave_the_network():
    """From here on, this process and its children reach only each other."""
    if ctypes.CDLL(None).unshare(_CLONE_NEWNET):
        raise click.ClickException("cannot make a network namespace")
    setup = f"""
        link set lo up
        address add {_API}/32 dev lo
        tuntap add {machine.TAP} mode tap
        address add {_GATEWAY}/24 dev {machine.TAP}
        link set {machine.TAP} up
        route add {_PODS} via {_WORKER}
    """
    subprocess.run(["ip", "-batch", "-"], input=setup, text=True, check=True)


def _start_cluster(folder, disk, stack):
    worker = stack.enter_context(machine.boot(folder, disk))
    cluster = stack.enter_context(ClusterWithWorker(folder))
    stack.enter_context(cluster.controllers())
    flags = f"--kubeconfig={cluster.kubeconfig}", "--leader-elect=false", "--secure-port=0"
    stack.enter_context(Process([binary("kube-scheduler"), *flags]))
    worker.wait_until(lambda: cluster.get(NODES)["items"], timeout=600)
    return cluster


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--shell", is_flag=True, help="Open a shell on the cluster, and run no tests.")
@click.argument("pytest_arguments", nargs=-1)
def main(shell, pytest_arguments):
    """Runs the `installed` and `kubelet` tests against a real kubelet. Other arguments go to pytest."""
    if os.geteuid() or not all(map(shutil.which, _TOOLS)):
        raise click.ClickException(f"this needs root, and these programs: {', '.join(_TOOLS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="emulator-")))
        click.echo("Building the images and the worker's disk")
        disk = build.disk(folder, json.dumps(_KUBELET_CONF))
        _leave_the_network()
        click.echo("Booting the worker")
        cluster = _start_cluster(folder, disk, stack)
        click.echo("Installing the chart")
        node_cli = shlex.join([sys.executable, "-m", machine.__name__, str(folder)])
        path = f"{Path(binary('helm')).parent}:{Path(sys.executable).parent}:{ENVIRONMENT['PATH']}"
        environment = ENVIRONMENT | {"KUBECONFIG": cluster.kubeconfig, "NODE_CLI": node_cli, "PATH": path}
        install = (
            "helm install fit-extender config/chart --namespace fit-extender --create-namespace "
            f"--set image.tag={build.IMAGE_TAG} --wait --timeout 15m"
        )
        subprocess.run(install.split(), cwd=ROOT, env=environment, stdout=subprocess.DEVNULL, check=True)
        options = f"--installed-kubeconfig={cluster.kubeconfig}", f"--node-cli={node_cli}"
        tests = [sys.executable, "-m", "pytest", "-m", "installed", *options, *pytest_arguments]
        status = subprocess.call(["bash"] if shell else tests, cwd=ROOT, env=environment)
    sys.exit(status)


if __name__ == "__main__":
    main()
