"""Installs etcd, Kubernetes and helm from conda-forge, once, into the user's cache."""

import asyncio
import fcntl
import os
import sys
from functools import cache
from pathlib import Path

VERSION = os.environ.get("TEST_KUBERNETES_VERSION", "1.34")
PACKAGES = (f"kubernetes-server={VERSION}", f"kubernetes-client={VERSION}", "etcd", "kubernetes-helm")
MINOR = int(VERSION.split(".")[1])
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "fit-extender")
SUPPORTED = sys.platform == "linux" and os.uname().machine == "x86_64"


@cache
def _folder():
    prefix = CACHE / f"kubernetes-{VERSION}"
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            asyncio.run(_install(prefix))
            (prefix / "installed").touch()
    return prefix / "bin"


async def _install(prefix):
    import rattler

    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def binary(name):
    return str(_folder() / name)
