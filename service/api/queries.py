"""What a prediction can be asked with, and how that becomes a query on the graph's rows."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from ...models.ranking.ranker import NO_ITEMS, Query
from ...models.signals.pairs import EVERY_TYPE, LAST_BIT
from ...models.state import State
from ...storage import limits
from ...storage.arrays import Ints
from ...storage.catalogue import Selection
from ...storage.feedback import NEGATIVE
from ...storage.graph import Edges, Graph
from .fields import Count, EventType, Id, Number, Offset, Strict, Timestamp, one_error
from .listing import Attributes, Categories, ListQuery, select

Ids = Annotated[list[Id], Field(max_length=limits.RESULTS)]


class Options(Strict):
    k: Count = 10
    skip: int = Field(0, ge=0, le=limits.RESULTS, description="How many of the best items to pass over, for paging.")
    at: Timestamp | None = Field(None, description="The time to predict for. The stream's own clock by default.")
    min_offset: Offset = Field(0, description="Wait until this server has applied the log this far.")
    exclude: Ids = Field(default_factory=list)
    metadata: bool = False
    explain: bool = False
    temperature: float = Field(0, ge=0, le=100, description="Above 0, sample by probability ^ (1 / temperature).")
    seed: Offset | None = None


class TrendingQuery(Options, ListQuery):
    def query(self, state: State) -> Query:
        return _query(state.graph, self, None, self.selection(state.graph), False)


class PredictQuery(Options, ListQuery):
    user: Id
    exclude_seen: bool = False

    def query(self, state: State) -> Query:
        return _query(state.graph, self, self.user, self.selection(state.graph), self.exclude_seen)


class PastEvent(Strict):
    item: Id
    timestamp: Timestamp | None = None
    type: EventType | None = None
    value: Number | None = None


_PastEventOrId = Annotated[
    PastEvent,
    BeforeValidator(lambda given: given if isinstance(given, dict) else {"item": given}, PastEvent | Id),
]
_Seen = Annotated[
    bool | Annotated[list[EventType], Field(max_length=limits.EVENT_TYPES)],
    one_error(f"must be true, false, or a list of up to {limits.EVENT_TYPES} event types"),
]


class Filters(Options):
    categories: Categories = Field(description="Only items in any of these.")
    attributes: Attributes = Field(description="For each name: a value, a list of values, or {min, max}.")
    exclude_seen: _Seen = Field(False, description="True, or the event types through which an item counts as seen.")
    candidates: Ids | None = Field(None, description="Rank these items and no others.")

    def query_for(self, graph: Graph, user: str | None) -> Query:
        query = _query(graph, self, user, select(graph, self.categories, self.attributes), self.exclude_seen)
        if self.candidates is None:
            return query
        return query._replace(candidates=_rows(graph, list(dict.fromkeys(self.candidates))))


class PredictBody(Filters):
    user: Id | None = None
    history: Annotated[list[_PastEventOrId], Field(max_length=limits.HISTORY)] | None = Field(
        None, description="Item IDs or events, oldest first, which follow the user's own if any. Nothing is stored."
    )

    @model_validator(mode="after")
    def _has_subject(self) -> "PredictBody":
        if self.user is None and self.history is None:
            raise ValueError("give a user or a history")
        return self

    def query(self, state: State) -> Query:
        graph, history = state.graph, self.history or []
        # By name, since the store may not have met the type yet.
        self.exclude += [event.item for event in history if self._rules_out(graph, event)]
        query = self.query_for(graph, self.user)
        return query._replace(history=_edges(state, history, query)) if history else query

    def _rules_out(self, graph: Graph, event: PastEvent) -> bool:
        seen = self.exclude_seen if isinstance(self.exclude_seen, bool) else (event.type or "") in self.exclude_seen
        return seen or graph.meanings.of(event.type or "").code(event.value) == NEGATIVE


def _rows(graph: Graph, items: list[str]) -> Ints:
    return np.array([row for row in map(graph.items.find, items) if row >= 0], np.int32) if items else NO_ITEMS


def _query(graph: Graph, options: Options, user: str | None, selection: Selection | None, seen: Any) -> Query:
    types = (
        EVERY_TYPE * seen
        if isinstance(seen, bool)
        else sum({1 << min(row, LAST_BIT) for row in map(graph.types.find, seen) if row >= 0})
    )
    row = -1 if user is None else graph.find_user(user)
    return Query(row, options.at, None, selection, _rows(graph, options.exclude), types)


def _edges(state: State, history: list[PastEvent], query: Query) -> Edges:
    """Unknown items are left out. An event with no time is taken to be a minute before the one after it."""
    graph, rows = state.graph, []
    time = max(state.signals.clock, *(event.timestamp or 0 for event in history)) if query.at is None else query.at
    for event in reversed(history):
        time = time - 60 if event.timestamp is None else event.timestamp
        item, kind = graph.items.find(event.item), graph.types.find(event.type or "")
        if item >= 0:
            role = graph.meanings.of(event.type or "").code(event.value)
            rows.append((item, time, max(0, kind), role, np.nan if event.value is None else event.value))
    rows.reverse()
    rows.sort(key=lambda row: row[1])
    names = "item", "time", "type", "role", "value"
    return graph.edges.unstored(**{name: [row[index] for row in rows] for index, name in enumerate(names)})
