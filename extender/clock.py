"""Time, as an object that is passed in, so that tests need not wait."""

import threading
import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> float:
        """Seconds that never go back, for deadlines and ages."""
        return time.monotonic()

    def timestamp(self) -> float:
        """Seconds since 1970."""
        return time.time()

    def api_time(self) -> str:
        """The present second, as API objects state a time."""
        return datetime.fromtimestamp(int(self.timestamp()), UTC).isoformat()

    def sleep(self, seconds: float, until: threading.Event) -> None:
        until.wait(seconds)


REAL_CLOCK = Clock()
