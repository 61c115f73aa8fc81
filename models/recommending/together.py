"""What completes a basket: the items that recent baskets hold with the given ones more often than chance would have it.

Baskets are read from the graph when they are asked for, so they follow erasures and merges at once.
"""

from typing import NamedTuple

import numpy as np

from ...storage.compute.accumulator import Accumulator, accumulate, take_total
from ...storage.compute.arrays import Bytes, Floats, Ints, Rows
from ...storage.compute.kernels import inlined, kernel
from ...storage.graph.adjacency import count_up_to
from ...storage.graph.graph import Edges
from ..content.index import Postings
from ..content.search import cosines, set_profile
from ..ranking.content_model import Taste
from ..ranking.history_features import CROWD, link_share, support_needed
from ..ranking.pipeline import Ranker
from ..ranking.query import NO_ITEMS, Query
from ..signals import links
from ..signals.counts import Counts
from ..signals.popularity import SLOW, log_count
from .proposals import NO_PROPOSALS, Proposals, Slot, best, only, summed
from .repurchase import is_purchase, purchases_among
from .similar import similar_to

_SUBJECTS = 16  # the last items of a cart
_SCANNED = 8_192  # of an item's last events, among which its purchases are looked for
_BASKETS, _ALL_BASKETS = 200, 800  # the last ones of one item, and of all together
_REACH = 256  # of a user's events on each side of a purchase
_MOMENT = 60.0  # seconds, within which one user's purchases that name no order are one basket
_ORDER_SECONDS = 86_400.0  # within which the lines of an order are looked for
_LENDERS, _LIKE_ENOUGH = 12, 0.12  # similar items, whose baskets stand in where an item has too few
_HALF_WEIGHT = 50  # baskets back. One also weighs less by the square roots of its size, and of its buyer's baskets
_CHANCE = 0.5  # so much of an item's chance of being in another basket is taken off its chance in these
_LEAST_LIFT = 1.2  # times that chance, which an item must exceed by a standard error
_EXCESS = 4.0  # a score is at most so many times what it exceeds that by
_KEPT = 256  # items for each of a cart, beyond those that are excluded
_COOCCURRENCE, _POPULARITY = 0.7, 0.15  # a weight, and an exponent
_OBSCURE = 0.3  # the recent people that every item counts as having


class _Baskets(NamedTuple):
    """Some purchases of one item, by buyer."""

    edges: Ints
    users: Ints
    weights: Floats
    all: int  # how many there have been


def together(ranker: Ranker, slot: Slot) -> Proposals:
    """Where that gives too few, the baskets of items like the last one add more, with lower scores."""
    subjects = slot.items[-_SUBJECTS:]
    found = summed([_bought_with(ranker, slot, item, [item], len(subjects)) for item in subjects.tolist()])
    found = only(found, ranker.eligible(slot.query, found.items))
    if len(found.items) >= slot.size or not len(subjects):
        return found
    like = similar_to(ranker, Query(), int(subjects[-1]))
    lenders = like.items[(order := best(like.scores, _LENDERS))[like.scores[order] >= _LIKE_ENOUGH]]
    lent = _bought_with(ranker, slot, int(subjects[-1]), lenders.tolist(), len(lenders))
    lent = only(lent, ranker.eligible(slot.query, lent.items) & ~np.isin(lent.items, np.append(found.items, lenders)))
    lent = Proposals(lent.items, lent.scores * found.scores.min(initial=1), np.full(len(lent.items), -1, np.int32))
    return summed([found, lent])


