"""Live accuracy: a sample of incoming events is predicted just before it is applied."""

import random
import time
from collections import deque
from typing import TypedDict

import numpy as np

from ...models.evaluation.metrics import DEPTH, rank_of, recall, reciprocal
from ...models.ranking.pipeline import Ranker
from ...models.ranking.query import Query
from ...models.ranking.scorer import TRENDING
from ...storage.feedback import TARGET

_PER_SECOND = 25.0
_BURST = 200.0
_KEPT = 2_000


class Accuracy(TypedDict):
    events: int
    mrr: float | None
    recall_at_10: float | None
    trending_mrr: float | None
    trending_recall_at_10: float | None


class LiveAccuracy:
    def __init__(self) -> None:
        self._ranks: deque[tuple[int, int]] = deque(maxlen=_KEPT)
        self._allowance, self._since = _BURST, time.monotonic()

    def sample(self, start: int, stop: int) -> list[int]:
        """Which of these edges to score: at most one in ten, rounded up, and 25 a second."""
        now = time.monotonic()
        self._allowance, self._since = min(_BURST, self._allowance + (now - self._since) * _PER_SECOND), now
        count = min(int(self._allowance), (stop - start + 9) // 10)
        self._allowance -= count
        return random.sample(range(start, stop), count) if count else []

    def score(self, ranker: Ranker, edge: int) -> None:
        """`edge` is the next that the ranker's state will apply."""
        graph = ranker.state.graph
        if graph.type_roles[graph.edges.type[edge]] == TARGET:
            item, at = int(graph.edges.item[edge]), float(graph.edges.time[edge])
            ours = ranker.rank(Query(int(graph.edges.user[edge]), at), DEPTH)
            trending = ranker.rank(Query(at=at), DEPTH, TRENDING)
            self._ranks.append((rank_of(item, ours.items), rank_of(item, trending.items)))

    def report(self) -> Accuracy:
        """Over the last 2,000 events scored."""
        ranks = np.array(self._ranks)
        mrr = reciprocal(ranks).mean(axis=0).tolist() if len(ranks) else [None, None]
        hits = recall(ranks, 10).mean(axis=0).tolist() if len(ranks) else [None, None]
        return Accuracy(
            events=len(ranks), mrr=mrr[0], recall_at_10=hits[0], trending_mrr=mrr[1], trending_recall_at_10=hits[1]
        )
