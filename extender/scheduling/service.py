"""Joins the verbs to one ledger, and does their follow-up work."""

import logging
import time
from functools import partial
from typing import TYPE_CHECKING

from extender.errors import ExtenderError
from extender.ledger.ledger import Ledger
from extender.scheduling.bind import Binder
from extender.scheduling.placement import Placement
from extender.scheduling.preempt import Preemptor
from extender.scheduling.waiting import Waiting, touch

if TYPE_CHECKING:
    from extender.sources.api import Api

log = logging.getLogger(__name__)

_ROUND_SECONDS, _LONGEST_RETRY_SECONDS = 0.5, 4.0


class Scheduling:
    def __init__(self, ledger: Ledger, api: "Api | None" = None, pack: bool = False) -> None:
        self.ledger, self.pack = ledger, pack
        self.waiting = Waiting(ledger)
        self.placement = Placement(ledger, self.waiting, pack)
        self.binder = Binder(ledger, api)
        self.preemptor = Preemptor(ledger, self.waiting)

    def follow_up(self, api: "Api") -> None:
        """For ever: settles binds in doubt, and touches refused pods that now fit."""
        delay = _ROUND_SECONDS
        while True:
            time.sleep(delay)
            if self.ledger.freshness.trouble():
                continue
            failed = False
            for step in (
                self.binder.settle_doubts,
                partial(self.waiting.touch_those_that_fit, partial(touch, api)),
            ):
                try:
                    step()
                except Exception as error:
                    failed = True
                    log.warning("%s; will try again", error, exc_info=not isinstance(error, ExtenderError))
            delay = min(2 * delay, _LONGEST_RETRY_SECONDS) if failed else _ROUND_SECONDS
