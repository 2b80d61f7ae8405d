"""The pods that may need a node beyond the scheduler's sample. A sample says nothing of the other nodes."""

import math
import threading
from dataclasses import dataclass, field

# kube-scheduler looks at every node before it sends fewer than this.
SMALLEST_SAMPLE = 100


@dataclass(frozen=True, slots=True)
class Sample:
    """One that we refused whole. Sets of nodes are bits, as in refused_pods.py."""

    nodes: int
    short_of_room: int
    nominated_node: str  # which the scheduler has tried first


@dataclass(frozen=True, slots=True)
class Probe:
    node: str
    at: float
    has_room: bool  # Otherwise it has victims.


@dataclass(slots=True, eq=False)
class Search:
    """Filter writes the first three fields. The rest belong to controllers/search/."""

    heard_at: float
    sample: Sample | None = None  # the latest, until it has been looked at
    # Nodes outside the sample that have passed the scheduler's checks, and when.
    vetted: dict[str, float] = field(default_factory=dict)
    fits_nowhere: bool = False
    probe: Probe | None = None  # until the scheduler has tried it
    look_again_at: float = math.inf
    seen: int = 0  # the nodes that samples have had
    failed_once: int = 0
    ruled_out: int = 0
    fruitless: int = 0  # failed probes whose samples had no new node
    tried_for_victims: int = 0
    probes_for_victims: int = 0
    times_forgotten: int = 0
    forget_at: float = math.inf


class Searches:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._searches: dict[str, Search] = {}
        self.largest_sample = 0

    def begin(self, uid: str, now: float) -> None:
        """For a pod that the scheduler has yet to try."""
        with self._lock:
            self._searches.setdefault(uid, Search(now, look_again_at=now))

    def report(self, uid: str, sample: Sample, now: float) -> None:
        with self._lock:
            search = self._searches.setdefault(uid, Search(now))
            search.heard_at, search.sample = now, sample

    def take_sample(self, search: Search) -> Sample | None:
        with self._lock:
            sample, search.sample = search.sample, None
            return sample

    def end(self, uid: str) -> None:
        with self._lock:
            self._searches.pop(uid, None)

    def end_all(self) -> None:
        with self._lock:
            self._searches = {}

    def get(self, uid: str) -> Search | None:
        return self._searches.get(uid)

    def is_probing(self, uid: str) -> bool:
        search = self._searches.get(uid)
        return bool(search and search.probe)

    def probed_nodes(self, but: str) -> set[str]:
        """Those that other pods' probes hold room on."""
        probes = (search.probe for uid, search in self.all().items() if uid != but)
        return {probe.node for probe in probes if probe and probe.has_room}

    def all(self) -> dict[str, Search]:
        with self._lock:
            return dict(self._searches)
