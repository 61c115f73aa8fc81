"""The engine: all that a server can be asked or told, in IDs and plain results."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from ...storage.log.store import Store
from .clock import watch_clock
from .live import LiveState
from .topics.access_requests import AccessRequestTopic
from .topics.catalogue import CatalogueTopic
from .topics.deletions import DeletionTopic
from .topics.event_types import EventTypeTopic
from .topics.events import EventTopic
from .topics.labels import LabelTopic
from .topics.neighbors import NeighborTopic
from .topics.predictions import PredictionTopic
from .topics.projection import ProjectionTopic
from .topics.recommendations import RecommendationTopic
from .topics.scenarios import ScenarioTopic
from .topics.search import SearchTopic
from .topics.status import StatusTopic
from .topics.users import UserTopic


class Engine(
    EventTopic,
    DeletionTopic,
    EventTypeTopic,
    CatalogueTopic,
    UserTopic,
    LabelTopic,
    PredictionTopic,
    RecommendationTopic,
    ScenarioTopic,
    AccessRequestTopic,
    NeighborTopic,
    SearchTopic,
    ProjectionTopic,
    StatusTopic,
):
    """Each topic adds its methods. A query takes a validated request; a command returns once it is durable."""

    def __init__(self, store: Store, snapshots: Path | None) -> None:
        super().__init__(LiveState(store, snapshots))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Build the state and keep it equal to the log, until the block ends."""
        async with self._live.running():
            watching = asyncio.create_task(watch_clock(self._live))
            yield
            watching.cancel()

    async def until_ready(self, seconds: float = 30) -> None:
        if not self._live.ready:
            await self._live.until_ready(seconds)
