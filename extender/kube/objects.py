"""The fields that we read of Kubernetes objects. Decoding skips all others."""

from msgspec import Struct, field

from extender.kube.keys import REQUIRED, SELECTED_NODE

# The API server sends strings; people also write numbers.
Quantity = str | int | float


class Fields(Struct, frozen=True, gc=False, rename="camel"):
    """Some fields of a Kubernetes type."""


class Metadata(Fields, frozen=True):
    name: str = ""
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    deletion_timestamp: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}

    @property
    def key(self) -> str:
        """The UID. Hand-written objects have none."""
        return self.uid or f"{self.namespace}/{self.name}"


class Object(Fields, frozen=True):
    kind: str = ""
    metadata: Metadata = field(default_factory=Metadata)


class Resources(Fields, frozen=True):
    cpu: Quantity | None = None
    memory: Quantity | None = None
    gpu: Quantity | None = field(default=None, name="nvidia.com/gpu")


class Requirements(Fields, frozen=True):
    requests: Resources = Resources()
    limits: Resources = Resources()


class Container(Fields, frozen=True):
    name: str = ""
    restart_policy: str = ""
    resources: Requirements = Requirements()


class _Waiting(Fields, frozen=True):
    reason: str = ""
    message: str = ""


class _ContainerState(Fields, frozen=True):
    waiting: _Waiting | None = None


class _DeviceHealth(Fields, frozen=True):
    health: str = ""


class _ResourceStatus(Fields, frozen=True):
    resources: tuple[_DeviceHealth, ...] = ()


class ContainerStatus(Fields, frozen=True):
    name: str = ""
    state: _ContainerState = _ContainerState()
    allocated_resources_status: tuple[_ResourceStatus, ...] = ()
    resources: Requirements = Requirements()
    allocated_resources: Resources = Resources()


class Condition(Fields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Requirement(Fields, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class Selector(Fields, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class _Term(Fields, frozen=True):
    label_selector: Selector | None = None


class _Preferences(Fields, frozen=True):
    terms: tuple[Fields, ...] = field(default=(), name="preferredDuringSchedulingIgnoredDuringExecution")


class _PodAffinity(_Preferences, frozen=True):
    required: tuple[_Term, ...] = field(default=(), name=REQUIRED)


class NodeTerm(Fields, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class _NodeTerms(Fields, frozen=True):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class _WeightedTerm(Fields, frozen=True):
    weight: int = 0
    preference: NodeTerm = NodeTerm()


class NodeAffinity(Fields, frozen=True):
    required: _NodeTerms | None = field(default=None, name=REQUIRED)
    terms: tuple[_WeightedTerm, ...] = field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(Fields, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: _PodAffinity = _PodAffinity()
    pod_anti_affinity: _PodAffinity = _PodAffinity()


class SpreadConstraint(Fields, frozen=True):
    when_unsatisfiable: str = ""


class _ClaimSource(Fields, frozen=True):
    claim_name: str = ""


class Volume(Fields, frozen=True):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: Fields | None = None


class Toleration(Fields, frozen=True, omit_defaults=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""


class PodSpec(Fields, frozen=True):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Requirements = Requirements()
    overhead: Resources = Resources()
    preemption_policy: str = ""
    node_selector: dict[str, str] | None = None
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()


class PodStatus(Fields, frozen=True):
    phase: str = ""
    message: str = ""
    nominated_node_name: str = ""
    start_time: str = ""
    resources: Requirements | None = None
    allocated_resources: Resources = Resources()
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def claims(self) -> tuple[str, ...]:
        """The names of its PersistentVolumeClaims."""
        return tuple(
            each.persistent_volume_claim.claim_name
            if each.persistent_volume_claim
            else f"{self.metadata.name}-{each.name}"
            for each in self.spec.volumes
            if each.persistent_volume_claim or each.ephemeral
        )

    @property
    def has_preferences(self) -> bool:
        """Whether it states where it would rather run."""
        affinity = self.spec.affinity
        soft_spread = (
            each.when_unsatisfiable == "ScheduleAnyway" for each in self.spec.topology_spread_constraints
        )
        terms = affinity.node_affinity.terms, affinity.pod_affinity.terms, affinity.pod_anti_affinity.terms
        return any(terms) or any(soft_spread)

    def condition(self, kind: str) -> Condition:
        for condition in self.status.conditions:
            if condition.type == kind:
                return condition
        return Condition()


class _Owner(Fields, frozen=True):
    kind: str = ""
    name: str = ""


class _OwnedMetadata(Metadata, frozen=True):
    owner_references: tuple[_Owner, ...] = ()


class OwnedPod(Pod, frozen=True):
    """The watch does without owners, which take time to read."""

    metadata: _OwnedMetadata = field(default_factory=_OwnedMetadata)

    @property
    def is_of_daemon_set(self) -> bool:
        return any(each.kind == "DaemonSet" for each in self.metadata.owner_references)


class PodList(Fields, frozen=True):
    items: tuple[Pod, ...] = ()


class ConfigMap(Object, frozen=True):
    data: dict[str, str] = {}


class Taint(Fields, frozen=True, omit_defaults=True):
    """All of its fields, since taints are written back as a whole list."""

    key: str = ""
    effect: str = ""
    value: str = ""
    time_added: str = ""


class NodeSpec(Fields, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeStatus(Fields, frozen=True):
    allocatable: dict[str, Quantity] = {}
    capacity: dict[str, Quantity] = {}


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = field(default_factory=NodeStatus)


class _ClaimSpec(Fields, frozen=True):
    volume_name: str = ""


class PersistentVolumeClaim(Object, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()

    @property
    def selected_node(self) -> str | None:
        """Where its volume is being made. A bound claim keeps the mark, which then tells nothing."""
        return None if self.spec.volume_name else self.metadata.annotations.get(SELECTED_NODE)


class LeaseSpec(Fields, frozen=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    renew_time: str = ""


class Lease(Object, frozen=True):
    spec: LeaseSpec = LeaseSpec()


class PodDisruptionBudgetSpec(Fields, frozen=True):
    selector: Selector | None = None


class PodDisruptionBudgetStatus(Fields, frozen=True):
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, str] = {}


class PodDisruptionBudget(Object, frozen=True):
    spec: PodDisruptionBudgetSpec = PodDisruptionBudgetSpec()
    status: PodDisruptionBudgetStatus = field(default_factory=PodDisruptionBudgetStatus)
