"""Whether people want an item again once they have it, and when. It is learned for each item and its category."""

import numpy as np

from ...storage.compute.arrays import Bytes, Doubles, Floats, Ints, Rows
from ...storage.compute.kernels import inlined, kernel, query_kernel, shared
from ...storage.compute.simd import prefetch
from ...storage.feedback import BROWSING, CONTEXT, OTHER, PURCHASE
from ...storage.graph.graph import Edges
from ..content.index import Postings, last_entry
from ..content.words import CATEGORY
from ..ranking.pipeline import Ranker
from ..ranking.query import Query
from ..signals import pairs
from ..signals.counts import Counts, holder_of
from ..signals.purchases import OCCASION
from ..state.state import State
from .proposals import NO_PROPOSALS, Proposals, Slot, only

WANTED_AGAIN = 0.1  # the share of its buyers who must come back to an item
_PRIOR = 1.5  # buyers. So much a category counts for an item, and the store for a category
_ENOUGH, _SIBLINGS = 40, 64  # buyers, with whom an item needs no category; and how many of its items are read
_USUAL_INTERVAL, _OTHERS = np.log(30 * 86_400.0), 0.3  # where none is known; others' weight beside one's own intervals
_SOONEST, _UNSTEADY = 0.3, 0.5  # the share of its interval at which an unsteady purchase is half due; a prior variance
_LOYAL = 10.0  # repurchases, with which an item counts half as much as it can
_LAPSED = 4.0  # intervals, after which an item is half as likely to be wanted still


@inlined
def is_purchase(edges: Edges, intents: Bytes, purchases: int, edge: int, any_order: bool) -> bool:
    """Of that type. A type that is not browsing or rating counts too, in an order or in a store with no `purchases`.

    With `any_order`, so does every positive event in an order.
    """
    intent, ordered = intents[edges.type[edge]], edges.order[edge] > 0
    bought = intent == PURCHASE or (ordered and any_order) or (intent == OTHER and (ordered or purchases == 0))
    return bought and edges.role[edge] <= CONTEXT


def purchases_among(state: State, numbers: Ints, any_order: bool = False) -> Ints:
    kept, signals = np.empty(len(numbers), np.int32), state.signals
    return kept[: _keep_purchases(state.graph.edges, signals.intents, signals.counts.totals, numbers, any_order, kept)]


@kernel
def _keep_purchases(edges: Edges, intents: Bytes, totals: Rows, numbers: Ints, any_order: bool, kept: Ints) -> int:
    count = 0
    for edge in numbers:
        kept[count] = edge
        count += is_purchase(edges, intents, totals[0]["purchases"], edge, any_order)
    return count


@shared
def _in_category(
    counts: Counts, postings: Postings, category: int, chance: float, interval: float
) -> tuple[float, float]:
    """`habits` for some items of a category together, given those of what lies around it."""
    number, buyers, returners, rebuys, intervals = last_entry(postings, category), 0, 0, 0, 0.0
    for _ in range(_SIBLINGS):
        if number == 0 or buyers > 4 * _ENOUGH:
            break
        entry = postings.entries[number]
        if entry["term"] == category and entry["weight"] > 0:
            node = counts.items[entry["item"]]
            buyers, returners = buyers + node["buyers"], returners + node["returners"]
            rebuys, intervals = rebuys + node["rebuys"], intervals + node["log_intervals"]
        number = entry["earlier"]
    return (returners + _PRIOR * chance) / (buyers + _PRIOR), intervals / rebuys if rebuys else interval


@shared
def habits(counts: Counts, postings: Postings, item: int, prior: float) -> tuple[float, float]:
    """The chance that a buyer comes back, and the log of the usual interval. `prior` is that of an empty store.

    The store informs the item's first category, that its narrowest, and that the item.
    """
    node, totals, interval = counts.items[item], counts.totals[0], _USUAL_INTERVAL
    chance = (totals["returners"] + _PRIOR * prior) / (totals["buyers"] + _PRIOR)
    chance = min(
        chance, (totals["first_returners"] + _PRIOR * prior) / (totals["first_buyers"] + _PRIOR)
    )  # less staples
    first = narrowest = 0
    if node["buyers"] < _ENOUGH:
        for number in range(
            postings.spans[item]["first"], postings.spans[item]["first"] + postings.spans[item]["length"]
        ):
            entry = postings.entries[number]
            if entry["term"] & CATEGORY:
                first = first or number
                narrowest = (
                    number if not narrowest or entry["weight"] >= postings.entries[narrowest]["weight"] else narrowest
                )
    if first != narrowest:
        chance, interval = _in_category(counts, postings, postings.entries[first]["term"], chance, interval)
    if narrowest:
        chance, interval = _in_category(counts, postings, postings.entries[narrowest]["term"], chance, interval)
    chance = (node["returners"] + _PRIOR * chance) / (node["buyers"] + _PRIOR)
    return chance, (node["log_intervals"] + _PRIOR * interval) / (node["rebuys"] + _PRIOR)


