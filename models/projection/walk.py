"""One temporal walk on the live graph, to look at. Unlike training's walks, it needs no index of the whole graph."""

from bisect import bisect_right
from random import Random

from ...storage.compute.arrays import Ints
from ...storage.graph.graph import Graph
from ..state.state import State

_ATTEMPTS = 8  # at a walk of full length, and at each step, at an edge that may be shown


def sample_walk(state: State, node: int, is_user: bool, length: int, random: Random) -> list[int]:
    """Up to `length` edges. The first leaves `node`, and each other is drawn uniformly from those after the one before.

    Most walks soon reach the present and end, so this is the longest of a few.
    """
    return max((_walk(state, node, is_user, length, random) for _ in range(_ATTEMPTS)), key=len)


def _walk(state: State, node: int, is_user: bool, length: int, random: Random) -> list[int]:
    graph, signals = state.graph, state.signals
    walk: list[int] = []

    def order(edge: int) -> tuple[float, int]:
        return graph.edges.time[edge], edge

    while len(walk) < length:
        choices = (signals.by_user if is_user else signals.by_item).of(node)
        edge = _draw(graph, choices[bisect_right(choices, order(walk[-1]), key=order) :] if walk else choices, random)
        if edge is None:
            break
        walk.append(edge)
        user = int(graph.edges.user[edge])
        node, is_user = int(graph.edges.item[edge]) if is_user else graph.merged_into.owner(user), not is_user
    return walk


def _draw(graph: Graph, choices: Ints, random: Random) -> int | None:
    for place in random.sample(range(len(choices)), min(_ATTEMPTS, len(choices))):
        edge = int(choices[place])
        if graph.edges.user[edge] not in graph.gone and graph.catalogue.shown(graph.edges.item[edge]):
            return edge
    return None
