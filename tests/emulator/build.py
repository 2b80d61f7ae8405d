"""Builds the worker's disk: Debian, containerd, the kubelet, and the images that its pods need."""

import shutil
import subprocess
import zlib
from pathlib import Path

from tests.harness.binaries import CACHE, binary
from tests.harness.processes import ROOT

FOLDER = CACHE / "emulator"
IMAGE_TAG = "emulator"
PAUSE = "registry.k8s.io/pause:3.10"
_TRUSTED = "/etc/ssl/certs/ca-certificates.crt"
_PYTHON = "python3", "python3-venv"
_MACHINE = "linux-image-cloud-amd64", "systemd-sysv", "udev", "dbus", "qemu-guest-agent"
_RUNTIME = "containerd", "containernetworking-plugins", "iptables", "python3-grpcio"

# Unpacking takes seconds here, and minutes in the guest.
_UNPACK = """
mount -t proc proc /proc
mount -t tmpfs run /run
printf 'version = 2\\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]' >/run/containerd.toml
containerd --config /run/containerd.toml --log-level error &
until ctr version >/dev/null 2>&1; do sleep 0.1; done
for archive in /tmp/*.tar; do ctr --namespace k8s.io images import "$archive"; rm "$archive"; done
kill $! && wait
"""


def _run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 0, f"{command[0]} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}"
    return result.stdout.strip()


def debian(name, *packages):
    """A root file system. It is built once for each list of packages, and kept."""
    name += f"-{zlib.crc32(str(packages).encode()):08x}"
    root, partial = FOLDER / name, FOLDER / f"{name}.partial"
    if not root.exists():
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        _run("debootstrap", "--variant=minbase", f"--include={','.join(packages)}", "bookworm", partial)
        for unneeded in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
            shutil.rmtree(partial / unneeded)
        partial.rename(root)
    return root


def machine():
    return debian("machine", *_MACHINE, *_RUNTIME)


class Images:
    """All are built on a Debian of our own, so that no registry is needed."""

    def __init__(self, folder):
        self._buildah = (
            "buildah",
            f"--root={folder}/images",
            f"--runroot={folder}/run",
            "--storage-driver=vfs",
        )
        base = self._run("from", "scratch")
        self._run("add", base, debian("python", *_PYTHON), "/")
        # pip trusts what this machine trusts.
        self._run("add", base, _TRUSTED, _TRUSTED)
        self._run("config", f"--env=PIP_CERT={_TRUSTED}", "--env=PATH=/usr/local/bin:/usr/bin", base)
        self._run("commit", "--rm", base, "localhost/python")

    def _run(self, *arguments):
        return _run(*self._buildah, *arguments)

    def extender(self, source=ROOT, tag=IMAGE_TAG):
        name = f"docker.io/library/fit-extender:{tag}"
        self._run(
            "build", "--isolation=chroot", "--build-arg=BASE_IMAGE=localhost/python", "-t", name, source
        )
        return name

    def scheduler(self):
        name = "registry.k8s.io/kube-scheduler:" + _run(binary("kubelet"), "--version").split()[-1]
        container = self._run("from", "localhost/python")
        self._run("add", container, Path(binary("kube-scheduler")).resolve(), "/usr/local/bin/kube-scheduler")
        self._run("commit", "--rm", container, name)
        return name

    def sandbox(self):
        container = self._run("from", "localhost/python")
        self._run("config", '--entrypoint=["sleep", "infinity"]', "--cmd=", container)
        self._run("commit", "--rm", container, PAUSE)
        return PAUSE

    def save(self, name, path):
        self._run("push", name, f"docker-archive:{path}:{name}")


def disk(folder, kubeconfig):
    """Returns the path of a disk image whose kubelet joins the cluster of this kubeconfig."""
    root, images = folder / "root", Images(folder)
    _run("cp", "--archive", machine(), root)
    shutil.copytree(Path(__file__).with_name("files"), root, dirs_exist_ok=True)
    shutil.copy(binary("kubelet"), root / "usr/local/bin")
    (root / "etc/kubernetes/kubelet.conf").write_text(kubeconfig)
    _run("chroot", root, "systemctl", "enable", "systemd-networkd", "kubelet", "device-plugin")
    for number, name in enumerate((images.extender(), images.scheduler(), images.sandbox())):
        images.save(name, root / f"tmp/{number}.tar")
    _run("unshare", "--mount", "--pid", "--net", "--fork", "chroot", root, "sh", "-ec", _UNPACK)
    _run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", "8G")
    for used in (root, folder / "images"):
        shutil.rmtree(used)
    return folder / "disk"
