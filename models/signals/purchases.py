"""Counting who buys each item, and who comes back to buy it again."""

import numpy as np

from ...storage.compute.kernels import inlined
from ...storage.feedback import BROWSING, OTHER, PURCHASE, RATING
from ...storage.graph.graph import Edges
from . import pairs
from .counts import Counts, holder_of

OCCASION = 1_800.0  # seconds. Two purchases that are closer, and not in different orders, are one
_OFTEN = 2  # purchases of an item, after which another one with no order is a return however soon it comes
_FIRST = 3  # of an item's buyers, and of those who return


@inlined
def count_purchase(counts: Counts, edges: Edges, edge: int, intent: int, known: int) -> None:
    """For a positive edge, whose pair had the facts `known` before it."""
    totals, item, holder = counts.totals[0], edges.item[edge], holder_of(counts, edges.user[edge])
    if intent == BROWSING or (intent == OTHER and totals["purchases"] and not edges.order[edge]):
        return
    node, previous, times = counts.items[item], pairs.verdict_in(known), pairs.count_in(known)
    if intent == PURCHASE:
        earlier, _ = pairs.add(
            counts.pairs, holder, item + pairs.PURCHASES, pairs.of_edge(edges, edge, True, True), edges
        )
        totals["pairs"] += earlier == 0
        totals["purchases"] += 1
        previous, times = pairs.verdict_in(earlier), pairs.count_in(earlier)
    if not known & pairs.BOUGHT:
        pairs.raise_flags(counts.pairs, holder, item, pairs.BOUGHT)
        node["buyers"] += 1
        totals["buyers"] += 1
        totals["first_buyers"] += node["buyers"] <= _FIRST
    elif intent != RATING and previous >= 0:
        returned = is_new_occasion(edges, previous, edge)
        if returned:
            node["rebuys"] += 1
            node["log_intervals"] += np.log(np.float32(1 + abs(edges.time[edge] - edges.time[previous])))
            totals["rebuys"] += 1
        if (returned or (times >= _OFTEN and not edges.order[edge])) and not known & pairs.AGAIN:
            pairs.raise_flags(counts.pairs, holder, item, pairs.AGAIN)
            node["returners"] += 1
            totals["returners"] += 1
            totals["first_returners"] += node["returners"] <= _FIRST


@inlined
def is_new_occasion(edges: Edges, previous: int, edge: int) -> bool:
    if edges.order[previous] and edges.order[edge]:
        return edges.order[previous] != edges.order[edge]
    return abs(edges.time[edge] - edges.time[previous]) > OCCASION
