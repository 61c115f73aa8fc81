import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from streams import ledger_of

from nextedge.models.jodie.vectors import FOLDED_IN
from nextedge.models.state.state import State
from nextedge.storage.log.records import Erase, Events, Merge
from nextedge.storage.log.store import Position

_user = st.sampled_from("abcde")
_events = st.lists(st.tuples(_user, st.sampled_from("wxyz"), st.integers(1, 99)), min_size=1, max_size=9).map(
    lambda rows: Events([row[0] for row in rows], [row[1] for row in rows], np.array([row[2] for row in rows], float))
)
_record = st.one_of(
    _events, _events, st.builds(Merge, _user, _user, st.just(0.0)), st.builds(Erase, st.just(0.0), _user)
)


def vectors_of(state):
    users = np.flatnonzero(state.graph.owners() == np.arange(len(state.graph.users))).astype(np.int32)
    return state.user_vectors(users).tolist(), state.jodie.vectors.items[: len(state.graph.items)].tolist()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(_record, max_size=12), st.lists(_record, max_size=12))
def test_a_version_has_the_same_vectors_however_late_it_catches_up(monkeypatch, before, after):
    monkeypatch.setattr("nextedge.models.state.state.WARM_UP", 7)
    shared = State().shared
    for record in before:
        shared.apply(Position(), record)
    prompt = State(shared, live_from=shared.ledger.graph.size)
    prompt.advance()
    monkeypatch.setattr("nextedge.models.jodie.state._SLICE", 2)
    for record in after:
        shared.apply(Position(), record)
        prompt.advance()
    monkeypatch.setattr("nextedge.models.jodie.state._SLICE", 1_000)
    late = State(shared, live_from=prompt.live_from)
    late.advance()
    assert vectors_of(late) == vectors_of(prompt)


def test_a_user_from_before_the_warm_up_takes_no_memory_and_is_folded_in(monkeypatch):
    monkeypatch.setattr("nextedge.models.state.state.WARM_UP", 100)
    ledger = ledger_of([*np.repeat(range(50), 40), *[50] * 100], np.random.default_rng(0).integers(30, size=2_100))
    state, whole = State.of(ledger, live_from=2_100), State.of(ledger)
    state.advance(), whole.advance()

    assert state.jodie.places == 2
    last_events = state.graph.edges.take(state.signals.by_user.of(3)[-FOLDED_IN:])
    assert state.user_vector(3) == pytest.approx(state.user_vector(-1, then=last_events), abs=1e-6)
    dormant = np.arange(50, dtype=np.int32)
    likeness = state.user_vectors(dormant) @ whole.user_vectors(dormant).T
    assert (likeness.argmax(axis=1) == dormant).mean() > 0.6  # chance would give 0.02
