"""Why an item is in a list, in terms that a customer can be shown."""

import numpy as np

from ...storage.catalogue.catalogue import SHOWN
from ...storage.compute.arrays import Bytes, Ints
from ...storage.compute.kernels import query_kernel
from ...storage.feedback import BROWSING, OTHER, PURCHASE, RATING
from ..content.index import Postings
from ..content.search import cosines, set_profile
from ..ranking.content_model import Taste
from ..ranking.history_features import HistoryFeatures, past_row
from ..ranking.pipeline import Ranker
from ..signals.counts import Counts
from .similar import cooccurrence_cosine

REASONS = {
    "bought": "Because you bought {}",
    "rated": "Because you liked {}",
    "viewed": "Because you viewed {}",
    "interest": "Because of your interest in {}",
    "buy_again": "Buy it again",
    "seen_before": "From your history",
    "similar": "Similar to {}",
    "together": "Often bought with {}",
    "together_with_similar": "Often bought with similar items",
    "for_you": "Picked for you",
    "trending": "Popular now",
    "new": "New",
    "pinned": "Featured",
}
"""Each code, with its English text. A title stands for the braces."""

_BY_INTENT = {PURCHASE: "bought", RATING: "rated", BROWSING: "viewed", OTHER: "interest"}
_CITED, _FADE = 12, 0.95  # the last items, and what one counts for beside the next
_LIKE_ENOUGH, _LINKED_ENOUGH = 0.25, 0.07  # cosines of content and of co-occurrence, from which on an item is cited


def personal_reasons(ranker: Ranker, items: list[int]) -> list[tuple[str, int]]:
    """For each item a code, and the item behind it or -1, from the history that the ranker has just read."""
    state, found = ranker.state, np.empty((len(items), 2), np.int32)
    arrays = ranker.history, state.signals.counts, state.postings, state.graph.catalogue.status, ranker.content.taste
    _trace(*arrays, np.array(items, np.int32), found)
    reasons = []
    for item, (cited, intent) in zip(items, found.tolist(), strict=True):
        if cited == item:
            reasons.append(("buy_again" if intent == PURCHASE else "seen_before", item))
        else:
            reasons.append((_BY_INTENT[intent] if cited >= 0 else "for_you", cited))
    return reasons


@query_kernel
def _trace(
    history: HistoryFeatures, counts: Counts, postings: Postings, status: Bytes, taste: Taste, items: Ints, found: Ints
) -> None:
    """`found[i]` gets the past item that is most to do with `items[i]`, and the intent of the last event on that."""
    for place, item in enumerate(items):
        row, strongest = past_row(history, item), 1.0
        if row == 0:
            taste.items[0] = item
            set_profile(taste.profile, postings, taste.items[:1])
            for back in range(1, min(history.summary[0]["distinct"], _CITED) + 1):
                source = history.past[back]["item"]
                pull = cosines(taste.profile, postings, source)[0] / _LIKE_ENOUGH
                pull = (pull + cooccurrence_cosine(counts, source, item) / _LINKED_ENOUGH) * _FADE ** (back - 1)
                if pull > strongest and status[source] == SHOWN:
                    row, strongest = back, pull
        found[place, 0], found[place, 1] = history.past[row]["item"] if row else -1, history.past[row]["intent"]
