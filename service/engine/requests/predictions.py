"""The requests for predictions, and how each becomes the ranker's `Query`."""

from typing import Annotated, ClassVar, NotRequired

import numpy as np
from pydantic import BeforeValidator, Field, model_validator
from typing_extensions import TypedDict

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
    skip: int = Field(0, ge=0, le=limits.RESULTS, description="How many of the best items to pass over, for paging.")
    at: Timestamp | None = Field(None, description="The time to predict for. The stream's own clock by default.")
    min_offset: Offset = Field(0, description="Wait until this server has applied the log this far.")
    exclude: Ids = Field(default_factory=list)
    metadata: bool = False
    explain: bool = False
    temperature: float = Field(0, ge=0, le=100, description="Above 0, sample by probability ^ (1 / temperature).")
    seed: Offset | None = None
    model: Name | None = Field(None, description="A live version. The default one if left out.")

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
_SeenFilter = Annotated[
    bool | Annotated[list[EventType], Field(max_length=limits.EVENT_TYPES)],
    one_error(f"must be true, false, or a list of up to {limits.EVENT_TYPES} event types"),
]


class Filters(RankingOptions):
    categories: Categories = Field(description="Only items in any of these.")
    attributes: Attributes = Field(description="For each name: a value, a list of values, or {min, max}.")
    exclude_seen: _SeenFilter = Field(
        False, description="True, or the event types through which an item counts as seen."
    )
    candidates: Ids | None = Field(None, description="Rank these items and no others.")

    def query_for(self, graph: Graph, user: str | None) -> Query:
        query = _query(graph, self, user, select(graph, self.categories, self.attributes), self.exclude_seen)
        if self.candidates is None:
            return query
        return query._replace(candidates=_rows(graph, list(dict.fromkeys(self.candidates))))

    def warnings(self, graph: Graph) -> Warnings:
        names, own = [] if isinstance(self.exclude_seen, bool) else self.exclude_seen, self._own_types()
        unknown = (name for name in dict.fromkeys(names) if not graph.find_types(name) and canonical(name) not in own)
        warnings = [f"exclude_seen: no event has the type {name!r}" for name in unknown]
        return {"warnings": warnings} if warnings else {}

    def _own_types(self) -> set[str]:
        """The canonical types of the events that the request itself holds."""
        return set()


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
        query = self.query_for(graph, self.user)
        if not history:
            return query
        timed = _in_time_order(history, query.at, state.signals.clock)
        # By name, since the store may not have met the type or the item yet.
        self.exclude += self._ruled_out(graph, [event for _, event in timed])
        return query._replace(history=_edges(graph, timed), excluded=_rows(graph, self.exclude))

    def _own_types(self) -> set[str]:
        return {canonical(event.type or "") for event in self.history or ()}

    def _ruled_out(self, graph: Graph, history: list[PastEvent]) -> list[str]:
        """The items that were seen, and those whose last like or dislike is a dislike."""
        named = set() if isinstance(self.exclude_seen, bool) else set(map(canonical, self.exclude_seen))
        seen, verdicts = [], {}
        for event in history:
            role = _role(graph, event)
            if canonical(event.type or "") in named or (
                self.exclude_seen is True and role not in (IGNORED, IMPRESSION)
            ):
                seen.append(event.item)
            if role in (TARGET, NEGATIVE):
                verdicts[event.item] = role
        return seen + [item for item, role in verdicts.items() if role == NEGATIVE]


class BatchBody(Filters):
    users: Ids


class SequenceBody(PredictBody):
    n: int = Field(5, ge=1, le=LONGEST)
    method: Method = Field(DEFAULT_METHOD, description="`ggsnn` needs a version trained with `--sequence`.")
    distinct: bool = Field(True, description="False lets an item come more than once.")

    # A list's options mean nothing here. As class variables they are not fields, so a request with one is refused.
    k: ClassVar[int]  # type: ignore[misc]
    skip: ClassVar[int]  # type: ignore[misc]
    explain: ClassVar[bool]  # type: ignore[misc]
    temperature: ClassVar[float]  # type: ignore[misc]
    seed: ClassVar[int | None]  # type: ignore[misc]


def _rows(graph: Graph, items: list[str]) -> Ints:
    return np.array([row for row in map(graph.items.find, items) if row >= 0], np.int32) if items else NO_ITEMS


def _query(
    graph: Graph, options: RankingOptions, user: str | None, selection: Selection | None, seen: bool | list[str]
) -> Query:
    types = () if isinstance(seen, bool) else tuple(row for name in seen for row in graph.find_types(name))
    row = -1 if user is None else graph.find_user(user)
    return Query(row, options.at, None, selection, _rows(graph, options.exclude), seen is True, types)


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


def _edges(graph: Graph, history: list[tuple[float, PastEvent]]) -> Edges:
    """The history as edges. Unknown items are left out, and so are context events of an unknown type."""
    rows = []
    for time, event in history:
        item, kind, role = graph.items.find(event.item), graph.types.find(event.type or ""), _role(graph, event)
        if item >= 0 and (kind >= 0 or role != CONTEXT):
            rows.append((item, time, max(0, kind), role, np.nan if event.value is None else event.value))
    items, times, types, roles, values = np.reshape(rows, (-1, 5)).T
    return graph.edges.unstored(item=items, time=times, type=types, role=roles, value=values)
