"""Deleting events."""

import math

from pydantic import Field, model_validator

from ....storage.graph.graph import Graph
from ....storage.ids import digest, digests
from ....storage.log import records
from ..requests.fields import EventType, Id, Strict, Timestamp
from .topic import Topic, Written


class Deleted(Written):
    deleted: int


class DeletionQuery(Strict):
    user: Id | None = Field(default=None, description="With the visitors merged into them.")
    item: Id | None = None
    type: EventType | None = Field(default=None, description="As it was sent.")
    since: Timestamp = Field(default=0, description="Inclusive.")
    until: Timestamp | None = Field(default=None, description="Inclusive.")

    @model_validator(mode="after")
    def _is_narrow(self) -> DeletionQuery:
        if self.user is None and self.item is None:
            raise ValueError("give a user, an item or both")
        if self.since > self.end:
            raise ValueError("since is after until")
        return self

    @property
    def end(self) -> float:
        return math.inf if self.until is None else self.until

    def record(self, graph: Graph) -> records.DeleteEvents:
        users = [] if self.user is None else digests(graph.names_of(self.user)).tolist()
        items, types = ([] if name is None else [digest(name)] for name in (self.item, self.type))
        return records.DeleteEvents(users, items, types, self.since, self.end)

    def count(self, graph: Graph) -> int:
        edges = graph.edges.take(slice(graph.size))
        owners = graph.owners()[edges.user]
        rows = (edges.time >= self.since) & (edges.time <= self.end) & (owners >= 0)
        for name, column, find in (
            (self.user, owners, graph.find_user),
            (self.item, edges.item, graph.items.find),
            (self.type, edges.type, graph.types.find),
        ):
            if name is not None:
                rows &= column == find(name)
        return int(rows.sum())


class DeletionTopic(Topic):
    async def delete_events(self, asked: DeletionQuery) -> Deleted:
        """The events leave every answer by the time of the reply, and the store's files at the next compaction."""
        await self._live.until_current()
        deleted, record = asked.count(self._live.state.graph), asked.record(self._live.state.graph)
        unsure = self._live.state.graph.left_out or self._live.state.ledger.stale  # the log may hold more
        offset = await self._live.rebuild_with(record) if deleted or unsure else self._live.offset
        return {"deleted": deleted, "offset": offset}
