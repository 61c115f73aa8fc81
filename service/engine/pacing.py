"""Long work on the event loop, with turns for other requests in between."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from time import perf_counter

_SECONDS = 0.002


async def paced[Step](steps: Iterable[Step]) -> AsyncIterator[Step]:
    """Yields the steps, and lets other tasks run whenever the caller has spent a few milliseconds on them."""
    pause_at = perf_counter() + _SECONDS
    for step in steps:
        if perf_counter() > pause_at:
            await asyncio.sleep(0)
            pause_at = perf_counter() + _SECONDS
        yield step
