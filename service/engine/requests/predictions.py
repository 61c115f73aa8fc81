"""The requests for predictions, and how each becomes the ranker's `Query`."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, NotRequired, TypedDict

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from ....models.ranking.query import NO_ITEMS, Query
from ....models.ranking.sequences import DEFAULT_METHOD, LONGEST, Method
from ....models.state.state import State
from ....storage import limits
from ....storage.catalogue.catalogue import Selection
from ....storage.compute.arrays import Ints
from ....storage.feedback import CONTEXT, IGNORED, IMPRESSION, NEGATIVE, TARGET, canonical
from ....storage.graph.graph import Edges, Graph
from .fields import Count, EventType, Id, Name, Number, Offset, Strict, Timestamp, one_error
from .lists import Attributes, Categories, ListQuery, select

Ids = Annotated[list[Id], Field(max_length=limits.RESULTS)]


class Warnings(TypedDict):
    warnings: NotRequired[list[str]]


class RankingOptions(Strict):
    k: Count = 10
    skip: int = Field(
        default=0, ge=0, le=limits.RESULTS, description="How many of the best items to pass over, for paging."
    )
    at: Timestamp | None = Field(
        default=None, description="The time to predict for. The stream's own clock by default."
    )
    min_offset: Offset = Field(default=0, description="Wait until this server has applied the log this far.")
    exclude: Ids = Field(default_factory=list)
    metadata: bool = False
    explain: bool = False
    temperature: float = Field(
        default=0, ge=0, le=100, description="Above 0, sample by probability ^ (1 / temperature)."
    )
    seed: Offset | None = None
    model: Name | None = Field(default=None, description="A live version. The default one if left out.")

    def warnings(self, graph: Graph) -> Warnings:
        """Names the parts of the request that had no effect."""
        return {}


class TrendingQuery(RankingOptions, ListQuery):
    def query(self, state: State) -> Query:
        return _query(state.graph, self, None, self.selection(state.graph), False)


class PredictQuery(RankingOptions, ListQuery):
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
History = Annotated[
    Annotated[list[_PastEventOrId], Field(max_length=limits.HISTORY)] | None,
    Field(description="Item IDs or events, oldest first, which follow the user's own if any. Nothing is stored."),
]
SeenFilter = Annotated[
    bool | Annotated[list[EventType], Field(max_length=limits.EVENT_TYPES)],
    one_error(f"must be true, false, or a list of up to {limits.EVENT_TYPES} event types"),
]


class Filters(RankingOptions):
    categories: Categories = Field(description="Only items in any of these.")
    attributes: Attributes = Field(description="For each name: a value, a list of values, or {min, max}.")
    exclude_seen: SeenFilter = Field(
        False, description="True, or the event types through which an item counts as seen."
    )
    candidates: Ids | None = Field(default=None, description="Rank these items and no others.")

    def query_for(self, graph: Graph, user: str | None) -> Query:
        query = _query(graph, self, user, select(graph, self.categories, self.attributes), self.exclude_seen)
        if self.candidates is None:
            return query
        return query._replace(candidates=item_rows(graph, list(dict.fromkeys(self.candidates))))

    def warnings(self, graph: Graph) -> Warnings:
        return as_warnings(unknown_types(graph, self.exclude_seen, ()))


class PredictBody(Filters):
    user: Id | None = None
    history: History = None

    @model_validator(mode="after")
    def _has_subject(self) -> PredictBody:
        if self.user is None and self.history is None:
            raise ValueError("give a user or a history")
        return self

    def query(self, state: State) -> Query:
        query = self.query_for(state.graph, self.user)
        if self.history:
            self.exclude += ruled_out(state, self.history, self.at, self.exclude_seen)
            query = query._replace(
                history=edges_of(state, self.history, self.at), excluded=item_rows(state.graph, self.exclude)
            )
        return query

    def warnings(self, graph: Graph) -> Warnings:
        return as_warnings(unknown_types(graph, self.exclude_seen, self.history or ()))


class BatchBody(Filters):
    users: Ids


class SequenceBody(PredictBody):
    n: int = Field(default=5, ge=1, le=LONGEST)
    method: Method = Field(default=DEFAULT_METHOD, description="`ggsnn` needs a version trained with `--sequence`.")
    distinct: bool = Field(default=True, description="False lets an item come more than once.")

    # A list's options mean nothing here. As class variables they are not fields, so a request with one is refused.
    k: ClassVar[int]  # type: ignore[misc]
    skip: ClassVar[int]  # type: ignore[misc]
    explain: ClassVar[bool]  # type: ignore[misc]
    temperature: ClassVar[float]  # type: ignore[misc]
    seed: ClassVar[int | None]  # type: ignore[misc]


def as_warnings(warnings: list[str]) -> Warnings:
    return {"warnings": warnings} if warnings else {}


def unknown_types(graph: Graph, seen: bool | list[str], history: Iterable[PastEvent]) -> list[str]:
    """A warning for each type of `exclude_seen` that neither the store nor the request's own events have."""
    if isinstance(seen, bool):
        return []
    own = {canonical(event.type or "") for event in history}
    unknown = (name for name in dict.fromkeys(seen) if not graph.find_types(name) and canonical(name) not in own)
    return [f"exclude_seen: no event has the type {name!r}" for name in unknown]


