"""Whether the state may be trusted: every watched resource is listed, and was heard from lately."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from extender.clock import Clock
from extender.errors import NotReadyError

# A list that goes on for longer than this many stale bounds, or keeps starting over, is stale after all.
_LONGEST_RELIST = 10


class Freshness:
    def __init__(self, stale_after: float, clock: Clock) -> None:
        self._stale_after, self._clock = stale_after, clock
        self._heard: dict[str, float | None] = {}
        self._last_current: dict[str, float] = {}
        self._errors: dict[str, str] = {}
        self._only_for_preemption: set[str] = set()
        self._cut_off: set[str] = set()
        self._behind_until: dict[str, float] = {}

    def expect(self, resource: str, only_for_preemption: bool = False) -> None:
        """It is unsynced until it is heard from. A snapshot expects nothing, and so is always fresh."""
        self._heard[resource] = None
        if only_for_preemption:
            self._only_for_preemption.add(resource)

    def heard(self, resource: str) -> None:
        if resource in self._heard:
            self._heard[resource] = self._last_current[resource] = self._clock.now()
        self._errors.pop(resource, None)

    def progressed(self, resource: str) -> None:
        """A page of a list keeps a resource fresh, but cannot make it so."""
        now, heard = self._clock.now(), self._heard.get(resource)
        if heard is None or now - heard > self._stale_after:
            return
        if now - self._last_current[resource] < _LONGEST_RELIST * self._stale_after:
            self._heard[resource] = now

    @contextmanager
    def listing(self, resource: str) -> Iterator[None]:
        """A list shows the moment when it began. Allow the watch a tenth of its time to catch up."""
        started, self._behind_until[resource] = self._clock.now(), math.inf
        yield
        self._behind_until[resource] = self._clock.now() + (self._clock.now() - started) / 10

    def is_catching_up(self) -> bool:
        """We go on placing pods meanwhile, but take nothing away from any."""
        now = self._clock.now()
        return any(
            now < until
            for resource, until in self._behind_until.copy().items()
            if resource not in self._only_for_preemption
        )

    def set_cut_off(self, resource: str, cut_off: bool) -> None:
        (self._cut_off.add if cut_off else self._cut_off.discard)(resource)

    def failed(self, resource: str, error: str) -> None:
        self._errors[resource] = error

    def ages(self) -> dict[str, float]:
        """Seconds since each resource was heard from; infinite until it is listed."""
        now = self._clock.now()
        return {
            resource: math.inf if heard is None else now - heard for resource, heard in self._heard.items()
        }

    def trouble(self, for_preemption: bool = False) -> str | None:
        now, troubles = self._clock.now(), []
        for resource, heard in self._heard.items():
            if resource in self._only_for_preemption and not for_preemption:
                continue
            if heard is None:
                text = f"not synced: waiting for the list of {resource}"
            elif now - heard > self._stale_after:
                text = f"stale: nothing heard of {resource} for over {self._stale_after:g} s"
            else:
                continue
            error = self._errors.get(resource)
            troubles.append(f"{text} ({error})" if error else text)
        return "; ".join(troubles) or None

    def trouble_for_writing(self, for_preemption: bool = False) -> str | None:
        """An API server that was away may be back with other contents, as after a restore from a backup."""
        if trouble := self.trouble(for_preemption):
            return trouble
        if cut_off := sorted(self._cut_off - self._only_for_preemption):
            return f"not synced: the API server was away, and the watch of {cut_off[0]} has yet to resume"
        return None

    def require(self, for_preemption: bool = False) -> None:
        if trouble := self.trouble(for_preemption):
            raise NotReadyError(trouble)
