"""Whether this replica leads. It does while the scheduler beside it holds the scheduler's Lease."""

import logging
import math
import socket

from extender.clock import Clock
from extender.errors import NotFoundError
from extender.kube.api import Api
from extender.kube.objects import LeaseSpec

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 0.5
# A scheduler that shuts down hands the Lease over at once, so an old reading proves little.
READING_SECONDS = 5
# As kube-scheduler gives up after 10 s of a 15 s Lease.
_SAFE_PART = 2 / 3


class Leadership:
    def __init__(self, api: Api, lease: str | None, clock: Clock) -> None:
        self._api, self._lease, self._clock = api, lease, clock
        # kube-scheduler calls itself HOSTNAME_UUID, and the containers of a pod share their hostname.
        self._prefix = f"{socket.gethostname()}_"
        self._seen, self._renewed_at = LeaseSpec(), 0.0
        self._until = -math.inf if lease else math.inf

    def leads(self) -> bool:
        return self._clock.now() < self._until

    def read_lease(self) -> None:
        """Renewals are timed by our own clock, so clocks need not agree."""
        namespace, _, name = (self._lease or "").partition("/")
        now, led = self._clock.now(), self.leads()
        try:
            spec = self._api.get_lease(namespace, name).spec
        except NotFoundError:
            spec = LeaseSpec()  # The scheduler starts after us, and creates it.
        if spec != self._seen:
            self._seen, self._renewed_at = spec, now
        expiry = min(self._renewed_at + spec.lease_duration_seconds * _SAFE_PART, now + READING_SECONDS)
        self._until = expiry if spec.holder_identity.startswith(self._prefix) else -math.inf
        if self.leads() != led:
            log.info("%s, by the Lease %s", "no longer leading" if led else "leading", self._lease)
