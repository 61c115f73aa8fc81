import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from streams import START, ledger_of

from nextedge.models.risk import features, training
from nextedge.models.risk.examples import labels_of, silences, state_changes
from nextedge.models.risk.features import DAY, Moments
from nextedge.models.risk.forecast import Forecast, live_features, live_moments
from nextedge.models.risk.training import fit_forecast, histories_of, past_features
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.storage.compute.simd import LANES
from nextedge.storage.log.records import Labels

HORIZON = 5 * DAY


def fitted(ledger, horizon=HORIZON):
    return fit_forecast(ledger.graph, Version(), ledger.graph.size, horizon)


def everybody(ledger):
    state = State.of(ledger)
    state.advance()
    return state, live_moments(state, np.arange(len(ledger.graph.users), dtype=np.int32), state.signals.clock)


def test_a_state_change_that_only_the_vectors_show_is_learned_and_calibrated(ledger):
    forecast, metrics = fitted(ledger)
    state, moments = everybody(ledger)
    chances = forecast.probabilities("state_change", state, moments)
    risky = ledger.graph.edges.item[moments.latest] == ledger.graph.items.find("i0")
    assert roc_auc_score(risky, chances) > 0.97
    assert 0.3 < chances[risky].mean() < 0.6 and chances[~risky].mean() < 0.015
    assert metrics["state_change"]["auc"] > 0.8


def test_a_long_log_is_replayed_only_near_its_examples_and_gives_similar_vectors(ledger, monkeypatch):
    graph = ledger.graph
    latest = np.arange(5_000, graph.size, 50, dtype=np.int32)
    asked = graph, Version(), histories_of(graph, graph.size), [Moments(graph.edges.user[latest], latest, 0.0 * latest)]
    (exact,) = past_features(*asked)
    monkeypatch.setattr(training, "REPLAYED", 25 * len(latest))
    (thinned,) = past_features(*asked)
    np.testing.assert_allclose(thinned[:, LANES:], exact[:, LANES:], atol=1e-5)
    assert 0.9 < (thinned * exact)[:, :LANES].sum(axis=1).mean() < 0.9999


def test_random_labels_give_the_base_rate(visits):
    labels = (np.random.default_rng(2).random(len(visits[0])) < 0.03).astype(np.int8)
    ledger = ledger_of(*visits, labels=labels)
    forecast, metrics = fitted(ledger)
    chances = forecast.probabilities("state_change", *everybody(ledger))
    assert abs(metrics["state_change"]["auc"] - 0.5) < 0.1
    assert 0.015 < np.quantile(chances, 0.05) <= np.quantile(chances, 0.95) < 0.05


def test_churn_follows_the_exact_probability_as_silence_grows(ledger):
    forecast, _ = fitted(ledger)
    state, moments = everybody(ledger)
    last = ledger.graph.edges.time[moments.latest]
    for days in (0, 1, 2, 4, 10):
        staying = 0.9 * np.exp(-days)
        exact = (0.1 + staying * np.exp(-5)) / (0.1 + staying)
        chances = forecast.probabilities("churn", state, moments._replace(at=last + days * DAY))
        assert chances.mean() == pytest.approx(exact, abs=0.06)


def test_no_churn_example_looks_past_the_end_or_from_the_fitted_part_into_the_held_out_one(ledger):
    graph = ledger.graph
    examples = silences(histories_of(graph, graph.size), graph.size, HORIZON, np.random.default_rng(0))
    at = examples.moments.at
    assert at.max() + HORIZON <= graph.edges.time[graph.size - 1]
    assert at[examples.earlier].max() + HORIZON <= at[examples.later].min()


def test_training_sees_the_features_that_serving_had(ledger):
    graph, state, served, asked = ledger.graph, State.of(ledger), [], []
    for edge in range(0, graph.size, 97):
        state.advance(edge + 1)
        asked.append(live_moments(state, graph.edges.user[edge : edge + 1], graph.edges.time[edge] + edge))
        served.append(live_features(state, asked[-1]))
    moments = Moments._make(map(np.concatenate, zip(*asked, strict=True)))
    (trained,) = past_features(graph, Version(), histories_of(graph, graph.size), [moments])
    np.testing.assert_allclose(trained, np.vstack(served), atol=1e-5)


def test_counted_features_of_a_known_history():
    times = START + np.array([0, 2 * DAY, 4 * DAY - 90, 4 * DAY - 60, 4 * DAY])
    state, _ = everybody(ledger_of([0, 0, 1, 0, 0], [0, 1, 1, 2, 1], times))
    (row,) = live_features(state, live_moments(state, np.zeros(1, np.int32), times[-1] + 99))
    logged = {"EVENTS": 4, "SILENCE": 100, "IN_HOUR": 2, "IN_WEEK": 4, "ACTIVE_DAYS": 3, "RHYTHM": 2 * DAY}
    logged |= {"LAST_GAP": 61, "ITEM_EVENTS": 3, "ITEM_GAP": 91}
    expected = {name: np.log(value) for name, value in logged.items()}
    expected |= {"VARIETY": 3 / 4, "SAME_ITEM": 2 / 4, "ITEM_CROWD": 2 / 3, "ITEM_OWNED": 2 / 3}
    assert {name: row[getattr(features, name)] for name in expected} == pytest.approx(expected)


def test_a_later_label_marks_the_latest_event_by_its_time_and_can_be_corrected():
    ledger = ledger_of([0, 1, 0, 1, 0], [0] * 5, [10, 20, 30, 40, 50], labels=np.array([-1, 1, -1, -1, -1], np.int8))
    ledger.enter(Labels(["u0", "u1", "u1", "u1"], [45.0, 20.0, 99.0, 5.0], [1, 0, 1, 1]))
    graph = ledger.graph
    assert labels_of(histories_of(graph, 5), graph.labels, 5).tolist() == [-1, 0, 1, 1, -1]


def test_events_from_before_labelling_began_are_not_negatives(ledger):
    graph, marks = ledger.graph, ledger.graph.edges.label[: ledger.graph.size].copy()
    marks[:8_000] = -1
    assert state_changes(graph, marks, np.random.default_rng(0)).moments.latest.min() >= 8_000


@pytest.mark.parametrize(("label", "reason"), [(-1, "too few labels"), (1, "too few events without")])
def test_a_log_that_cannot_support_a_head_says_why(visits, label, reason):
    forecast, metrics = fitted(ledger_of(*visits, labels=np.full(len(visits[0]), label, np.int8)), 20 * DAY)
    assert not forecast.heads
    assert reason in metrics["state_change"]["reason"] and "too short a history" in forecast.reasons["churn"]


def test_a_log_in_which_nobody_leaves_has_no_churn_score():
    steps = np.arange(3_000)
    assert "too few users stayed silent" in fitted(ledger_of(steps % 10, steps % 7), 1_000)[0].reasons["churn"]


def test_saved_equals_loaded(ledger):
    forecast, _ = fitted(ledger)
    loaded = Forecast.of(Version.from_tensors(Version(extras={"risk": forecast.tensors()}).tensors()))
    asked = everybody(ledger)
    for kind in ("state_change", "churn"):
        np.testing.assert_array_equal(loaded.probabilities(kind, *asked), forecast.probabilities(kind, *asked))
