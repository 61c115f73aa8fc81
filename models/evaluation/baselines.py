"""What the full model is compared with. Each rival ranks the whole catalogue exactly, with no candidates."""

import numpy as np

from ...storage.compute.arrays import Doubles, Ints
from ...storage.compute.kernels import kernel
from ...storage.compute.simd import load, total
from ..ranking.affinity import RECENT_CTDNE, USER_CTDNE, Embeddings, embeddings_of, jodie_score
from ..ranking.desk import Desk, place_of
from ..ranking.evidence import cooccurrence_share
from ..ranking.ranker import Ranker
from ..signals.counts import Counts
from ..signals.popularity import MEDIUM, SLOW

NAMES = "jodie", "ctdne", "recency", "transition", "cooccurrence", "trending"
_JODIE, _CTDNE, _RECENCY, _TRANSITION, _COOCCURRENCE, _TRENDING = range(len(NAMES))
_RARE_REPEATS = 0.01


class Rivals:
    def __init__(self, ranker: Ranker, k: int) -> None:
        self._ranker, self._scores = ranker, np.zeros((len(NAMES), len(ranker.state.graph.items)))
        self._k = k

    def rank(self, item: int) -> tuple[Ints, Ints]:
        """For the query on the ranker's desk: each rival's rank of `item`, and its best k items, padded with -1."""
        state = self._ranker.state
        ranks, best = np.zeros(len(NAMES), np.int32), np.full((len(NAMES), self._k), -1, np.int32)
        _score(self._ranker.desk, state.signals.counts, embeddings_of(state), self._scores)
        _rank(self._scores, item, ranks, best)
        return ranks, best


@kernel
def _score(desk: Desk, counts: Counts, embeddings: Embeddings, scores: Doubles) -> None:
    """Trending breaks every tie. Where users hardly ever repeat an item, all rivals put the seen ones last."""
    totals, vectors = counts.totals[0], embeddings.vectors
    penalty = 1e6 if totals["repeats"] < _RARE_REPEATS * totals["events"] else 0.0
    taste = load(desk.probes, USER_CTDNE, 0) + load(desk.probes, RECENT_CTDNE, 0)
    for item in range(scores.shape[1]):
        node, evidence = counts.items[item], desk.evidence[place_of(desk, item)]
        if node["links"] == 0:
            scores[:, item] = -np.inf
            continue
        trending = node["medium"] - totals["ticks"] / MEDIUM
        scores[_JODIE, item] = jodie_score(desk.probes, vectors, item) + node["slow"] - totals["ticks"] / SLOW
        scores[_CTDNE, item] = total(taste * load(embeddings.items, vectors.item_rows[item], 0)) + 1e-9 * trending
        scores[_RECENCY, item] = 1e4 - evidence["past"] if evidence["past"] else trending
        scores[_TRANSITION, item] = evidence["next"] + 1e-9 * trending
        scores[_COOCCURRENCE, item] = cooccurrence_share(evidence) + 1e-9 * trending
        scores[_TRENDING, item] = trending
        if evidence["past"]:
            for rival in range(len(scores)):
                scores[rival, item] -= penalty
    if desk.summary[0]["past"]:  # JODIE's odds of staying are against all other items together
        last, others = desk.past[1]["item"], 1e-300
        for item in range(scores.shape[1]):
            others += np.exp(scores[_JODIE, item]) if item != last else 0.0
        scores[_JODIE, last] = np.log(others) + desk.summary[0]["stay"] - penalty


@kernel
def _rank(scores: Doubles, item: int, ranks: Ints, best: Ints) -> None:
    """A tie counts against the right item."""
    for rival in range(len(scores)):
        row, top, cut, rank = scores[rival], best[rival], -np.inf, 0
        for other in range(len(row)):
            rank += row[other] >= row[item]
            if row[other] > cut:
                place = len(top) - 1
                while place and (top[place - 1] < 0 or row[top[place - 1]] < row[other]):
                    top[place] = top[place - 1]
                    place -= 1
                top[place] = other
                cut = row[top[-1]] if top[-1] >= 0 else -np.inf
        ranks[rival] = rank if row[item] > -np.inf else 0
