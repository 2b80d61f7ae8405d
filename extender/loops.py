"""Runs the background loops: the watches, the controllers and the request deadline."""

import logging
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass

from extender.clock import REAL_CLOCK, Clock
from extender.errors import ExtenderError

log = logging.getLogger(__name__)

# For a quick loop that has found nothing to do. Each waking costs the scheduler's calls a little.
IDLE_PAUSE_SECONDS = 0.25
_FIRST_BACK_OFF_SECONDS, _LONGEST_BACK_OFF_SECONDS = 0.1, 4.0


@dataclass
class Loop:
    name: str
    # One round. It may return the seconds until the next, in place of `interval`.
    step: Callable[[], float | None]
    interval: float
    errors: int = 0
    last_success: float = 0  # a timestamp


class Runner:
    """Each loop gets a thread. A round that fails is logged, and the next waits longer."""

    def __init__(self, clock: Clock = REAL_CLOCK) -> None:
        self._clock = clock
        self._stopped = threading.Event()
        self.loops: list[Loop] = []

    def add(self, name: str, step: Callable[[], float | None], interval: float = 0) -> None:
        self.loops.append(Loop(name, step, interval))

    def start(self) -> None:
        for loop in self.loops:
            # A daemon, since a watch may be blocked in a read when the process exits.
            threading.Thread(target=self.run, args=(loop,), name=loop.name, daemon=True).start()

    def stop(self) -> None:
        """No further round begins."""
        self._stopped.set()

    def run(self, loop: Loop) -> None:
        back_off = 0.0
        while not self._stopped.is_set():
            try:
                pause = loop.step()
            except Exception as error:
                loop.errors += 1
                log.warning("%s: %s", loop.name, error, exc_info=not isinstance(error, ExtenderError))
                back_off = min(max(2 * back_off, _FIRST_BACK_OFF_SECONDS), _LONGEST_BACK_OFF_SECONDS)
                pause = loop.interval + back_off * random.uniform(0.5, 1)
            else:
                loop.last_success, back_off = self._clock.timestamp(), 0.0
            self._clock.sleep(loop.interval if pause is None else pause, until=self._stopped)