@inlined
def is_done_with(counts: Counts, postings: Postings, user: int, item: int) -> bool:
    """Whether the user has bought or rated the item, and is unlikely to want it again."""
    facts = pairs.facts_of(counts.pairs, holder_of(counts, user), item)
    if facts & (pairs.BOUGHT | pairs.AGAIN) != pairs.BOUGHT:
        return False
    return habits(counts, postings, item, 0.0)[0] < WANTED_AGAIN


def without_done(state: State, query: Query, proposals: Proposals) -> Proposals:
    """The items that the user is done with get a score of 0, also those bought in the query's own events."""
    counts = state.signals.counts
    if query.user >= 0:
        _clear_done(counts, state.postings, int(query.user), proposals.items, proposals.scores)
    if (history := query.history) is not None:
        intents = state.signals.intents[history.type]
        had = history.item[(intents != BROWSING) & ((intents != OTHER) | (counts.totals[0]["purchases"] == 0))]
        done = had[habits_of(state, had, 0.0)[0] < WANTED_AGAIN]
        proposals.scores[np.isin(proposals.items, done)] = 0
    return proposals


@query_kernel
def _clear_done(counts: Counts, postings: Postings, user: int, items: Ints, scores: Floats) -> None:
    for item in items:
        prefetch(counts.pairs, pairs.home(counts.pairs, holder_of(counts, user), item), 0)
    for place, item in enumerate(items):
        scores[place] *= not is_done_with(counts, postings, user, item)


def habits_of(state: State, items: Ints, prior: float) -> Doubles:
    """[2, items]: `habits` for each."""
    _fill_habits(state.signals.counts, state.postings, items, prior, out := np.empty((2, len(items))))
    return out


@kernel
def _fill_habits(counts: Counts, postings: Postings, items: Ints, prior: float, out: Doubles) -> None:
    for place, item in enumerate(items):
        out[0, place], out[1, place] = habits(counts, postings, item, prior)


def buy_again(ranker: Ranker, slot: Slot) -> Proposals:
    """All of a user's purchases, by how due they are, less those that are known not to be bought twice."""
    state, query = ranker.state, slot.query
    if query.user < 0 or not len(numbers := purchases_among(state, state.signals.by_user.of(query.user))):
        return NO_PROPOSALS
    edges = state.graph.edges
    numbers = numbers[edges.item[numbers].argsort(kind="stable")]
    bought, times, orders = edges.item[numbers], edges.time[numbers], edges.order[numbers]
    same, gaps = bought[1:] == bought[:-1], np.diff(times)
    apart = same & np.where((orders[1:] > 0) & (orders[:-1] > 0), orders[1:] != orders[:-1], gaps > OCCASION)
    lasts, owners = np.flatnonzero(np.append(~same, True)), np.cumsum(~same)[apart]
    items, rebuys = bought[lasts], np.bincount(owners, minlength=len(lasts))
    chance, usual = habits_of(state, items, 0.5)
    own, squares = (np.bincount(owners, np.log1p(gaps[apart]) ** power, len(lasts)) for power in (1, 2))
    unsteadiness = np.sqrt((np.maximum(squares - own**2 / np.maximum(rebuys, 1), 0) + _UNSTEADY) / (rebuys + 1))
    waited = 1 + np.maximum((state.signals.clock if query.at is None else query.at) - times[lasts], 0)
    waited /= np.exp((own + _OTHERS * usual) / (rebuys + _OTHERS))  # now in intervals
    due = waited**2 / (waited**2 + np.maximum(1 - unsteadiness, _SOONEST) ** 2) / (1 + (waited / _LAPSED) ** 2)
    scores = due * (rebuys + chance) / (rebuys + chance + _LOYAL)
    proposals = Proposals(items, np.maximum(scores, 1e-30).astype(np.float32), items)
    return only(proposals, ((chance >= WANTED_AGAIN) | (rebuys > 0)) & ranker.eligible(query, items))
