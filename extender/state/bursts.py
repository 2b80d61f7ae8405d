"""Whether pods are being bound so fast that their rate matters more than any one call or write."""

import math
from collections import deque

from extender.clock import Clock

WINDOW_SECONDS, BINDS_IN_A_WINDOW = 0.5, 20


class Bursts:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._times = deque([-math.inf], maxlen=BINDS_IN_A_WINDOW)

    def note_bind(self) -> None:
        self._times.append(self._clock.now())

    def is_on(self) -> bool:
        return self._clock.now() - self._times[0] <= WINDOW_SECONDS
