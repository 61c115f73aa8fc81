"""A map of the items with a user's path across it, and a sample temporal walk."""

import asyncio
import weakref
from random import Random
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request
from pydantic import Field
from typing_extensions import TypedDict

from ....models.projection.places import LANDMARKS, Projection, on_the_map, place_items, place_user, vectors_of
from ....models.projection.tsne import tsne
from ....models.projection.walk import sample_walk
from ....models.ranking.ranker import Ranker
from ....models.state.state import State
from ....storage.compute.arrays import Ints
from ..context import Live
from ..fields import Id, Offset, Strict
from ..nodes import Node
from ..replies import Json
from .neighbors import Edge, shown_edges
from .search import SEARCHED, FoundItem, busiest, described

_GROWTH = 1.25  # of the events, before the map is drawn again


class Mapmaker:
    """Keeps one layout until the state is rebuilt or has grown, so that points stay put between requests."""

    def __init__(self) -> None:
        self._drawing = asyncio.Lock()
        self._drawn: tuple[weakref.ref[State], int, Projection] | None = None

    async def atlas_of(self, state: State) -> Projection:
        async with self._drawing:
            if not self._drawn or self._drawn[0]() is not state or state.signals.applied > _GROWTH * self._drawn[1]:
                edges, items = state.signals.applied, await _most_active(state)
                vectors = vectors_of(state, items)
                self._drawn = (
                    weakref.ref(state),
                    edges,
                    Projection(items, vectors, await asyncio.to_thread(tsne, vectors)),
                )
            return self._drawn[2]


async def _most_active(state: State) -> Ints:
    items = await busiest(state.signals.by_item, SEARCHED)
    items = items[state.graph.catalogue.shown(items)][: 8 * LANDMARKS]
    return np.compress(on_the_map(state, items), items)[:LANDMARKS]


router = APIRouter(tags=["exploring"])


class MapQuery(Strict):
    user: Id | None = Field(None, description="Whose trajectory to give.")
    steps: int = Field(12, ge=1, le=50, description="How many of the user's last events it covers.")
    include: list[Id] = Field(default_factory=list, max_length=100, description="More items to place.")


class Place(FoundItem):
    x: float
    y: float


class Waypoint(TypedDict):
    item: str
    timestamp: float
    x: float
    y: float


class Map(TypedDict):
    items: list[Place]
    trajectory: list[Waypoint]
    model: str | None


@router.get("/v1/map", response_model=Map)
async def item_map(engine: Live, request: Request, asked: Annotated[MapQuery, Query()]) -> Json:
    """The 500 most active items in two dimensions, by t-SNE, and where a user stood after each event, oldest first."""
    ranker = engine.ranker
    state, graph = ranker.state, ranker.state.graph
    atlas = await request.app.state.mapmaker.atlas_of(state)
    items = await _most_active(state)
    user = -1 if asked.user is None else graph.find_user(asked.user)
    trajectory = _trajectory(atlas, ranker, user, asked.steps) if user >= 0 else []
    named = np.array([graph.items.find(item) for item in (*asked.include, *(step["item"] for step in trajectory))])
    items = np.union1d(items, named[named >= 0]).astype(np.int32)
    items = items[on_the_map(state, items)]
    places = [
        Place(**described(graph, state.signals.by_item, item), x=round(x, 4), y=round(y, 4))
        for item, (x, y) in zip(items.tolist(), place_items(atlas, state, items).tolist(), strict=True)
    ]
    return Json({"items": places, "trajectory": trajectory, "model": state.model})


def _trajectory(atlas: Projection, ranker: Ranker, user: int, steps: int) -> list[Waypoint]:
    graph, history, trajectory = ranker.state.graph, ranker.state.signals.by_user.of(user), []
    for place in range(max(0, len(history) - steps), len(history)):
        item, time = graph.edges.item[history[place]], float(graph.edges.time[history[place]])
        point = place_user(atlas, ranker, history[: place + 1])
        if point is not None and graph.catalogue.shown(item):
            x, y = point.tolist()
            trajectory.append(Waypoint(item=graph.items.names[item], timestamp=time, x=round(x, 4), y=round(y, 4)))
    return trajectory


class WalkQuery(Node):
    length: int = Field(10, ge=1, le=80, description="The most edges to follow.")
    seed: Offset | None = None


class Walk(TypedDict):
    edges: list[Edge]


@router.get("/v1/walk", response_model=Walk)
async def walk(engine: Live, asked: Annotated[WalkQuery, Query()]) -> Json:
    """A random walk from a user or an item, like those that CTDNE learns from: no edge is earlier than the last."""
    await engine.reach(asked.min_offset)
    state = engine.state
    edges = sample_walk(state, asked.row(state.graph), asked.user is not None, asked.length, Random(asked.seed))
    return Json({"edges": shown_edges(state.graph, np.array(edges, np.int32))})