def _bought_with(ranker: Ranker, slot: Slot, subject: int, items: list[int], parts: int) -> Proposals:
    """From the baskets of `items`, each of which may have one of so many `parts` of all that are read."""
    state, found = ranker.state, ranker.content.accumulator()
    graph, signals, most = state.graph, state.signals, min(_BASKETS, _ALL_BASKETS // max(parts, 1))
    lists = [purchases_among(state, signals.by_item.of(item)[-_SCANNED:], any_order=True)[-most:] for item in items]
    if not len(edges := np.sort(np.concatenate([NO_ITEMS, *lists]))[::-1]):
        return NO_PROPOSALS
    users = graph.edges.user[edges]
    if graph.merged_into:
        users = np.fromiter(map(graph.merged_into.owner, users.tolist()), np.int32)
    _, person, baskets = np.unique(users, return_inverse=True, return_counts=True)
    weights = (1 / np.sqrt(baskets[person]) / (1 + np.arange(len(edges)) / _HALF_WEIGHT)).astype(np.float32)
    order, scores = users.argsort(kind="stable"), np.empty(min(len(found.sums), 2 * _REACH * len(edges)), np.float32)
    arrays = graph.edges, signals.counts, (signals.by_user.spans, signals.by_user.arena), signals.intents
    nodes = signals.counts.items
    ever = int(nodes["buyers"][items].sum() + nodes["rebuys"][items].sum())
    size = _count(*arrays, _Baskets(edges[order], users[order], weights[order], ever), found, scores)
    if slot.query.selection:
        scores[:size] *= slot.query.selection.mask.take(found.rows[:size])
    kept = best(scores[:size], _KEPT + slot.size + len(slot.query.excluded))
    kept = np.sort(kept[scores[kept] > 0])
    others, scores = found.rows[kept], scores[kept]
    _favour_kindred(signals.counts, state.postings, ranker.content.taste, subject, others, scores)
    return Proposals(others, scores, np.full(len(kept), subject, np.int32))


@inlined
def _shares_basket(edges: Edges, edge: int, other: int) -> bool:
    if edges.order[edge] or edges.order[other]:
        return edges.order[edge] == edges.order[other]
    return abs(edges.time[edge] - edges.time[other]) <= _MOMENT


@inlined
def _around(edges: Edges, history: Ints, edge: int) -> slice:
    """The part of a user's history in which the rest of a purchase's basket can be."""
    place, span = (
        count_up_to(history, edges.time, edges.time[edge], edge),
        _ORDER_SECONDS if edges.order[edge] else _MOMENT,
    )
    first, stop = place, place
    while first > max(0, place - _REACH) and edges.time[history[first - 1]] >= edges.time[edge] - span:
        first -= 1
    while stop < min(len(history), place + _REACH) and edges.time[history[stop]] <= edges.time[edge] + span:
        stop += 1
    return slice(first, stop)


@kernel
def _count(
    edges: Edges,
    counts: Counts,
    by_user: tuple[Rows, Ints],
    intents: Bytes,
    baskets: _Baskets,
    found: Accumulator,
    scores: Floats,
) -> int:
    """Leaves the baskets' items in `found.rows`, with their `scores`, and returns how many there are."""
    (spans, arena), totals = by_user, counts.totals[0]
    size, weights, places, own, squares, lines = 0, 1e-9, 0.0, 0.0, 0.0, 0
    for number, edge in enumerate(baskets.edges):
        user = baskets.users[number]
        history = arena[spans[user]["start"] : spans[user]["start"] + spans[user]["length"]]
        near = history[_around(edges, history, edge)]
        length = 0
        for other in near:
            length += _shares_basket(edges, edge, other) and is_purchase(
                edges, intents, totals["purchases"], other, True
            )
        lines += length
        if length > 1:
            weight = baskets.weights[number] / np.sqrt(length)
            own *= number > 0 and baskets.users[number - 1] == user
            squares, own = squares + weight * (2 * own + weight), own + weight  # of each buyer's weight
            weights, places = weights + weight, places + weight * length
            for other in near:
                if _shares_basket(edges, edge, other) and is_purchase(edges, intents, totals["purchases"], other, True):
                    size = accumulate(found, size, edges.item[other], weight, user)
    bought = totals["buyers"] + totals["rebuys"] + 1
    elsewhere = max(bought - lines * baskets.all / len(baskets.edges), 0)  # purchases in other baskets
    for place, item in enumerate(found.rows[:size]):
        sold, people = counts.items[item]["buyers"] + counts.items[item]["rebuys"], found.sums[item]["givers"]
        chance = take_total(found, item) / weights
        share = (max(sold - chance * baskets.all, 0) + sold / bought) / (elsewhere + 1)
        by_chance = min(share * places / weights, 1.0)
        trust = (people - 1) / (people - 0.5) if totals["people"] >= CROWD else people / (people + 1)
        error = np.sqrt(by_chance * (1 - by_chance) * squares) / weights
        scores[place] = trust * min(chance - _CHANCE * by_chance, _EXCESS * (chance - _LEAST_LIFT * by_chance - error))
    return size


@kernel
def _favour_kindred(
    counts: Counts, postings: Postings, taste: Taste, subject: int, items: Ints, scores: Floats
) -> None:
    """Among the items that are bought with one, raise those chosen right beside it, of the same range, or in season."""
    taste.items[0], support, ticks = subject, support_needed(counts, subject), counts.totals[0]["ticks"]
    set_profile(taste.profile, postings, taste.items[:1])
    for place, item in enumerate(items):
        beside = link_share(counts, subject, links.OCCURS_AFTER, item, support)
        beside += link_share(counts, subject, links.OCCURS_BEFORE, item, support)
        season = (np.exp(log_count(counts.items[item]["slow"], ticks, SLOW)) + _OBSCURE) ** _POPULARITY
        scores[place] += min(_COOCCURRENCE * beside, scores[place])
        scores[place] *= season * (1 + cosines(taste.profile, postings, item)[0])
