"""A server's cache of the users most at risk."""

import asyncio
import weakref

from ...models.risk.forecast import Forecast, Kind
from ...models.risk.watchlist import Watchlist
from ...models.state.state import State
from ...storage.compute.arrays import Ints


class TopRiskCache:
    """One list for each kind of risk. One request at a time updates it, pausing so that others are served."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        # Weak, so that a rebuild frees the old state.
        self._lists: dict[Kind, tuple[weakref.ref[State], Watchlist]] = {}

    async def top(self, state: State, forecast: Forecast, kind: Kind, at: float, k: int) -> Ints:
        async with self._turn:
            # An interrupted update leaves the list incomplete, so it is put back only at the end.
            kept = self._lists.pop(kind, None)
            watchlist = kept[1] if kept and kept[0]() is state else Watchlist(kind)
            steps = watchlist.top(state, forecast, at, k)
            try:
                while True:
                    next(steps)
                    await asyncio.sleep(0)
            except StopIteration as end:
                self._lists[kind] = weakref.ref(state), watchlist
                users: Ints = end.value
                return users
