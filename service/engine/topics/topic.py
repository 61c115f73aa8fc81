"""What the engine's topics share."""

from collections.abc import Awaitable, Callable
from typing import TypedDict

from ....models.state.state import State
from ..live import LiveState


class Written(TypedDict):
    offset: int


class Topic:
    """A part of `Engine`. A rebuild may replace the state at any `await`, so a method reads it afresh after each."""

    def __init__(self, live: LiveState) -> None:
        self._live = live

    async def _on_one_state[Reply](self, query: Callable[[State], Awaitable[Reply]]) -> Reply:
        """Run a query that pauses. It is repeated if its state was replaced meanwhile, and so missed erasures."""
        while True:
            await self._live.reach(0)
            reply = await query(state := self._live.state)
            if self._live.state is state:
                return reply
