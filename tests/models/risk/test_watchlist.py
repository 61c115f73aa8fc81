import numpy as np
import pytest

from nextedge.models.risk import watchlist
from nextedge.models.risk.features import DAY
from nextedge.models.risk.forecast import KINDS, live_moments
from nextedge.models.risk.training import fit_forecast
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.storage.log.records import Erase, Events, Labels, Merge
from nextedge.storage.log.store import Position


def finish(steps):
    """The result, and the number of pauses."""
    for pauses in range(10_000):
        try:
            next(steps)
        except StopIteration as end:
            return end.value.tolist(), pauses


@pytest.mark.parametrize("kind", KINDS)
def test_the_shortlist_gives_what_a_full_pass_would_for_less_work(ledger, monkeypatch, kind):
    monkeypatch.setattr(watchlist, "SHORTLIST", 20)
    monkeypatch.setattr(watchlist, "_SLICE", 32)
    graph, state, random = ledger.graph, State.of(ledger), np.random.default_rng(0)
    forecast, _ = fit_forecast(graph, Version(), graph.size, 5 * DAY)
    state.advance()
    kept, at, pauses = watchlist.Watchlist(kind), state.signals.clock, []
    for turn in range(20):
        top, paused = finish(kept.top(state, forecast, at, 10))
        full, _ = finish(watchlist.Watchlist(kind).top(state, forecast, at, 10))
        scores = [forecast.probabilities(kind, state, live_moments(state, np.int32(rows), at)) for rows in (top, full)]
        assert len(top) == 10 and scores[0] == pytest.approx(scores[1], rel=1e-4)
        pauses.append(paused)

        erased, labelled, visitor = (graph.users.names[row] for row in top[:3])
        returning = [f"u{user}" for user in random.integers(1_500, size=5)]
        for record in (
            Events(returning, [f"i{item}" for item in range(5)], np.full(5, at)),
            Erase(at, erased),
            Labels([labelled], [at], [1]),
            Merge(visitor, f"member{turn}", at),
        ):
            state.shared.apply(Position(), record)
        state.advance()
        assert not set(top[:3]) & set(finish(kept.top(state, forecast, at, 10))[0])
    assert np.median(pauses) < pauses[0] / 3
