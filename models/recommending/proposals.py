"""What a kind of list is asked, and what it answers."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Bytes, Floats, Indexes, Ints, Mask
from ..ranking.pipeline import Ranker
from ..ranking.query import NO_ITEMS, Query
from ..ranking.scorer import Scorer

_TAILORED = 96  # the best proposals, whose order a user's taste may change


class Slot(NamedTuple):
    query: Query  # the user, and which items are eligible
    items: Ints  # the page's item, or the cart
    size: int  # places to fill
    scorer: Scorer | None = None  # that of a goal


class Proposals(NamedTuple):
    """Eligible items, in no order. One with a score of 0 is not to be shown."""

    items: Ints
    scores: Floats
    cited: Ints | None = None  # for each, the item that led to it
    sources: Bytes | None = None  # values of `RetrievalSource`


NO_PROPOSALS = Proposals(NO_ITEMS, np.zeros(0, np.float32), NO_ITEMS)


def summed(parts: list[Proposals]) -> Proposals:
    """Each item once, with the sum of its scores, and citing what gave the highest."""
    if len(parts) < 2:
        return parts[0] if parts else NO_PROPOSALS
    items, scores, cited = (np.concatenate(column) for column in list(zip(*parts, strict=True))[:3])
    order = (-scores).argsort(kind="stable")
    distinct, firsts, places = np.unique(items[order], return_index=True, return_inverse=True)
    return Proposals(distinct, np.bincount(places, scores[order]).astype(np.float32), cited[order][firsts])


def only(proposals: Proposals, rows: Mask | Indexes) -> Proposals:
    return Proposals._make(None if column is None else column[rows] for column in proposals)


def best(scores: Floats, count: int) -> Indexes:
    """The places of the highest `count`, in no order."""
    return np.argpartition(scores, -count)[-count:] if len(scores) > count else np.arange(len(scores))


def tailored(ranker: Ranker, slot: Slot, proposals: Proposals, strength: float) -> Proposals:
    """The best gain up to `strength` of their score, by their place in the ranker's order for the user."""
    if slot.query.user < 0 and slot.query.history is None and slot.scorer is None:
        return proposals
    top = best(proposals.scores, _TAILORED)
    top = top[proposals.items[top].argsort()]
    ranking = ranker.scored(slot.query._replace(candidates=proposals.items[top]), slot.scorer)
    places = top[proposals.items[top].searchsorted(ranking.items[ranking.scores.argsort(kind="stable")])]
    proposals.scores[places] *= 1 + strength * np.linspace(0, 1, len(places), dtype=np.float32)
    return proposals
