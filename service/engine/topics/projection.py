"""A 2-D projection of the items with a user's path across it, and a sample temporal walk."""

import asyncio
import weakref
from functools import cached_property, partial
from random import Random
from typing import TypedDict

import numpy as np
from pydantic import Field

from ....models.projection.places import LANDMARKS, Projection, on_the_map, place_items, place_user, vectors_of
from ....models.projection.tsne import tsne
from ....models.projection.walk import sample_walk
from ....models.ranking.pipeline import Ranker
from ....models.state.state import State
from ....storage.compute.arrays import Ints
from ..requests.fields import Id, Offset, Strict
from ..requests.nodes import Node
from .neighbors import Edge, shown_edges
from .search import SEARCHED, FoundItem, found_item, most_active
from .topic import Topic

_GROWTH = 1.25  # of the events, before the projection is fitted again


class ProjectionCache:
    """Keeps one projection until the state is rebuilt or has grown, so that points stay put between requests."""

    def __init__(self) -> None:
        self._fitting = asyncio.Lock()
        self._fitted: tuple[weakref.ref[State], int, Projection] | None = None

    async def current(self, state: State) -> Projection:
        async with self._fitting:
            if not self._fitted or self._fitted[0]() is not state or state.signals.applied > _GROWTH * self._fitted[1]:
                edges, items = state.signals.applied, await _mapped_items(state)
                vectors = vectors_of(state, items)
                projection = Projection(items, vectors, await asyncio.to_thread(tsne, vectors))
                self._fitted = weakref.ref(state), edges, projection
            return self._fitted[2]


async def _mapped_items(state: State) -> Ints:
    items = await most_active(state.signals.by_item, SEARCHED)
    items = items[state.graph.catalogue.shown(items)][: 8 * LANDMARKS]
    return np.compress(on_the_map(state, items), items)[:LANDMARKS]


class MapQuery(Strict):
    user: Id | None = Field(default=None, description="Whose trajectory to give.")
    steps: int = Field(default=12, ge=1, le=50, description="How many of the user's last events it covers.")
    include: list[Id] = Field(default_factory=list, max_length=100, description="More items to place.")


class Place(FoundItem):
    x: float
    y: float


class Waypoint(TypedDict):
    item: str
    timestamp: float
    x: float
    y: float


class MapReply(TypedDict):
    items: list[Place]
    trajectory: list[Waypoint]
    model: str | None


def _trajectory(projection: Projection, ranker: Ranker, user: int, steps: int) -> list[Waypoint]:
    graph, history, trajectory = ranker.state.graph, ranker.state.signals.by_user.of(user), []
    for place in range(max(0, len(history) - steps), len(history)):
        item, time = graph.edges.item[history[place]], float(graph.edges.time[history[place]])
        point = place_user(projection, ranker, history[: place + 1])
        if point is not None and graph.catalogue.shown(item):
            x, y = point.tolist()
            trajectory.append(Waypoint(item=graph.items.names[item], timestamp=time, x=round(x, 4), y=round(y, 4)))
    return trajectory


class WalkQuery(Node):
    length: int = Field(default=10, ge=1, le=80, description="The most edges to follow.")
    seed: Offset | None = None


class Walk(TypedDict):
    edges: list[Edge]


class ProjectionTopic(Topic):
    @cached_property
    def _projections(self) -> ProjectionCache:
        return ProjectionCache()

    async def item_map(self, asked: MapQuery) -> MapReply:
        """The 500 most active items in two dimensions, by t-SNE, and a user's place after each event, oldest first."""
        return await self._on_one_state(partial(self._map, asked))

    async def _map(self, asked: MapQuery, state: State) -> MapReply:
        ranker, graph = self._live.ranker, state.graph
        projection, items = await self._projections.current(state), await _mapped_items(state)
        user = -1 if asked.user is None else graph.find_user(asked.user)
        trajectory = _trajectory(projection, ranker, user, asked.steps) if user >= 0 else []
        named = np.array([graph.items.find(item) for item in (*asked.include, *(step["item"] for step in trajectory))])
        items = np.union1d(items, named[named >= 0]).astype(np.int32)
        items = items[on_the_map(state, items)]
        places = [
            Place(**found_item(state, item), x=round(x, 4), y=round(y, 4))
            for item, (x, y) in zip(items.tolist(), place_items(projection, state, items).tolist(), strict=True)
        ]
        return {"items": places, "trajectory": trajectory, "model": state.model}

    async def walk(self, asked: WalkQuery) -> Walk:
        """A random walk from a user or an item, like those that CTDNE learns from: no edge is earlier than the last."""
        await self._live.reach(asked.min_offset)
        state = self._live.state
        edges = sample_walk(state, asked.row(state.graph), asked.user is not None, asked.length, Random(asked.seed))
        return {"edges": shown_edges(state.graph, np.array(edges, np.int32))}
