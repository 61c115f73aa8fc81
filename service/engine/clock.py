"""Noticing that the stream is ahead of this server's clock.

A clock that ran fast has dated events ahead of all that now arrive, which would each count as late. They count from now
instead, and get their own dates back once those have come: at once, if it was this clock that was slow.
"""

import asyncio
import time
from contextlib import suppress

from ...storage import limits
from ...storage.errors import NextedgeError
from ...storage.log import records
from ..logs import log
from .live import LiveState

_REST_SECONDS = 60.0  # or servers whose clocks differ would rebuild without end


async def watch_clock(engine: LiveState) -> None:
    resting_until = {"ahead": 0.0, "caught up": 0.0}
    while True:
        await asyncio.sleep(0.5)
        now = time.time()
        if (finding := _finding(engine, now)) and time.monotonic() >= resting_until[finding]:
            resting_until[finding] = time.monotonic() + _REST_SECONDS
            if finding == "ahead":
                log.warning("events are dated in the future, so they count from now; check this machine's clock")
            with suppress(NextedgeError):  # the store is away, and the finding will be made again
                await engine.rebuild_with(records.ClockWentBack(now))


def _finding(engine: LiveState, now: float) -> str | None:
    if not engine.ready or engine.state.ledger.stale:
        return None
    if engine.state.signals.clock > now + 2 * limits.FUTURE_SECONDS:
        return "ahead"
    return "caught up" if 0 < engine.state.ledger.redated_to < now else None
