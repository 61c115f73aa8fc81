"""The last stage, from logits to a list: handicaps, the top k, and exploration."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Bytes, Floats, Ints, Mask
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.top_k import insert
from ..signals.counts import Counts
from .history_features import CROWD, HistoryFeatures, cooccurrence_share, pair_count, row_of, transition_share

_LAST_PLACES = 20.0  # a handicap that puts a candidate after those that have none
_FITTING = 0.3  # a cosine
_NO_LIKES = 0.01  # stands for the likes of an item that has lost them all


class Ranking(NamedTuple):
    """Best first."""

    items: Ints
    scores: Floats  # probabilities
    sources: Bytes  # values of `RetrievalSource`


@inlined
def handicap(
    history: HistoryFeatures, counts: Counts, items: Ints, fits: Floats, promoted: Mask, logits: Floats
) -> None:
    """Lower logits by what no scorer can be trusted to learn, since a log may hold no example of it.

    An item that at most one person likes comes after the others, unless the user has met it, its content `fits` their
    history, it is `promoted`, or there are so few users that one person's links are all there is to go by. An item also
    loses the share of its likes that were taken back, since the links that those made remain.
    """
    for slot, item in enumerate(items):
        people, withdrawn = counts.items[item]["people"], counts.items[item]["withdrawn"]
        if (people <= 1 or withdrawn) and not pair_count(history, counts, item):
            linked = history.linked[row_of(history, item)]
            excused = counts.totals[0]["people"] < CROWD and transition_share(linked) + cooccurrence_share(linked) > 0
            vouched_for = fits[slot] >= _FITTING or (item < len(promoted) and promoted[item])
            alone = people < (1 if excused else 2) and not (vouched_for and withdrawn == 0)
            logits[slot] -= _LAST_PLACES * alone + (np.log1p(withdrawn / (people + _NO_LIKES)) if withdrawn else 0.0)


def top_k(unsorted: Ranking, count: int) -> Ranking:
    """The best `count` by logit, the earlier first in a tie, with their probabilities by a softmax over all."""
    count = min(count, len(unsorted.items))
    order, chances = np.empty(count, np.int32), np.empty(count, np.float32)
    _top_k(unsorted.scores, order, chances)
    return Ranking(unsorted.items.take(order), chances, unsorted.sources.take(order))


@kernel
def _top_k(logits: Floats, order: Ints, chances: Floats) -> None:
    size, total = 0, np.float32(0)
    for slot, logit in enumerate(logits):
        size = insert(chances, order, size, logit, slot)
    best = chances[0] if size else np.float32(0)
    for logit in logits:
        total += np.exp(logit - best)
    for place in range(size):
        chances[place] = np.exp(chances[place] - best) / total


def sample(ranking: Ranking, count: int, temperature: float, random: np.random.Generator) -> Ranking:
    """Gumbel top-k: the same as drawing without replacement, by probability ^ (1 / temperature)."""
    logits = np.log(np.maximum(ranking.scores.astype(np.float64), 1e-300))
    order = (-logits - temperature * random.gumbel(size=len(logits))).argsort(kind="stable")[:count]
    return Ranking._make(column[order] for column in ranking)


def joined(rankings: list[Ranking]) -> Ranking:
    return Ranking._make(map(np.concatenate, zip(*rankings, strict=True)))
