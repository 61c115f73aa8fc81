"""JODIE and CTDNE in a query: encoding the user into query vectors, retrieving by them, and their features."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Floats, Ints, Rows, zeros
from ...storage.compute.dense import add_products, add_scaled, dot, no_sums, products
from ...storage.compute.kernels import inlined, query_kernel, shared
from ...storage.compute.simd import LANES, load, prefetch_row, store, total
from ..jodie.cells import USER_GAP, Weights, log_gap, scaled
from ..signals.counts import Counts
from ..signals.popularity import SLOW, log_count
from ..state.state import State
from .candidates import Retrieval, offer
from .features import PLAIN, Feature, transform, transforms_of
from .history_features import HistoryFeatures, past_row
from .query import Query
from .retrieval import RetrievalSource, take


class JodieFeature(Feature):
    """From `JODIE_USER` to `CTDNE_RECENT`, each is the product of a vector of the candidate's with a query vector."""

    JODIE = PLAIN, "jodie"  # its `jodie_score`
    JODIE_GAP = PLAIN, "jodie"  # that with its popularity, less the best of any active item
    JODIE_STAY = PLAIN, "jodie"  # for the last item, the log-odds that it comes again
    JODIE_USER = PLAIN, "jodie"
    JODIE_LAST = PLAIN, "jodie"
    STATIC_LAST = PLAIN, "jodie"
    STATIC_LONG_TERM = PLAIN, "jodie"
    CTDNE_USER = PLAIN, "ctdne"
    CTDNE_LAST = PLAIN, "ctdne"
    CTDNE_RECENT = PLAIN, "ctdne"
    ITEM_TRAINED = PLAIN, "trending"


# The query vectors. The first four are the prediction layer's inputs, in its order.
PROJECTED, LAST_DYNAMIC, LAST_STATIC, USER_CTDNE, PREDICTED, GAINED, MEAN_STATIC, LAST_CTDNE, MEAN_CTDNE = range(9)
_TRANSFORMS = transforms_of(JodieFeature)
_AVERAGED = 64  # the last items, in the means
_NEIGHBOURED, _NEIGHBOUR_STEP = 2, 0.1  # the last items whose neighbours are offered; what each further one loses
_PREFETCHED = 6  # items


class EncodedUser(NamedTuple):
    """JODIE's query buffers."""

    vectors: Floats  # the query vectors
    logits: Rows  # one row: that the user will `stay` on the last item, and the `best` active item's retrieval score


class ItemVectors(NamedTuple):
    dynamic: Floats  # by graph row
    static: Floats
    ctdne_rows: Ints
    ctdne: Floats  # by the version's row


class JodieModel:
    def __init__(self, state: State, features: Floats) -> None:
        self._state, self._features = state, features
        vectors = zeros((MEAN_CTDNE + 1, state.version.statics.items.shape[1]), np.float32)
        self.user = EncodedUser(vectors, np.zeros(1, [("stay", "f4"), ("best", "f4")]))

    def item_vectors(self) -> ItemVectors:
        vectors = self._state.jodie.vectors
        return ItemVectors(vectors.items, vectors.statics, vectors.item_rows, self._state.version.statics.items)

    def retrieve(self, search: Retrieval, query: Query) -> None:
        jodie, version, user, known = self._state.jodie, self._state.version, self.user, query.user >= 0
        user.vectors[PROJECTED] = self._state.user_vector(query.user, query.history)[0]
        user.vectors[USER_CTDNE] = version.statics.users[jodie.vectors.user_rows[query.user] if known else 0]
        self._items, neighbours = self.item_vectors(), version.statics.neighbours
        _encode_and_retrieve(search, user, version.jodie, self._items, neighbours, jodie.vectors.graph_items)

    def featurize(self, search: Retrieval, items: Ints) -> None:
        _featurize(self.user, self._items, search.history, search.counts, items, self._features)


@inlined
def jodie_score(user: EncodedUser, items: ItemVectors, item: int) -> float:
    """If the user moves on: the log of how much likelier this item is than its popularity says, up to a constant."""
    static = products(user.vectors, PREDICTED, items.static, item)
    return total(static + products(user.vectors, GAINED, items.dynamic, item))


@query_kernel
def _encode_and_retrieve(
    search: Retrieval, user: EncodedUser, weights: Weights, items: ItemVectors, neighbours: Ints, graph_items: Ints
) -> None:
    _encode_history(search.history, user.vectors, items)
    _predict(search.history, user, weights)
    offered = _offer_active_items(search, user, items)
    if search.history.summary[0]["distinct"] and not search.eligibility.restricted:
        take(search, RetrievalSource.JODIE, offered)
        take(search, RetrievalSource.CTDNE, _offer_neighbours(search, items.ctdne_rows, neighbours, graph_items))


