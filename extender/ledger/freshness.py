"""Whether the ledger may be trusted: every feed is listed, and was heard from lately."""

import math
import time
from collections.abc import Callable, Iterable

from extender.errors import NotReadyError


class Freshness:
    def __init__(
        self,
        feeds: Iterable[str] = (),
        stale_after: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._stale_after = stale_after
        self._clock = clock
        self._heard: dict[str, float | None] = dict.fromkeys(feeds)
        self._errors: dict[str, str] = {}

    def heard(self, feed: str) -> None:
        self._heard[feed] = self._clock()
        self._errors.pop(feed, None)

    def failed(self, feed: str, error: str) -> None:
        self._errors[feed] = error

    def ages(self) -> dict[str, float]:
        """Seconds since each feed was heard from; infinite until it is listed."""
        now = self._clock()
        return {feed: math.inf if heard is None else now - heard for feed, heard in self._heard.items()}

    def trouble(self) -> str | None:
        now, troubles = self._clock(), []
        for feed, heard in self._heard.items():
            if heard is None:
                text = f"not synced: waiting for the list of {feed}"
            elif now - heard > self._stale_after:
                text = f"stale: nothing heard of {feed} for over {self._stale_after:g} s"
            else:
                continue
            error = self._errors.get(feed)
            troubles.append(f"{text} ({error})" if error else text)
        return "; ".join(troubles) or None

    def require(self) -> None:
        if trouble := self.trouble():
            raise NotReadyError(trouble)
