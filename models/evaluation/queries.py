"""Walking a stretch of the stream, asking for each event before it is applied. Training and evaluation share this."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Indexes, Ints, Longs
from ...storage.feedback import TARGET
from ...storage.graph.graph import Graph
from ..ranking.query import Query
from ..state.state import State


class EvaluationQuery(NamedTuple):
    applied: int  # how many edges the state has seen when it is asked
    edge: int  # the answer
    early: bool  # asked just after the user's previous event, not at the answer's own time
    goal: int = -1  # the event type whose ranker it is an example for


def targets_in(graph: Graph, start: int, stop: int, most: int, seed: int = 0) -> Ints:
    """The edges of a target type in this range, low ratings among them, or a random `most` of them, in order."""
    return sampled(start + np.flatnonzero(graph.type_roles[graph.edges.type[start:stop]] == TARGET), most, seed)


def likes_in(graph: Graph, start: int, stop: int, most: int, seed: int = 0) -> Ints:
    """The same without low ratings. These are what a ranker is trained and judged on."""
    return sampled(start + np.flatnonzero(graph.edges.role[start:stop] == TARGET), most, seed)


def sampled(edges: Indexes, most: int, seed: int = 0) -> Ints:
    """All of them, or a random `most`, in order."""
    if len(edges) > most:
        edges = np.sort(np.random.default_rng(seed).choice(edges, most, replace=False))
    return edges.astype(np.int32)


def previous_edges(users: Ints | Longs) -> Ints:
    """For each edge, the one before it with the same entry of `users`, or -1."""
    order = np.argsort(users, kind="stable")
    same = users[order[1:]] == users[order[:-1]]
    previous = np.full(len(users), -1, np.int32)
    previous[order[1:][same]] = order[:-1][same]
    return previous


def at_own_time(edges: Ints) -> list[EvaluationQuery]:
    return [EvaluationQuery(edge, edge, False) for edge in edges.tolist()]


def after_previous(graph: Graph, edges: Ints, start: int, leads: Indexes | int = 1) -> list[EvaluationQuery]:
    """Queries just after the event of each edge's user that is `leads` before it, or their first from `start` on."""
    previous = previous_edges(graph.edges.user[start : edges.max(initial=0) + 1])
    earlier = previous[edges - start]
    for lead in range(1, np.max(leads, initial=1)):
        earlier = np.where((earlier >= 0) & (previous[earlier] >= 0) & (lead < leads), previous[earlier], earlier)
    pairs = zip(earlier.tolist(), edges.tolist(), strict=True)
    return [EvaluationQuery(start + before + 1, edge, True) for before, edge in pairs if before >= 0]


def ask(states: Sequence[State], queries: Sequence[EvaluationQuery]) -> Iterator[tuple[EvaluationQuery, Query, int]]:
    """Advance `states` to each query in turn, and yield it with its query and the right item."""
    edges = states[0].graph.edges
    for asked in sorted(queries):
        for state in states:
            if state.signals.applied > asked.applied:
                raise ValueError("the state has already seen what it is to be asked about")
            state.advance(asked.applied)
        at = edges.time[asked.applied - 1 if asked.early else asked.edge]
        yield asked, Query(int(edges.user[asked.edge]), float(at)), int(edges.item[asked.edge])
