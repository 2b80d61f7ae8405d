"""The pods whose sample of nodes we refused whole. That says nothing of the other nodes."""

import threading
from dataclasses import dataclass, field

from extender.kube.placement import Placement

# kube-scheduler looks at every node before it sends fewer than this.
SMALLEST_SAMPLE = 100


@dataclass(frozen=True, slots=True)
class Sample:
    names: list[str]
    short_of_room: list[str]
    nominated_node: str  # which the scheduler has tried first


@dataclass(slots=True, eq=False)
class Search:
    """Filter gives it `sample` and `vetted`. The rest belongs to controllers/search.py."""

    began_at: float
    sample: Sample | None = None  # the latest, until it has been looked at
    # Nodes outside the sample that have passed the scheduler's checks, and when.
    vetted: dict[str, float] = field(default_factory=dict)
    fits_nowhere: bool = False
    probe: str = ""  # the node that we have nominated, until the scheduler has tried it
    probe_is_for_room: bool = False
    probed_at: float = 0
    failed: dict[str, float] = field(default_factory=dict)  # the nodes that were tried in vain, and when
    zones: frozenset[str | None] = frozenset()  # those that the samples have had
    placement: Placement | None = None
    look_again_at: float | None = None


class Searches:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._searches: dict[str, Search] = {}

    def report(self, uid: str, sample: Sample, now: float) -> None:
        with self._lock:
            self._searches.setdefault(uid, Search(now)).sample = sample

    def take_sample(self, search: Search) -> Sample | None:
        with self._lock:
            sample, search.sample = search.sample, None
            return sample

    def end(self, uid: str) -> None:
        with self._lock:
            self._searches.pop(uid, None)

    def get(self, uid: str) -> Search | None:
        return self._searches.get(uid)

    def all(self) -> dict[str, Search]:
        with self._lock:
            return dict(self._searches)
