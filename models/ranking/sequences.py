"""A user's next n items, in order: by rolling the ranker forward, or from the version's GGS-NN."""

from typing import Literal

import numpy as np

from ...storage.compute.arrays import Ints
from ...storage.errors import ConflictError
from ...storage.feedback import TARGET
from ..state.state import State
from .candidates import CANDIDATES
from .encoder_model import recent_rows
from .pipeline import Ranker
from .query import NO_ITEMS, Query
from .rules import Ranking, joined

Method = Literal["ranker", "ggsnn"]

DEFAULT_METHOD: Method = "ranker"
LONGEST = 20
_USUAL_GAP = 60.0  # seconds, for a user who has shown no pace of their own
_PACE_EVENTS, _TYPE_EVENTS = 9, 256
_NOTHING = Ranking(NO_ITEMS, np.zeros(0, np.float32), np.zeros(0, np.uint8))


def predict_sequence(ranker: Ranker, query: Query, n: int, method: Method, distinct: bool) -> Ranking:
    """`n` items, or all that are eligible. A score is an item's probability, given those before it.

    The GGS-NN emits only items that it was trained with. If those run out, the ranker goes on.
    """
    future = _Future(ranker.state, query)
    distinct = distinct or query.exclude_seen or future.type in query.seen_types  # it would then be seen
    sequence = _emit(ranker, query, n, distinct) if method == "ggsnn" else _NOTHING
    while len(sequence.items) < n:
        step = ranker.rank(future.after(sequence.items, distinct), 1)
        if not len(step.items):
            break
        sequence = joined([sequence, step])
    return sequence


class _Future:
    """Events that have not happened: at the user's recent pace, and of the commonest target type lately."""

    def __init__(self, state: State, query: Query) -> None:
        graph, signals = state.graph, state.signals
        self._query, self._past = query, query.history or graph.edges.take(slice(0))
        stored = signals.by_user.of(query.user)[-_PACE_EVENTS:] if query.user >= 0 else NO_ITEMS
        times = np.append(graph.edges.time[stored], self._past.time)[-_PACE_EVENTS:]
        self._gap = max(0.0, float(np.median(np.diff(times)))) if len(times) > 1 else _USUAL_GAP
        self._start = float(times.max(initial=signals.clock)) if query.at is None else query.at
        types = graph.edges.type[max(0, signals.applied - _TYPE_EVENTS) : signals.applied]
        self.type = int(np.bincount(types[graph.type_roles[types] == TARGET], minlength=1).argmax())

    def after(self, items: Ints, distinct: bool) -> Query:
        """The query for the event that follows these."""
        if not (count := len(items)):
            return self._query
        times = self._start + self._gap * np.arange(count + 1)
        history = self._past.followed_by(self._past.unstored(item=items, time=times[:-1], type=self.type))
        excluded = np.concatenate([self._query.excluded, items]) if distinct else self._query.excluded
        return self._query._replace(at=float(times[-1]), history=history, excluded=excluded)


def _emit(ranker: Ranker, query: Query, n: int, distinct: bool) -> Ranking:
    """The nodes are those of the ranker's candidates that the network proposes too, and the ranker's best `n`."""
    if (sequencer := ranker.state.version.networks.sequencer) is None:
        raise ConflictError("method: the live version has no GGS-NN; train one with `nextedge train --sequence`")
    vectors, eligible = ranker.state.jodie.vectors, ranker.rank(query, CANDIDATES // 2)
    history, rows = recent_rows(ranker.history, vectors.item_rows), vectors.item_rows[eligible.items] - 1
    chosen = np.isin(rows, sequencer.propose(history)) | (np.arange(len(rows)) < n)
    emitted, chances = sequencer.predict(history, rows[chosen], n, distinct)
    places = np.nonzero(emitted[:, None] == rows)[1]
    return Ranking(eligible.items[places], chances, eligible.sources[places])
