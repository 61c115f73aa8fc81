"""A history encoder at the ranker's desk: it proposes candidates, and scores them all."""

from typing import TYPE_CHECKING

import numpy as np

from ...storage.compute.arrays import Ints
from ..jodie.state import Vectors
from ..signals.counts import Counts
from . import candidates
from .columns import Column, Source
from .desk import Desk

if TYPE_CHECKING:
    from ..graphnets.history.encoders import Encoder

_READ = 64  # events; more than any network's window, since unknown items are passed over
_SHORTLIST, _PROPOSED = 100, 24
_SCANNED = 10_000  # items; in a larger catalogue, only the pool of active ones is searched


def recent_rows(desk: Desk, vectors: Vectors) -> Ints:
    """The end of the history that is on the desk, oldest first, as the networks number items."""
    newest_first = desk.sequence[: min(desk.summary[0]["events"], _READ)]
    items: Ints = desk.past["item"][newest_first[::-1]]
    return vectors.item_rows[items] - 1


class Reading:
    """What an encoder makes of the history that is on the desk."""

    def __init__(self, encoder: "Encoder", desk: Desk, vectors: Vectors, counts: Counts) -> None:
        self._encoder, self._desk, self._vectors, self._counts = encoder, desk, vectors, counts
        self._query = encoder.query(recent_rows(desk, vectors))
        among = None
        if len(vectors.graph_items) > _SCANNED:
            among = vectors.item_rows[counts.pool[: counts.totals[0]["pooled"]]] - 1
        self._best, scores = encoder.top(self._query, _SHORTLIST, among)
        self._total = np.logaddexp.reduce(scores) if len(scores) else 0.0

    def propose(self, rules: candidates.Rules) -> None:
        """Its best items that are not candidates yet. Whether to offer repeats is left to the history."""
        if self._query.window[-1] < 0:
            return
        items = self._vectors.graph_items[self._best + 1] - 1
        items = items[items >= 0]
        evidence = self._desk.evidence[self._desk.places[items]]
        fresh = items[(evidence["taken"] == 0) & (evidence["past"] == 0)][:_PROPOSED]
        candidates.from_list(self._desk, rules, self._counts.pairs, fresh, Source.ENCODER.value)

    def score(self) -> None:
        """Log-probabilities. The shortlist normalises them, so that none depends on the other candidates."""
        count = self._desk.summary[0]["candidates"]
        rows = self._vectors.item_rows[self._desk.candidates[:count]] - 1
        self._desk.features[Column.ENCODER, :count] = self._encoder.scores(self._query, rows) - self._total
