"""A user's or an item's events, a page at a time."""

import math
from bisect import bisect_left, bisect_right
from typing import NotRequired, TypedDict

from pydantic import Field

from ....storage.compute.arrays import Ints
from ....storage.graph.graph import Graph
from ..requests.fields import Count, Timestamp
from ..requests.nodes import Node
from .topic import Topic


class NeighborsQuery(Node):
    since: Timestamp | None = Field(default=None, description="Inclusive.")
    until: Timestamp | None = Field(default=None, description="Inclusive.")
    limit: Count = 100
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,14}(\.[0-9]{1,30})?(e-[0-9]{1,3})?_[0-9]{1,10}$")


class Edge(TypedDict):
    user: str
    item: str
    timestamp: float
    type: str | None
    value: float | None
    label: int | None
    order: NotRequired[str]


class Neighbors(TypedDict):
    edges: list[Edge]
    cursor: str | None


class NeighborTopic(Topic):
    async def neighbors(self, asked: NeighborsQuery) -> Neighbors:
        """A node's events, newest first. Pass a reply's `cursor` to get the next page."""
        await self._live.reach(asked.min_offset)
        graph, signals = self._live.state.graph, self._live.state.signals
        if (row := asked.find(graph)) < 0:
            return {"edges": [], "cursor": None}
        numbers = (signals.by_item if asked.user is None else signals.by_user).of(row)
        time_of = graph.edges.time.__getitem__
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
        return {"edges": edges, "cursor": cursor}


def _up_to_last_shown(graph: Graph, numbers: Ints) -> int:
    """The length of `numbers` without its trailing edges of deleted items and erased users, which may be many."""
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
    numbers = numbers[graph.catalogue.present(graph.edges.item[numbers])]
    return named_edges(graph, numbers[[user not in graph.gone for user in graph.edges.user[numbers].tolist()]])


def named_edges(graph: Graph, numbers: Ints) -> list[Edge]:
    edges, users, items, types = graph.edges, graph.users.names, graph.items.names, graph.types.names
    columns, named = (edges.user, edges.item, edges.time, edges.type, edges.value, edges.label, edges.order), []
    for user, item, time, kind, value, label, order in zip(*(each[numbers].tolist() for each in columns), strict=True):
        edge: Edge = {
            "user": users[graph.merged_into.get(user, user)],
            "item": items[item],
            "timestamp": time,
            "type": types[kind] or None,
            "value": None if math.isnan(value) else float(f"{value:.7g}"),
            "label": None if label < 0 else label,
        }
        if order:
            edge["order"] = graph.orders.names[order]
        named.append(edge)
    return named
