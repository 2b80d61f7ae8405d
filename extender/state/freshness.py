"""Whether the state may be trusted: every watched resource is listed, and was heard from lately."""

import math

from extender.clock import Clock
from extender.errors import NotReadyError


class Freshness:
    def __init__(self, stale_after: float, clock: Clock) -> None:
        self._stale_after, self._clock = stale_after, clock
        self._heard: dict[str, float | None] = {}
        self._errors: dict[str, str] = {}

    def expect(self, resource: str) -> None:
        """Called before any thread starts. A snapshot expects nothing, and so is always fresh."""
        self._heard[resource] = None

    def heard(self, resource: str) -> None:
        if resource in self._heard:
            self._heard[resource] = self._clock.now()
        self._errors.pop(resource, None)

    def failed(self, resource: str, error: str) -> None:
        self._errors[resource] = error

    def ages(self) -> dict[str, float]:
        """Seconds since each resource was heard from; infinite until it is listed."""
        now = self._clock.now()
        return {
            resource: math.inf if heard is None else now - heard for resource, heard in self._heard.items()
        }

    def trouble(self) -> str | None:
        now, troubles = self._clock.now(), []
        for resource, heard in self._heard.items():
            if heard is None:
                text = f"not synced: waiting for the list of {resource}"
            elif now - heard > self._stale_after:
                text = f"stale: nothing heard of {resource} for over {self._stale_after:g} s"
            else:
                continue
            error = self._errors.get(resource)
            troubles.append(f"{text} ({error})" if error else text)
        return "; ".join(troubles) or None

    def require(self) -> None:
        if trouble := self.trouble():
            raise NotReadyError(trouble)
