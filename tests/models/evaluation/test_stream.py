import numpy as np
import pytest
from streams import ledger_of

from nextedge.models.evaluation import metrics
from nextedge.models.evaluation.stream import evaluate
from nextedge.models.graphnets.history.kinds import NO_NETWORKS
from nextedge.models.progress import silent
from nextedge.models.state.version import Version
from nextedge.service.jobs.evaluation import trained_versions


def test_on_independent_uniform_items_every_model_scores_chance():
    random, items = np.random.default_rng(0), 150
    ledger = ledger_of(random.integers(300, size=12_000), random.integers(items, size=12_000))
    report = evaluate(ledger, trained_versions(ledger, NO_NETWORKS, 0, silent))
    chance = sum(1 / rank for rank in range(1, 101)) / items
    for models in report["results"].values():
        assert len(models) == 8
        for splits in models.values():
            assert splits["all"]["mrr"] == pytest.approx(chance, abs=0.011)
            assert splits["all"]["recall"] == pytest.approx(10 / items, abs=0.028)


def test_an_item_that_is_new_scores_zero():
    results = evaluate(ledger_of([1] * 50, range(50)), {"full": Version()})["results"]
    assert {splits["all"]["mrr"] for models in results.values() for splits in models.values()} == {0}


def test_events_fall_in_the_right_splits():
    users, items, times = [0] * 36 + [0, 0, 1, 1], [0] * 36 + [0, 1, 0, 0], [*range(36), 40, 40, 41, 42]
    ledger = ledger_of(users, items, times, types=["rating"] * 40, values=np.float32([5] * 39 + [1]))
    splits = evaluate(ledger, {"full": Version()})["results"]["at_event"]["full"]
    counts = {split: figures["events"] for split, figures in splits.items() if split != "coverage"}
    assert counts.pop("cold_item") == 1
    assert counts == {"all": 4, "liked": 3, "repeat": 2, "first_time": 2, "new_user": 1, "basket_first": 3}


def test_metrics_of_known_ranks():
    ranks = np.array([1, 3, 11, 101, 0])
    assert metrics.reciprocal(ranks).tolist() == [1, 1 / 3, 1 / 11, 0, 0]
    assert metrics.recall(ranks, 10).tolist() == [1, 1, 0, 0, 0]
    assert metrics.ndcg(ranks, 10).tolist() == [1, 0.5, 0, 0, 0]


def test_intervals_cover_the_truth_when_a_users_events_are_alike():
    random, users = np.random.default_rng(0), np.repeat(np.arange(100), 20)
    intervals = [metrics.interval(random.random(100)[users], users) for _ in range(400)]
    assert 0.91 < np.mean([low < 0.5 < high for low, high in intervals]) < 0.99
