"""A cluster or a snapshot, as a command reads it: once, and for no more than it needs."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import click
from rich.console import Console

from extender import logs
from extender.cli.installed import installed_settings
from extender.cli.options import given_settings
from extender.cli.source import connect
from extender.errors import RejectedError
from extender.fit.pod_info import PodInfo
from extender.kube.api import Api
from extender.kube.decoding import dig
from extender.kube.kinds import POD, Kind
from extender.kube.selectors import matches, parse_selector
from extender.settings import DEFAULT_SCHEDULER, Settings
from extender.sources.reflector import Reflector
from extender.sources.resources import LEDGER_RESOURCES, PODS, Resource
from extender.sources.snapshot import load_snapshot
from extender.sources.usage import sample_usage
from extender.state.cluster import ClusterState
from extender.state.usage import Usage
from extender.text import quoted

log = logging.getLogger(__name__)

Tree = dict[str, Any]
_PROGRESS_SECONDS = 5


class Reading:
    def __init__(
        self, settings: Settings, keep: Callable[[Tree], bool] = lambda pod: False, pods: Resource = PODS
    ) -> None:
        """Of a snapshot's pods, only those that `keep` picks can be looked up whole."""
        logs.configure("warning", "text")
        self.api: Api | None = connect(settings)
        root, given = click.get_current_context().find_root().command, given_settings()
        installed = installed_settings(self.api, getattr(root, "commands", {})) if self.api else {}
        self.knows_scheduler = bool(installed) or "scheduler_name" in given
        # With no webhook to read it from, it is taken to be as in the chart.
        found: dict[str, Any] = {"take_over_shares": DEFAULT_SCHEDULER} | installed
        self.settings = replace(
            settings, only_reports=True, **{key: found[key] for key in found.keys() - given}
        )
        self.namespace = self.api.default_namespace if self.api else "default"
        self.state = ClusterState(self.settings)
        self._kept: list[Tree] = []
        self._pods, self.is_installed = pods, bool(installed)
        if not self.api:
            with progress_shown() as progress:
                self._kept = load_snapshot(self.state, self.settings, keep, progress, pods)

    def load(self, more: Sequence[Resource] = (), only_node: str | None = None) -> ClusterState:
        """`more` is done without where it may not be listed."""
        if self.api:
            with progress_shown() as progress:
                for resource in (*LEDGER_RESOURCES, *more):
                    resource = self._pods if resource is PODS else resource
                    if only_node and resource is self._pods:
                        selector = f"{resource.query['fieldSelector']},spec.nodeName={only_node}"
                        resource = replace(resource, query={"fieldSelector": selector})
                    with self._unless_forbidden(resource in more or resource.optional):
                        Reflector(resource, self.state, self.api, self.settings).relist(progress)
        ledger, pool = self.state.ledger, self.settings.gpu_pool
        if pool and ledger.node_names() and not self.node_names(pool):
            log.warning("--gpu-pool %s matches no node", quoted(pool))
        return self.state

    def sample_usage(self, pods: Sequence[PodInfo]) -> Usage:
        """Of every node, and of these pods. A snapshot has only its one sample."""
        if self.api:
            self.state.usage = sample_usage(self.api.metrics, lambda usage: pods)
        return self.state.usage

    def node_names(self, selector: str | None) -> list[str]:
        names = self.state.ledger.node_names()
        if not selector:
            return names
        parsed, nodes = parse_selector(selector), filter(None, map(self.state.ledger.node_object, names))
        return [node.metadata.name for node in nodes if matches(parsed, node.metadata.labels)]

    def get(self, kind: Kind, namespace: str, name: str) -> Tree | None:
        if self.api:
            return self.api.get_any(kind, namespace, name) if name else None
        return next(
            (each for each in self.find(kind, namespace) if dig(each, "metadata").get("name") == name), None
        )

    def get_if_allowed(self, kind: Kind, name: str) -> Tree:
        with self._unless_forbidden(True):
            return self.get(kind, "", name) or {}
        return {}

    def find(self, kind: Kind, namespace: str = "") -> Sequence[Tree]:
        """Of a cluster's pods, only those that have no node."""
        if not self.api:
            trees = (each for each in self._kept if each["kind"] == kind.name)
            return [
                each for each in trees if namespace in ("", dig(each, "metadata").get("namespace", "default"))
            ]
        with self._unless_forbidden(kind is not POD):
            return self.api.list_any(
                kind, namespace, **({"fieldSelector": "spec.nodeName="} if kind is POD else {})
            )
        return []

    @contextmanager
    def _unless_forbidden(self, dispensable: bool) -> Iterator[None]:
        try:
            yield
        except RejectedError as error:
            if not dispensable:
                raise
            log.warning("%s; going on without", error)


@contextmanager
def progress_shown() -> Iterator[Callable[[str, int], None]]:
    """A spinner on a terminal. Elsewhere, a line now and then."""
    console, due = Console(stderr=True), time.monotonic() + _PROGRESS_SECONDS

    def show(what: str, count: int) -> None:
        nonlocal due
        status.update(text := f"Reading {what}: {count:,}")
        if not console.is_terminal and time.monotonic() >= due:
            click.echo(text, err=True)
            due = time.monotonic() + _PROGRESS_SECONDS

    with console.status("Reading the cluster") as status:
        yield show
