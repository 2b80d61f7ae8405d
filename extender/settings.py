"""Everything that an operator can set. Each field is the option of the same name."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from extender.errors import InputError
from extender.kube.objects import Selector
from extender.kube.selectors import parse_selector
from extender.text import quoted

DEFAULT_SCHEDULER = "default-scheduler"
CHART_SCHEDULER = "fit-scheduler"


@dataclass(frozen=True, kw_only=True)
class Settings:
    # The source: one of these, or else the kubeconfig that kubectl would use.
    kubeconfig: str | None = None
    context: str | None = None
    snapshot: str | None = None
    demo: bool = False
    # Three rounds of a watch, so that one may go silent unnoticed by users.
    stale_after: int = 30

    scheduler_name: str = DEFAULT_SCHEDULER
    # The webhook gives our scheduler the pods of all namespaces, so that no node needs a taint.
    routes_all_namespaces: bool = False
    # As kube-scheduler does by default.
    strategy: Literal["spread", "pack"] = "spread"
    # Without a pool, shares may go on every node that has GPUs.
    gpu_pool: str | None = None
    # Not an option. A command that only reports counts cards as an extender with helper pods would.
    only_reports: bool = False
    # These two are KAI's defaults.
    scaling_namespace: str = "kai-scale-adjust"
    memory_fraction: str = "0.1"

    publish_allocatable: bool = False
    # The part of a node's shared cores that may be in use. Past it, waits for a core grow steeply.
    target_cpu_usage: float = 0.8
    # The scheduler's Lease. Without one, this is the only replica, and so the leader.
    lease: str | None = None
    # Where helper pods are created, and their image. Without these there are none.
    helper_namespace: str | None = None
    helper_image: str | None = None
    # The scheduler retries each of them with every change in the cluster.
    max_placeholders: int = 100
    # What a share's pod must name for its cards to be passed in. Empty where that is the default runtime.
    runtime_class: str = ""
    # The webhook cannot look whether that class exists. `serve` does, and the answer reaches it in this file.
    runtime_class_file: str | None = None
    # Other schedulers, separated by commas, whose shares the webhook moves to ours.
    take_over_shares: str = ""
    # Who `serve` is to the API server, when it has kube-scheduler's credentials.
    publisher: str = "system:kube-scheduler"

    # Loopback, since bind acts with our credentials.
    listen: str = "127.0.0.1:8888"
    tls_cert: str | None = None
    tls_key: str | None = None
    client_ca: str | None = None

    log_level: str = "info"
    log_format: Literal["text", "json"] = "text"

    def __post_init__(self) -> None:
        if sum(map(bool, (self.kubeconfig, self.snapshot, self.demo))) > 1:
            raise InputError("give only one of --kubeconfig, --snapshot and --demo")
        if not 0 <= self.target_cpu_usage <= 1:
            raise InputError(f"--target-cpu-usage is {self.target_cpu_usage:g}; expected 0 to 1, like 0.8")
        if self.context and not self.live:
            raise InputError("--context names a cluster, so it cannot stand beside --snapshot or --demo")
        if (self.publish_allocatable or self.lease or self.helper_namespace) and not self.live:
            raise InputError(
                "--publish-allocatable, --lease and --helper-namespace need a cluster, not a snapshot"
            )
        if bool(self.helper_namespace) != bool(self.helper_image):
            raise InputError("give both --helper-namespace and --helper-image, or neither")
        if self.lease and not re.fullmatch(r"[-a-z0-9]+/[-.a-z0-9]+", self.lease):
            expected = "NAMESPACE/NAME, like kube-system/kube-scheduler"
            raise InputError(f"--lease is {quoted(self.lease)}; expected {expected}")
        _ = self.gpu_pool_selector  # A malformed one must stop the start.

    @property
    def live(self) -> bool:
        """Whether the source is a cluster."""
        return not (self.snapshot or self.demo)

    @property
    def sees_every_pod(self) -> bool:
        """Whether every pod that pins cores passes through us."""
        return self.scheduler_name == DEFAULT_SCHEDULER or self.routes_all_namespaces

    @property
    def places_shares(self) -> bool:
        """Otherwise they are only validated, and land wherever their CPU fits."""
        return bool(self.helper_namespace or self.gpu_pool or self.only_reports)

    @cached_property
    def gpu_pool_selector(self) -> Selector | None:
        try:
            return parse_selector(self.gpu_pool) if self.gpu_pool else None
        except InputError as error:
            raise InputError(f"--gpu-pool: {error}") from None
