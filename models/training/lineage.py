"""Whether a run can go on from the live version, or has to start afresh."""

from dataclasses import replace

import numpy as np
from xxhash import xxh3_64_hexdigest

from ...storage.feedback import TARGET
from ...storage.ledger.ledger import Ledger
from ..graphnets.history.kinds import TrainingConfiguration
from ..state.version import Lineage, Version
from .embeddings import JODIE_WINDOW, learned_types

_GROWTH = 0.5  # of the likes that the ranker's run read, by which the log may grow before another is fitted
_FEWER, _MORE = 0.5, 1.05  # times the likes that a version's past held: retention thins it, and imports add to it


class LogSummary:
    """What a log holds that bears on that question."""

    def __init__(self, ledger: Ledger, stop: int, networks: TrainingConfiguration) -> None:
        graph = ledger.graph
        self._times = graph.edges.time[:stop][graph.edges.role[:stop] == TARGET]
        # A change to any of these outdates the ranker, or means that the weights hold what is no longer to be known.
        premises = (
            sorted(learned_types(graph, stop)),
            graph.meanings,
            graph.feature_length,
            len(graph.catalogue.metadata).bit_length(),
            (networks.encoder, networks.sequence),
            (len(graph.tombstones), max(graph.tombstones.values(), default=0.0)),
            ledger.backlog.retraction_offset,
        )
        self._premises = xxh3_64_hexdigest(repr(premises).encode())

    def _likes_until(self, time: float) -> int:
        return int(np.searchsorted(self._times, time, "right"))

    def allows_going_on_from(self, live: Version) -> bool:
        past = live.lineage
        added = len(self._times) - self._likes_until(past.ranker_until)
        return (
            past.premises == self._premises
            and _FEWER * past.likes <= self._likes_until(live.until) <= _MORE * past.likes
            and self._likes_until(past.ranker_until) <= _MORE * past.ranker_likes
            and added <= _GROWTH * min(past.ranker_likes, JODIE_WINDOW)
        )

    def stamped(self, version: Version, parent: Version | None) -> Version:
        likes = self._likes_until(version.until)
        first = Lineage(likes, likes, version.until, self._premises)
        return replace(version, lineage=parent.lineage._replace(likes=likes) if parent else first)
