"""The server's status, and the figures that monitoring and the scheduler read."""

import asyncio
import time
from contextlib import suppress
from typing import TypedDict

from ....storage.artifacts.registry import Registry
from ....storage.errors import UnavailableError
from ....storage.ledger.backlog import Backlog
from ..accuracy import Accuracy
from .versions import TrainingStatus, VersionTopic


class Status(TypedDict):
    events: int
    users: int
    items: int
    offset: int
    model: str | None
    clock: float
    features: int
    untrained_events: int
    held: bool
    rebuilding: bool
    fault: str | None
    erasure_pending: bool
    live_accuracy: Accuracy
    training: TrainingStatus | None


class StatusTopic(VersionTopic):
    async def status(self) -> Status:
        """`training` is null while the store cannot be reached."""
        training = None
        with suppress(UnavailableError):
            training = await self.get_training()
        live, state, ledger = self._live, self._live.state, self._live.state.ledger
        return Status(
            events=state.events,
            users=state.graph.user_count,
            items=state.graph.item_count,
            offset=live.offset,
            model=state.model,
            clock=state.signals.clock,
            features=state.graph.feature_length,
            untrained_events=state.untrained_events,
            held=ledger.backlog.held,
            rebuilding=live.outdated,
            fault=str(live.fault) if live.fault else None,
            erasure_pending=ledger.backlog.unclean_offset > 0,
            live_accuracy=live.accuracy.report(),
            training=training,
        )

    async def gauges(self) -> dict[str, tuple[str, float | None]]:
        """The figures that monitoring watches, by name, each with its description."""
        live, last_offset, created = self._live, 0, 0.0
        with suppress(UnavailableError):
            last, versions = await asyncio.to_thread(lambda: (live.store.last(), Registry(live.store).describe()))
            last_offset = last.offset
            created = next((each.created for each in versions if each.version == live.state.model), 0.0)
        state, accuracy = live.state, live.accuracy.report()
        return {
            "ready": ("1 once the state is built", live.ready),
            "events": ("Events in the store", state.events),
            "users": ("Users in the store", state.graph.user_count),
            "items": ("Items in the store", state.graph.item_count),
            "offset": ("The last entry of the log that is applied", live.offset),
            "lag_entries": ("Entries of the log not yet applied", max(0, last_offset - live.offset)),
            "lag_seconds": ("Time since the log was last read to its end", time.monotonic() - live.followed_at),
            "queued_events": ("Events waiting to be committed", live.writes.rows),
            "untrained_events": ("Events since the live version was trained", state.untrained_events),
            "model_age_seconds": ("Age of the live version", created and time.time() - created),
            "live_mrr": ("MRR on a sample of incoming events", accuracy["mrr"]),
            "live_trending_mrr": ("MRR of trending items on the same sample", accuracy["trending_mrr"]),
        }

    @property
    def events_applied(self) -> int:
        """Since this server started."""
        return self._live.events_applied

    def accuracy(self) -> Accuracy:
        return self._live.accuracy.report()

    def backlog(self) -> tuple[Backlog, int] | None:
        """The work that waits for a job, and the offset up to which that is known. None until the state is built."""
        return (self._live.state.ledger.backlog, self._live.offset) if self._live.ready else None
