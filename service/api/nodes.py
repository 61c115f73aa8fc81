"""Looking at one user or item: its vectors, its nearest of kind, and its edges."""

import math
from bisect import bisect_left, bisect_right
from typing import Annotated, NotRequired

from fastapi import APIRouter, Query
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from ...models.similarity import similar_items, similar_users
from ...storage.arrays import Ints
from ...storage.errors import InputError, NotFoundError
from ...storage.graph import Graph
from .context import Live
from .fields import Count, Id, Offset, Strict, Timestamp
from .listing import ListQuery, Scored, metadata_of
from .replies import Json

router = APIRouter(tags=["graph"])


class Node(Strict):
    user: Id | None = None
    item: Id | None = None
    min_offset: Offset = 0

    @model_validator(mode="after")
    def _is_one(self) -> "Node":
        if (self.user is None) == (self.item is None):
            raise InputError("user, item: give one of the two")
        return self

    def find(self, graph: Graph) -> int:
        if self.user is not None:
            return graph.find_user(self.user)
        row = graph.items.find(self.item or "")
        return -1 if row < 0 or not graph.catalogue.present(row) else row

    def row(self, graph: Graph) -> int:
        if (row := self.find(graph)) < 0:
            kind = "item" if self.user is None else "user"
            raise NotFoundError(f"{kind}: there is no such {kind}")
        return row


class EmbeddingsQuery(Node):
    at: Timestamp | None = Field(None, description="Project a user's dynamic vector to this time.")


class Embeddings(TypedDict):
    dynamic: list[float]
    static: list[float]
    model: str | None


@router.get("/v1/embeddings", response_model=Embeddings)
async def embeddings(engine: Live, asked: Annotated[EmbeddingsQuery, Query()]) -> Json:
    """JODIE's dynamic vector and CTDNE's static one, which is all zeros for a node that training has not seen."""
    await engine.reach(asked.min_offset)
    state = engine.state
    row, vectors, statics = asked.row(state.graph), state.dynamics.vectors, state.version.statics
    if asked.user is None:
        dynamic, static = vectors.items[row], statics.items[vectors.item_rows[row]]
    else:
        dynamic, static = vectors.users[row], statics.users[vectors.user_rows[row]]
        if asked.at is not None:
            dynamic = state.dynamics.projected(state.version.jodie, row, asked.at)
    return Json({"dynamic": dynamic.tolist(), "static": static.tolist(), "model": state.model})


class SimilarQuery(Node, ListQuery):
    pass


class ScoredUser(TypedDict):
    user: str
    score: float


class Similar(TypedDict):
    items: NotRequired[list[Scored]]
    users: NotRequired[list[ScoredUser]]
    model: str | None


@router.get("/v1/similar", response_model=Similar)
async def similar(engine: Live, asked: Annotated[SimilarQuery, Query()]) -> Json:
    """The items most like an item, or the users most like a user."""
    await engine.reach(asked.min_offset)
    state, graph = engine.state, engine.state.graph
    if asked.user is not None:
        if asked.category or asked.attribute:
            raise InputError("category, attribute: filters apply to items, not to users")
        rows, scores = (column.tolist() for column in similar_users(state, asked.row(graph), asked.k))
        users = [{"user": graph.users.names[row], "score": score} for row, score in zip(rows, scores, strict=True)]
        return Json({"users": users, "model": state.model})
    items = []
    rows, scores = (
        column.tolist() for column in similar_items(state, asked.row(graph), asked.k, asked.selection(graph))
    )
    for row, score in zip(rows, scores, strict=True):
        items.append(Scored(item=graph.items.names[row], score=score))
        if asked.metadata:
            items[-1]["metadata"] = metadata_of(graph, row)
    return Json({"items": items, "model": state.model})


class NeighborsQuery(Node):
    since: Timestamp | None = Field(None, description="Inclusive.")
    until: Timestamp | None = Field(None, description="Inclusive.")
    limit: Count = 100
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,14}(\.[0-9]{1,30})?(e-[0-9]{1,3})?_[0-9]{1,10}$")


class Edge(TypedDict):
    user: str
    item: str
    timestamp: float
    type: str | None
    value: float | None
    label: int | None


class Neighbors(TypedDict):
    edges: list[Edge]
    cursor: str | None


@router.get("/v1/neighbors", response_model=Neighbors)
async def neighbors(engine: Live, asked: Annotated[NeighborsQuery, Query()]) -> Json:
    """A node's events, newest first. Pass a reply's `cursor` to get the next page."""
    await engine.reach(asked.min_offset)
    graph, signals = engine.state.graph, engine.state.signals
    if (row := asked.find(graph)) < 0:
        return Json({"edges": [], "cursor": None})
    numbers, time_of = (
        (signals.by_item if asked.user is None else signals.by_user).of(row),
        graph.edges.time.__getitem__,
    )
    start = 0 if asked.since is None else bisect_left(numbers, asked.since, key=time_of)
    stop = len(numbers) if asked.until is None else bisect_right(numbers, asked.until, key=time_of)
    if asked.cursor:
        # A time, and a place among the edges of that time. Unlike an edge's number, these outlast a rebuild.
        time, _, place = asked.cursor.partition("_")
        stop = min(stop, bisect_left(numbers, float(time), key=time_of) + int(place))
    edges: list[Edge] = []
    while stop > start and len(edges) < asked.limit:
        stop = start + _up_to_last_shown(graph, numbers[start:stop])
        first = max(start, stop - asked.limit + len(edges))
        edges, stop = edges + shown_edges(graph, numbers[first:stop][::-1]), first
    cursor = None
    if stop > start:
        oldest = float(time_of(numbers[stop]))
        cursor = f"{oldest!r}_{stop - bisect_left(numbers, oldest, key=time_of)}"
    return Json({"edges": edges, "cursor": cursor})


def _up_to_last_shown(graph: Graph, numbers: Ints) -> int:
    """How many of these edges come before their last run of deleted items and erased users, which may be long."""
    stop, reach = len(numbers), 16
    while stop:
        first = max(0, stop - reach)
        block = numbers[first:stop]
        users, shown = graph.edges.user[block].tolist(), graph.catalogue.present(graph.edges.item[block]).nonzero()[0]
        for place in shown[::-1].tolist():
            if users[place] not in graph.gone:
                return first + int(place) + 1
        stop, reach = first, 2 * reach
    return 0


def shown_edges(graph: Graph, numbers: Ints) -> list[Edge]:
    """Those of these edges whose user and item still exist."""
    edges, users, items, types = graph.edges, graph.users.names, graph.items.names, graph.types.names
    numbers = numbers[graph.catalogue.present(edges.item[numbers])]
    return [
        {
            "user": users[graph.merged_into.get(user, user)],
            "item": items[item],
            "timestamp": time,
            "type": types[kind] or None,
            "value": None if math.isnan(value) else float(f"{value:.7g}"),
            "label": None if label < 0 else label,
        }
        for user, item, time, kind, value, label in zip(
            *(column[numbers].tolist() for column in edges[:-1]), strict=True
        )
        if user not in graph.gone
    ]
