"""A version's sequence encoder in a query: it proposes candidates, and scores them all."""

import numpy as np

from ...storage.compute.arrays import Floats, Ints
from ...storage.compute.kernels import kernel
from ..state.state import State
from .candidates import Retrieval, is_closed, offer
from .features import PLAIN, Feature, transform, transforms_of
from .history_features import HistoryFeatures, past_row
from .query import Query
from .retrieval import QUOTAS, RetrievalSource, take
lazy from ..graphnets.history.encoders import Encoder


class EncoderFeature(Feature):
    ENCODER = PLAIN, "encoder"  # a log-probability, normalised over the shortlist so that other candidates have no say


_TRANSFORMS = transforms_of(EncoderFeature)
_READ = 64  # events; more than any network's window, since unknown items are passed over
_SHORTLIST = 100  # items
_SCANNED = 10_000  # items; in a larger catalogue, only the pool of active ones is searched


class EncoderModel:
    def __init__(self, state: State, encoder: Encoder, features: Floats) -> None:
        self._state, self._encoder, self._features = state, encoder, features

    def retrieve(self, search: Retrieval, query: Query) -> None:
        vectors, counts, among = self._state.jodie.vectors, search.counts, None
        self._user = self._encoder.query(recent_rows(search.history, vectors.item_rows))
        if len(vectors.graph_items) > _SCANNED:
            among = vectors.item_rows[counts.pool[: counts.totals[0]["pooled"]]] - 1
        best, scores = self._encoder.top(self._user, _SHORTLIST, among)
        self._log_total = np.logaddexp.reduce(scores) if len(scores) else 0.0
        if self._user.window[-1] >= 0 and query.candidates is None:
            take_unseen(search, vectors.graph_items[best + 1] - 1)

    def featurize(self, search: Retrieval, items: Ints) -> None:
        scores = self._encoder.scores(self._user, self._state.jodie.vectors.item_rows[items] - 1)
        self._features[EncoderFeature.ENCODER, : len(items)] = scores - self._log_total
        transform(self._features, _TRANSFORMS, len(items))


def recent_rows(history: HistoryFeatures, item_rows: Ints) -> Ints:
    """The end of the history, oldest first, as the networks number items."""
    newest_first = history.sequence[: min(history.summary[0]["events"], _READ)]
    return item_rows[history.past["item"][newest_first[::-1]]] - 1


@kernel
def take_unseen(search: Retrieval, best_first: Ints) -> None:
    """Offer the first items that are new to the user and to the candidates. -1 is an item that the graph lacks."""
    offered, left = 0, QUOTAS[RetrievalSource.ENCODER]
    for item in best_first:
        if left and item >= 0 and not is_closed(search.candidates, item) and past_row(search.history, item) == 0:
            offered, left = offer(search, offered, item, 0.0), left - 1
    take(search, RetrievalSource.ENCODER, offered)