@shared
def _encode_history(history: HistoryFeatures, vectors: Floats, items: ItemVectors) -> None:
    """The last item's three vectors, and means over the recent items, weighted by long-term and short-term recency."""
    recent, long_terms, short_terms = history.past[1 : min(history.summary[0]["distinct"], _AVERAGED) + 1], 1e-9, 1e-9
    vectors[LAST_DYNAMIC:USER_CTDNE] = vectors[PREDICTED:] = 0
    for last in recent[:1]:
        add_scaled(vectors, LAST_DYNAMIC, 1.0, items.dynamic, last["item"])
        add_scaled(vectors, LAST_STATIC, 1.0, items.static, last["item"])
        add_scaled(vectors, LAST_CTDNE, 1.0, items.ctdne, items.ctdne_rows[last["item"]])
    for past in recent:
        long_terms, short_terms = long_terms + past["long_term"], short_terms + past["short_term"]
    for past in recent:
        add_scaled(vectors, MEAN_STATIC, past["long_term"] / long_terms, items.static, past["item"])
        add_scaled(vectors, MEAN_CTDNE, past["short_term"] / short_terms, items.ctdne, items.ctdne_rows[past["item"]])


@shared
def _predict(history: HistoryFeatures, user: EncodedUser, weights: Weights) -> None:
    """Project the user's dynamic vector to the query's time, and run JODIE's prediction layer."""
    vectors, summary, size, inputs = user.vectors, history.summary[0], user.vectors.shape[1], PREDICTED
    gap = scaled(weights.scaling, USER_GAP, log_gap(summary["at"], summary["last_time"]))
    for column in range(size):
        vectors[PROJECTED, column] *= 1 + weights.drift[0, column] * gap
    user.logits[0]["stay"] = weights.stay[inputs, 0]
    for row in range(inputs):
        user.logits[0]["stay"] += dot(vectors, row, weights.stay, row)
    for column in range(0, size, LANES):
        predicted = load(weights.predictor, inputs * size, column)
        for row in range(inputs):
            sums = add_products(no_sums(), vectors, (row, row, row, row), weights.predictor, row * size, column)
            predicted = predicted + sums[0]
        store(vectors, PREDICTED, column, predicted)
        store(vectors, GAINED, column, predicted * load(weights.gain, 0, column))


@inlined
def _offer_active_items(search: Retrieval, user: EncodedUser, items: ItemVectors) -> int:
    counts, totals = search.counts, search.counts.totals[0]
    offered, best, seen = 0, -1e30, np.log(search.history.summary[0]["seen_odds"])
    for index in range(totals["pooled"]):
        item, coming = counts.pool[index], counts.pool[min(index + _PREFETCHED, totals["pooled"] - 1)]
        prefetch_row(items.static, coming)
        prefetch_row(items.dynamic, coming)
        score = jodie_score(user, items, item) + log_count(counts.items[item]["slow"], totals["ticks"], SLOW)
        score += seen * (past_row(search.history, item) > 0)
        offered, best = offer(search, offered, item, score), max(best, score)
    user.logits[0]["best"] = best
    return offered


@inlined
def _offer_neighbours(search: Retrieval, ctdne_rows: Ints, neighbours: Ints, graph_items: Ints) -> int:
    """The unseen items that CTDNE puts nearest to the last ones."""
    history, offered = search.history, 0
    for back in range(1, min(history.summary[0]["distinct"], _NEIGHBOURED) + 1):
        for place, neighbour in enumerate(neighbours[ctdne_rows[history.past[back]["item"]]]):
            item = graph_items[neighbour] - 1
            if item >= 0 and past_row(history, item) == 0:
                offered = offer(search, offered, item, -_NEIGHBOUR_STEP * place * back)
    return offered


@query_kernel
def _featurize(
    user: EncodedUser, items: ItemVectors, history: HistoryFeatures, counts: Counts, candidates: Ints, out: Floats
) -> None:
    vectors, logits, ticks = user.vectors, user.logits[0], counts.totals[0]["ticks"]
    for slot, item in enumerate(candidates):
        coming = candidates[min(slot + _PREFETCHED, len(candidates) - 1)]
        prefetch_row(items.dynamic, coming)
        prefetch_row(items.static, coming)
        prefetch_row(items.ctdne, items.ctdne_rows[coming])
        score, row = jodie_score(user, items, item), items.ctdne_rows[item]
        out[JodieFeature.JODIE, slot] = score
        out[JodieFeature.JODIE_GAP, slot] = score + log_count(counts.items[item]["slow"], ticks, SLOW) - logits["best"]
        out[JodieFeature.JODIE_STAY, slot] = logits["stay"] * (past_row(history, item) == 1)
        out[JodieFeature.JODIE_USER, slot] = dot(vectors, PROJECTED, items.dynamic, item)
        out[JodieFeature.JODIE_LAST, slot] = dot(vectors, LAST_DYNAMIC, items.dynamic, item)
        out[JodieFeature.STATIC_LAST, slot] = dot(vectors, LAST_STATIC, items.static, item)
        out[JodieFeature.STATIC_LONG_TERM, slot] = dot(vectors, MEAN_STATIC, items.static, item)
        out[JodieFeature.CTDNE_USER, slot] = dot(vectors, USER_CTDNE, items.ctdne, row)
        out[JodieFeature.CTDNE_LAST, slot] = dot(vectors, LAST_CTDNE, items.ctdne, row)
        out[JodieFeature.CTDNE_RECENT, slot] = dot(vectors, MEAN_CTDNE, items.ctdne, row)
        out[JodieFeature.ITEM_TRAINED, slot] = row > 0
    transform(out, _TRANSFORMS, len(candidates))
