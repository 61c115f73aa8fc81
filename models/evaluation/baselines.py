"""What the full model is compared with. Each baseline ranks the whole catalogue exactly, with no candidates."""

import numpy as np

from ...storage.compute.arrays import Doubles, Ints
from ...storage.compute.dense import dot
from ...storage.compute.kernels import kernel
from ...storage.compute.top_k import insert
from ..ranking.history_features import HistoryFeatures, cooccurrence_share, row_of
from ..ranking.jodie_model import MEAN_CTDNE, USER_CTDNE, EncodedUser, ItemVectors, jodie_score, log_popularity
from ..ranking.pipeline import Ranker
from ..ranking.query import NO_ITEMS, Query
from ..signals.counts import Counts
from ..signals.popularity import MEDIUM

NAMES = "jodie", "ctdne", "recency", "transition", "cooccurrence", "trending"
_JODIE, _CTDNE, _RECENCY, _TRANSITION, _COOCCURRENCE, _TRENDING = range(len(NAMES))
_RARE_REPEATS = 0.01
_TIE_BREAK, _SEEN_FIRST, _SEEN_LAST = 1e-9, 1e4, 1e6  # each far outside the range of the scores that it joins


class Baselines:
    def __init__(self, ranker: Ranker, k: int) -> None:
        self._ranker, self._k, self._scores = ranker, k, np.zeros((len(NAMES), len(ranker.state.graph.items)))

    def rank(self, query: Query, item: int) -> tuple[Ints, Ints]:
        """For the ranker's last query: each baseline's rank of `item`, and its best k items, padded with -1."""
        ranker, jodie = self._ranker, self._ranker.jodie
        if not ranker.state.version.ranks_by_embeddings:
            jodie.retrieve(ranker.search(query._replace(candidates=NO_ITEMS)), query)
        ranks, best = np.zeros(len(NAMES), np.int32), np.full((len(NAMES), self._k), -1, np.int32)
        _score(ranker.history, ranker.state.signals.counts, jodie.user, jodie.item_vectors(), self._scores)
        _rank(self._scores, item, ranks, best, np.empty(self._k))
        return ranks, best


@kernel
def _score(history: HistoryFeatures, counts: Counts, user: EncodedUser, items: ItemVectors, scores: Doubles) -> None:
    """Trending breaks every tie. Where users hardly ever repeat an item, all baselines put the seen ones last."""
    totals = counts.totals[0]
    penalty = _SEEN_LAST if totals["repeats"] < _RARE_REPEATS * totals["events"] else 0.0
    for item in range(scores.shape[1]):
        node, linked, row = counts.items[item], history.linked[row_of(history, item)], items.ctdne_rows[item]
        if node["links"] == 0:
            scores[:, item] = -np.inf
            continue
        trending = node["medium"] - totals["ticks"] / MEDIUM
        taste = dot(user.ctdne, USER_CTDNE, items.ctdne, row) + dot(user.ctdne, MEAN_CTDNE, items.ctdne, row)
        scores[_JODIE, item] = jodie_score(user, items, item) + log_popularity(user, node, totals["ticks"])
        scores[_CTDNE, item] = taste + _TIE_BREAK * trending
        scores[_RECENCY, item] = _SEEN_FIRST - linked["past"] if linked["past"] else trending
        scores[_TRANSITION, item] = linked["next"] + _TIE_BREAK * trending
        scores[_COOCCURRENCE, item] = cooccurrence_share(linked) + _TIE_BREAK * trending
        scores[_TRENDING, item] = trending
        for baseline in range(len(scores) if linked["past"] else 0):
            scores[baseline, item] -= penalty
    if history.summary[0]["distinct"]:  # JODIE's odds of staying are against all other items together
        last, others = history.past[1]["item"], 1e-300
        for item in range(scores.shape[1]):
            others += np.exp(scores[_JODIE, item]) if item != last else 0.0
        scores[_JODIE, last] = np.log(others) + user.summary[0]["stay"] - penalty


@kernel
def _rank(scores: Doubles, item: int, ranks: Ints, best: Ints, best_scores: Doubles) -> None:
    """A tie counts against the right item."""
    for baseline in range(len(scores)):
        row, size, rank = scores[baseline], 0, 0
        for other, score in enumerate(row):
            rank += score >= row[item]
            if score > -np.inf:
                size = insert(best_scores, best[baseline], size, score, other)
        ranks[baseline] = rank if row[item] > -np.inf else 0