def seen_types(graph: Graph, seen: bool | list[str]) -> tuple[int, ...]:
    return () if isinstance(seen, bool) else tuple(row for name in seen for row in graph.find_types(name))


def item_rows(graph: Graph, items: list[str]) -> Ints:
    return np.array([row for row in map(graph.items.find, items) if row >= 0], np.int32) if items else NO_ITEMS


def _query(
    graph: Graph, options: RankingOptions, user: str | None, selection: Selection | None, seen: bool | list[str]
) -> Query:
    row = -1 if user is None else graph.find_user(user)
    return Query(
        row, options.at, None, selection, item_rows(graph, options.exclude), seen is True, seen_types(graph, seen)
    )


def _role(graph: Graph, event: PastEvent) -> int:
    return graph.meanings.of(event.type or "").code(event.value)


def _in_time_order(history: list[PastEvent], at: float | None, clock: float) -> list[tuple[float, PastEvent]]:
    """Each event with its time. One that has none is taken to be a minute before the one after it."""
    time, timed = max(clock, *(event.timestamp or 0 for event in history)) if at is None else at, []
    for event in reversed(history):
        time = time - 60 if event.timestamp is None else event.timestamp
        timed.append((time, event))
    timed.reverse()
    return sorted(timed, key=lambda pair: pair[0])


def ruled_out(state: State, history: list[PastEvent], at: float | None, seen: bool | list[str]) -> list[str]:
    """The items that were `seen`, and those whose last like or dislike is a dislike.

    They are found by name, since the store may not have met the type or the item yet.
    """
    named, found, verdicts = set() if isinstance(seen, bool) else set(map(canonical, seen)), [], {}
    for _, event in _in_time_order(history, at, state.signals.clock):
        role = _role(state.graph, event)
        if canonical(event.type or "") in named or (seen is True and role not in (IGNORED, IMPRESSION)):
            found.append(event.item)
        if role in (TARGET, NEGATIVE):
            verdicts[event.item] = role
    return found + [item for item, role in verdicts.items() if role == NEGATIVE]


def edges_of(state: State, history: list[PastEvent], at: float | None) -> Edges:
    """The history as edges. Unknown items are left out, and so are context events of an unknown type."""
    graph, rows = state.graph, []
    for time, event in _in_time_order(history, at, state.signals.clock):
        item, kind, role = graph.items.find(event.item), graph.types.find(event.type or ""), _role(graph, event)
        if item >= 0 and (kind >= 0 or role != CONTEXT):
            rows.append((item, time, max(0, kind), role, np.nan if event.value is None else event.value))
    items, times, types, roles, values = np.reshape(rows, (-1, 5)).T
    return graph.edges.unstored(item=items, time=times, type=types, role=roles, value=values)
