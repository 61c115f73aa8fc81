"""The catalogue's content in a query: it proposes items like the last one, and says how well each fits the history."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.accumulator import Accumulator, new_accumulator, take_total
from ...storage.compute.arrays import Floats, Ints, Rows
from ...storage.compute.kernels import inlined, query_kernel
from ...storage.compute.simd import prefetch
from ..content.index import Postings
from ..content.search import PROFILED, cosines, find_sharing, new_profile, set_profile
from ..state.state import State
from .candidates import Retrieval, offer
from .features import PLAIN, Feature
from .history_features import HistoryFeatures, past_row
from .query import Query
from .retrieval import RetrievalSource, take


class ContentFeature(Feature):
    CONTENT_LAST = PLAIN, "content"  # its cosine with the last item
    CONTENT_RECENT = PLAIN, "content"  # and with the last few together


_BUDGET = 384  # entries of the index
_POPULARITY = 0.3  # the weight of the log of an item's people, beside the log of its cosine


class Taste(NamedTuple):
    """The query buffers of content."""

    profile: Rows
    items: Ints  # those in the profile


class ContentModel:
    def __init__(self, state: State, features: Floats) -> None:
        self._state, self._features = state, features
        self.taste, self._found = Taste(new_profile(), np.zeros(PROFILED, np.int32)), new_accumulator(0)

    def accumulator(self) -> Accumulator:
        """One with a row for each item."""
        if len(self._found.sums) < (items := len(self._state.postings.spans)):
            self._found = new_accumulator(items)
        return self._found

    def retrieve(self, search: Retrieval, query: Query) -> None:
        if self._state.shared.content.items:
            _encode_and_retrieve(search, self._state.postings, self.taste, self.accumulator())

    def featurize(self, search: Retrieval, items: Ints) -> None:
        if self._state.shared.content.items:
            _featurize(self.taste.profile, self._state.postings, items, self._features)
        else:
            self._features.fill(0)


@inlined
def encode_taste(history: HistoryFeatures, postings: Postings, taste: Taste) -> None:
    count = min(history.summary[0]["distinct"], PROFILED)
    for back in range(count):
        taste.items[back] = history.past[back + 1]["item"]
    set_profile(taste.profile, postings, taste.items[:count])


@query_kernel
def _encode_and_retrieve(search: Retrieval, postings: Postings, taste: Taste, found: Accumulator) -> None:
    history, offered = search.history, 0
    encode_taste(history, postings, taste)
    if history.summary[0]["distinct"] and not search.eligibility.restricted:
        for item in found.rows[: find_sharing(postings, taste.items[0], _BUDGET, found)]:
            score = np.log(take_total(found, item)) + _POPULARITY * np.log1p(search.counts.items[item]["people"])
            offered = offer(search, offered, item, score) if past_row(history, item) == 0 else offered
        take(search, RetrievalSource.CONTENT, offered)


@query_kernel
def _featurize(profile: Rows, postings: Postings, items: Ints, out: Floats) -> None:
    for item in items:
        first = postings.spans[item]["first"]
        for ahead in range(0, postings.spans[item]["length"], 3):
            prefetch(postings.entries, first + ahead, 0)
    for slot, item in enumerate(items):
        out[ContentFeature.CONTENT_LAST, slot], out[ContentFeature.CONTENT_RECENT, slot] = cosines(
            profile, postings, item
        )
