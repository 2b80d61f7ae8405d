"""Merges kubeconfig files as kubectl does. The kubernetes client's own merge can pick another cluster."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from extender.errors import InputError
from extender.kube.decoding import dig
from extender.text import quoted

_FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Kubeconfig:
    """One context."""

    files: str
    namespace: str
    cluster: dict[str, Any]
    user: dict[str, Any]

    def as_tree(self) -> dict[str, Any]:
        return {
            "current-context": "only",
            "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
            "clusters": [{"name": "only", "cluster": self.cluster}],
            "users": [{"name": "only", "user": self.user}],
        }


def read_kubeconfig(given: str | None, context: str | None) -> Kubeconfig | None:
    """None if there is no file. For each setting and each name, the first file that has it wins."""
    files = given or os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [Path(each).expanduser() for each in files.split(os.pathsep) if each]
    trees = {path: _load(path) for path in paths if path.exists()}
    if not trees:
        if given or context:
            raise InputError(f"{files}: no such kubeconfig file")
        return None

    def entry(kind: str, name: Any) -> dict[str, Any]:
        for path, tree in trees.items():
            for each in tree.get(f"{kind}s") or ():
                if isinstance(each, dict) and each.get("name") == name:
                    return _with_absolute_paths(dig(each, kind), path.absolute().parent)
        raise InputError(f"{files}: there is no {kind} {quoted(name)}")

    name = context or next(filter(None, (tree.get("current-context") for tree in trees.values())), None)
    if not name:
        raise InputError(f"{files}: there is no current context; give --context")
    chosen = entry("context", name)
    cluster = entry("cluster", chosen.get("cluster"))
    if not (server := str(cluster.get("server", ""))):
        raise InputError(f"{files}: the cluster {quoted(chosen.get('cluster'))} has no server")
    cluster["server"] = server if "://" in server else f"https://{server}"
    user = entry("user", chosen["user"]) if chosen.get("user") else {}
    return Kubeconfig(files, str(chosen.get("namespace") or "default"), cluster, user)


def _load(path: Path) -> dict[str, Any]:
    try:
        tree = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError, ValueError, RecursionError) as error:
        # A parser's own message quotes the file, credentials included.
        raise InputError(f"{path}: not a usable kubeconfig ({type(error).__name__})") from None
    lists = (tree.get(key) for key in ("contexts", "clusters", "users")) if isinstance(tree, dict) else [0]
    if not all(isinstance(each, list | None) for each in lists):
        raise InputError(f"{path}: not a usable kubeconfig (expected contexts, clusters and users)")
    return dict(tree)


def _with_absolute_paths(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A path is relative to the file that has it. A command without a slash is looked up in PATH."""
    entry = {key: value for key, value in entry.items() if value not in (None, "")}
    entry |= {key: str(folder / str(entry[key])) for key in _FILE_KEYS if key in entry}
    if os.sep in (command := str(dig(entry, "exec").get("command"))):
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry
