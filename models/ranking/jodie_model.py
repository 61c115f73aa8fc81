"""JODIE and CTDNE in a query: encoding the user into query vectors, retrieving by them, and their features."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Floats, Ints, Row, Rows, zeros
from ...storage.compute.dense import add_scaled, dot, product
from ...storage.compute.kernels import inlined, query_kernel, shared
from ...storage.compute.simd import LANES, load, prefetch, prefetch_row, rough_log, store
from ...storage.compute.top_k import insert
from ..jodie.cells import Weights
from ..jodie.clusters import Clusters
from ..jodie.prediction import encode
from ..signals.counts import Counts
from ..signals.popularity import SLOW, log_count
from ..state.state import State
from ..static_embeddings import CTDNE_WIDTH
from .candidates import Retrieval, offer
from .features import PLAIN, Feature, transform, transforms_of
from .history_features import HistoryFeatures, past_row
from .query import Query
from .retrieval import RetrievalSource, take


class JodieFeature(Feature):
    """From `JODIE_USER` to `CTDNE_RECENT`, each is the product of a vector of the candidate's with a query vector."""

    JODIE = PLAIN, "jodie"  # its `jodie_score`
    JODIE_GAP = PLAIN, "jodie"  # that with its popularity, less the best of any item that was searched
    JODIE_STAY = PLAIN, "jodie"  # for the last item, the log-odds that it comes again
    JODIE_USER = PLAIN, "jodie"
    JODIE_LAST = PLAIN, "jodie"
    STATIC_LAST = PLAIN, "jodie"
    STATIC_LONG_TERM = PLAIN, "jodie"
    CTDNE_USER = PLAIN, "ctdne"
    CTDNE_LAST = PLAIN, "ctdne"
    CTDNE_RECENT = PLAIN, "ctdne"
    STATIC_LENGTH = PLAIN, "jodie"  # which is small where training has seen little of the item
    COSINE_PREDICTED = PLAIN, "jodie"  # of its static vector with the predicted one,
    COSINE_LAST = PLAIN, "jodie"  # with the last item's,
    COSINE_RECENT = PLAIN, "jodie"  # and in the mean, with the recent items'
    ITEM_TRAINED = PLAIN, "trending"


# The rows of `EncodedUser.vectors`, of which the last is scratch, and of `EncodedUser.ctdne`.
DYNAMIC, LAST_KEY, LAST_DYNAMIC, LAST_STATIC, MEAN_STATIC, MEAN_DIRECTION, PREDICTED, _STATIC = range(8)
USER_CTDNE, LAST_CTDNE, MEAN_CTDNE = range(3)
_TRANSFORMS = transforms_of(JodieFeature)
_AVERAGED = 64  # the last items, in the means
_NEIGHBOURED, _NEIGHBOUR_STEP = 2, 0.1  # the last items whose neighbours are offered; what each further one loses
_PROBED, _PER_CLUSTER, _SEARCHED = 48, 160, 768  # the most clusters, items of one, and items in all
_PREFETCHED = 6  # items


class EncodedUser(NamedTuple):
    """JODIE's query buffers."""

    vectors: Floats
    ctdne: Floats
    inputs: Floats  # [1, the predictor's inputs]
    summary: Rows  # one row: the log-odds to `stay` on the last item, the `best` retrieval score, and `lasting`
    clusters: Ints  # those that fit the user best,
    fits: Floats  # and how well
    searched: Ints  # the items of those


class ItemVectors(NamedTuple):
    dynamic: Floats  # by graph row
    keys: Floats
    gain: Floats
    ctdne_rows: Ints
    ctdne: Floats  # by the version's row


class _Index(NamedTuple):
    """The version's ways to find items, by its own rows."""

    clusters: Clusters
    neighbours: Ints
    graph_items: Ints


class JodieModel:
    def __init__(self, state: State, features: Floats) -> None:
        self._state, self._features, weights = state, features, state.version.jodie
        self._weights = weights._replace(predictor=state.jodie.learner.predictor)
        shapes = (_STATIC + 1, weights.width), (MEAN_CTDNE + 1, CTDNE_WIDTH), (1, len(weights.predictor))
        vectors, ctdne, inputs = (zeros(shape, np.float32) for shape in shapes)
        summary = np.array([(0, 0, state.version.conduct.lasting)], [(n, "f4") for n in ("stay", "best", "lasting")])
        probes = np.zeros(_PROBED, np.int32), np.zeros(_PROBED, np.float32)
        self.user = EncodedUser(vectors, ctdne, inputs, summary, *probes, np.zeros(_SEARCHED + _PER_CLUSTER, np.int32))

    def item_vectors(self) -> ItemVectors:
        vectors, version = self._state.jodie.vectors, self._state.version
        return ItemVectors(vectors.items, vectors.keys, version.jodie.gain, vectors.item_rows, version.statics.items)

    def retrieve(self, search: Retrieval, query: Query) -> None:
        vectors, version, user = self._state.jodie.vectors, self._state.version, self.user
        user.vectors[DYNAMIC] = self._state.user_vector(query.user, query.history)[0]
        user.ctdne[USER_CTDNE] = version.statics.users[vectors.user_rows[query.user] if query.user >= 0 else 0]
        self._items = self.item_vectors()
        index = _Index(version.clusters, version.statics.neighbours, vectors.graph_items)
        _encode_and_retrieve(search, user, self._weights, self._items, index)

    def featurize(self, search: Retrieval, items: Ints) -> None:
        _featurize(self.user, self._items, search.history, search.counts, items, self._features)


@inlined
def jodie_score(user: EncodedUser, items: ItemVectors, item: int) -> float:
    """If the user moves on: the log of how much likelier this item is than its popularity says, up to a constant."""
    return dot(user.vectors, PREDICTED, items.keys, item)


@inlined
def log_popularity(user: EncodedUser, node: Row, ticks: int) -> float:
    """What `jodie_score` is relative to: the item's faded count, or a part of what all its events would make that."""
    lasting = user.summary[0]["lasting"] * node["people"] * np.float32(SLOW / max(ticks, SLOW))
    return max(log_count(node["slow"], ticks, SLOW), rough_log(lasting))


@query_kernel
def _encode_and_retrieve(
    search: Retrieval, user: EncodedUser, weights: Weights, items: ItemVectors, index: _Index
) -> None:
    _encode_history(search.history, user, items)
    _predict(search.history, user, weights)
    user.summary[0]["best"], counts = -1e30, search.counts
    offered = _offer_by_score(search, 0, user, items, counts.pool[: counts.totals[0]["pooled"]])
    if search.history.summary[0]["distinct"]:
        offered = _offer_by_score(search, offered, user, items, user.searched[: _probe(user, index, counts)])
        if not search.eligibility.restricted:
            take(search, RetrievalSource.JODIE, offered)
            take(search, RetrievalSource.CTDNE, _offer_neighbours(search, items.ctdne_rows, index))


@inlined
def _find_static(user: EncodedUser, items: ItemVectors, item: int, row: int) -> None:
    """Write an item's static vector, as it has been learned so far, to a row of the query vectors."""
    for column in range(0, items.keys.shape[1], LANES):
        dynamic = load(items.gain, 0, column) * load(items.dynamic, item, column)
        store(user.vectors, row, column, load(items.keys, item, column) - dynamic)


@inlined
def _length(vectors: Floats, row: int) -> float:
    return np.sqrt(dot(vectors, row, vectors, row) + np.float32(1e-6))


@shared
def _encode_history(history: HistoryFeatures, user: EncodedUser, items: ItemVectors) -> None:
    """The last item's vectors, and means over the recent items, weighted by long-term and short-term recency."""
    recent, long_terms, short_terms = history.past[1 : min(history.summary[0]["distinct"], _AVERAGED) + 1], 1e-9, 1e-9
    vectors, ctdne = user.vectors, user.ctdne
    vectors[LAST_KEY:] = ctdne[LAST_CTDNE:] = 0
    for last in recent[:1]:
        add_scaled(vectors, LAST_KEY, 1.0, items.keys, last["item"])
        add_scaled(vectors, LAST_DYNAMIC, 1.0, items.dynamic, last["item"])
        _find_static(user, items, last["item"], LAST_STATIC)
        add_scaled(ctdne, LAST_CTDNE, 1.0, items.ctdne, items.ctdne_rows[last["item"]])
    for past in recent:
        long_terms, short_terms = long_terms + past["long_term"], short_terms + past["short_term"]
    for past in recent:
        _find_static(user, items, past["item"], _STATIC)
        add_scaled(vectors, MEAN_STATIC, past["long_term"] / long_terms, vectors, _STATIC)
        add_scaled(
            vectors, MEAN_DIRECTION, past["short_term"] / short_terms / _length(vectors, _STATIC), vectors, _STATIC
        )
        add_scaled(ctdne, MEAN_CTDNE, past["short_term"] / short_terms, items.ctdne, items.ctdne_rows[past["item"]])


@shared
def _predict(history: HistoryFeatures, user: EncodedUser, weights: Weights) -> None:
    """Project the user's dynamic vector to the query's time, and run JODIE's prediction layer."""
    vectors, inputs, stay = user.vectors, user.inputs[0], np.float32(0)
    idle = history.summary[0]["at"] - history.summary[0]["last_time"]
    encode(weights, vectors[DYNAMIC], vectors[LAST_KEY], idle, inputs)
    static = inputs[2 * vectors.shape[1] : -1]
    for column in range(len(static)):
        static[column] = user.ctdne[USER_CTDNE, column]
    for column in range(len(inputs)):
        stay += inputs[column] * weights.stay[column]
    user.summary[0]["stay"] = stay
    for column in range(0, vectors.shape[1], LANES):
        store(vectors, PREDICTED, column, product(inputs, weights.predictor, column))


@shared
def _offer_by_score(search: Retrieval, offered: int, user: EncodedUser, items: ItemVectors, some: Ints) -> int:
    nodes, ticks = search.counts.items, search.counts.totals[0]["ticks"]
    best, seen = user.summary[0]["best"], np.log(search.history.summary[0]["seen_odds"])
    for place, item in enumerate(some):
        coming = some[min(place + _PREFETCHED, len(some) - 1)]
        prefetch_row(items.keys, coming)
        prefetch(nodes, coming, 0)
        score = jodie_score(user, items, item) + log_popularity(user, nodes[item], ticks)
        score += seen * (past_row(search.history, item) > 0)
        offered, best = offer(search, offered, item, score), max(best, np.float32(score))
    user.summary[0]["best"] = best
    return offered


@shared
def _probe(user: EncodedUser, index: _Index, counts: Counts) -> int:
    """List in `user.searched` the liked items of the clusters that fit best, less the pool's. Returns their number."""
    clusters, probed, found = index.clusters, 0, 0
    for cluster in range(len(clusters.centres)):
        fit = dot(user.vectors, PREDICTED, clusters.centres, cluster) + clusters.levels[cluster]
        probed = insert(user.fits, user.clusters, probed, fit, cluster)
    for cluster in user.clusters[:probed]:
        for row in clusters.rows[clusters.starts[cluster] : clusters.starts[cluster + 1]][:_PER_CLUSTER]:
            user.searched[found] = item = index.graph_items[row] - 1
            found += item >= 0 and counts.items[item]["place"] == 0 and counts.items[item]["people"] > 0
        if found >= _SEARCHED:
            break
    return found


@inlined
def _offer_neighbours(search: Retrieval, ctdne_rows: Ints, index: _Index) -> int:
    """The unseen items that CTDNE puts nearest to the last ones."""
    history, offered = search.history, 0
    for back in range(1, min(history.summary[0]["distinct"], _NEIGHBOURED) + 1):
        for place, neighbour in enumerate(index.neighbours[ctdne_rows[history.past[back]["item"]]]):
            item = index.graph_items[neighbour] - 1
            if item >= 0 and past_row(history, item) == 0:
                offered = offer(search, offered, item, -_NEIGHBOUR_STEP * place * back)
    return offered


@query_kernel
def _featurize(
    user: EncodedUser, items: ItemVectors, history: HistoryFeatures, counts: Counts, candidates: Ints, out: Floats
) -> None:
    vectors, summary, ticks = user.vectors, user.summary[0], counts.totals[0]["ticks"]
    predicted_length, last_length = _length(vectors, PREDICTED), _length(vectors, LAST_STATIC)
    for slot, item in enumerate(candidates):
        coming = candidates[min(slot + _PREFETCHED, len(candidates) - 1)]
        prefetch_row(items.dynamic, coming)
        prefetch_row(items.keys, coming)
        prefetch_row(items.ctdne, items.ctdne_rows[coming])
        score, row = jodie_score(user, items, item), items.ctdne_rows[item]
        _find_static(user, items, item, _STATIC)
        out[JodieFeature.JODIE, slot] = score
        out[JodieFeature.JODIE_GAP, slot] = score + log_popularity(user, counts.items[item], ticks) - summary["best"]
        out[JodieFeature.JODIE_STAY, slot] = summary["stay"] * (past_row(history, item) == 1)
        out[JodieFeature.JODIE_USER, slot] = dot(items.dynamic, item, user.inputs, 0)
        out[JodieFeature.JODIE_LAST, slot] = dot(vectors, LAST_DYNAMIC, items.dynamic, item)
        out[JodieFeature.STATIC_LAST, slot] = dot(vectors, LAST_STATIC, vectors, _STATIC)
        out[JodieFeature.STATIC_LONG_TERM, slot] = dot(vectors, MEAN_STATIC, vectors, _STATIC)
        out[JodieFeature.CTDNE_USER, slot] = dot(user.ctdne, USER_CTDNE, items.ctdne, row)
        out[JodieFeature.CTDNE_LAST, slot] = dot(user.ctdne, LAST_CTDNE, items.ctdne, row)
        out[JodieFeature.CTDNE_RECENT, slot] = dot(user.ctdne, MEAN_CTDNE, items.ctdne, row)
        out[JodieFeature.STATIC_LENGTH, slot] = length = _length(vectors, _STATIC)
        out[JodieFeature.COSINE_PREDICTED, slot] = dot(vectors, PREDICTED, vectors, _STATIC) / (
            length * predicted_length
        )
        out[JodieFeature.COSINE_LAST, slot] = out[JodieFeature.STATIC_LAST, slot] / (length * last_length)
        out[JodieFeature.COSINE_RECENT, slot] = dot(vectors, MEAN_DIRECTION, vectors, _STATIC) / length
        out[JodieFeature.ITEM_TRAINED, slot] = row > 0
    transform(out, _TRANSFORMS, len(candidates))
