import numpy as np
import pytest
from streams import START, ledger_of

from nextedge.models.evaluation.protocol import evaluate
from nextedge.models.progress import silent
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.ranking.scorer import linear_weights
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.models.training.gate import judge, significantly_worse
from nextedge.models.training.pipeline import TooFewEventsError, train
from nextedge.storage.artifacts import registry
from nextedge.storage.artifacts.registry import pack, unpack

GROUPS, GROUP = 10, 20


@pytest.fixture(scope="module")
def planted():
    """Each user keeps to one group of items, and mostly steps to the next item in it."""
    random = np.random.default_rng(0)
    users, places, items = random.integers(200, size=8_000), random.integers(GROUP, size=200), []
    for user in users:
        places[user] = (places[user] + 1) % GROUP if random.random() < 0.7 else random.integers(GROUP)
        items.append(user % GROUPS * GROUP + places[user])
    ledger = ledger_of(users, items)
    return ledger, train(ledger, 6_400, None).version


def test_each_model_recovers_the_planted_structure(planted):
    ledger, version = planted
    results = evaluate(ledger, {"full": version}, k=GROUP)["results"]["at_event"]
    assert results["full"]["all"]["mrr"] > 0.7  # the best possible is about 0.75
    assert results["jodie"]["all"]["mrr"] > 0.6
    assert results["ctdne"]["all"]["recall"] > 0.9  # it knows the group
    assert results["trending"]["all"]["mrr"] < 0.05


def test_a_saved_version_answers_as_the_trained_one(planted):
    ledger, version = planted
    loaded = Version.from_tensors(unpack(pack(version.tensors(), registry.FORMAT), "v1", registry.FORMAT))
    assert evaluate(ledger, {"full": loaded}, sample=100) == evaluate(ledger, {"full": version}, sample=100)


def test_the_gate_stops_a_worse_version_and_passes_an_equal_one(planted):
    ledger, good = planted
    bad = Version(ranker=linear_weights(item_age=1.0))
    assert not judge(State.of(ledger, bad), good, 7_000, 8_000, silent).passed
    assert judge(State.of(ledger, good), good, 7_000, 8_000, silent).passed
    assert judge(State.of(ledger, good), bad, 7_000, 8_000, silent).passed


def test_the_gate_uses_no_event_that_the_live_version_has_seen(planted):
    ledger, version = planted
    live = Version(until=START + 10 * 7_900)
    assert judge(State.of(ledger, version), live, 7_000, 8_000, silent).metrics["events"] == 100


def test_noise_rarely_blocks_a_version():
    differences = np.random.default_rng(0).normal(size=(1_000, 400))
    assert sum(map(significantly_worse, differences)) < 25
    assert sum(map(significantly_worse, differences - 0.25)) > 975


def test_three_events_are_too_few_and_it_says_so():
    with pytest.raises(TooFewEventsError, match="there are 3"):
        train(ledger_of([1, 2, 3], [1, 2, 3]), 3, None)


@pytest.mark.parametrize(
    ("users", "items", "times"),
    [
        pytest.param(np.arange(300) % 20, np.arange(300) % 17, [START] * 300, id="one instant"),
        pytest.param(range(300), range(300), None, id="nothing ever recurs"),
        pytest.param([1] * 300, [1] * 300, None, id="one pair"),
    ],
)
def test_degenerate_logs_train_to_finite_weights(users, items, times):
    verdict = train(ledger := ledger_of(users, items, times), 300, None)
    state = State.of(ledger, verdict.version)
    state.advance()
    assert Ranker(state).rank(Query(0), 1).scores[0] > 0
    assert all(np.isfinite(tensor).all() for tensor in verdict.version.tensors().values())
