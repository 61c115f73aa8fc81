from dataclasses import replace

import numpy as np
import pytest
from streams import START, ledger_of

from nextedge.models.evaluation.stream import evaluate
from nextedge.models.graphnets.history.kinds import NO_NETWORKS
from nextedge.models.progress import silent
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.ranking.retrieval import RetrievalSource
from nextedge.models.ranking.scorer import linear_weights
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.models.training.embeddings import CONDUCT
from nextedge.models.training.gate import judge, significantly_worse
from nextedge.models.training.lineage import LogSummary
from nextedge.models.training.pipeline import TooFewEventsError, train
from nextedge.storage.artifacts import registry
from nextedge.storage.artifacts.registry import pack, unpack
from nextedge.storage.ledger.ledger import Ledger
from nextedge.storage.log.records import Erase, Events, Item, Items

GROUPS, GROUP = 10, 20


def events(count, after, **columns):
    return Events(["u1"] * count, ["i1"] * count, START + after + np.arange(float(count)), **columns)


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
    random, users = np.random.default_rng(0), np.repeat(np.arange(100), 4)
    differences = random.normal(size=(1_000, 100))[:, users]  # a user's events all go the same way
    assert sum(significantly_worse(each, users) for each in differences) < 25
    assert sum(significantly_worse(each - 0.5, users) for each in differences) > 975


def test_embeddings_that_hurt_are_left_out_of_the_ranking(planted):
    ledger, good = planted
    good = replace(good, ranker=linear_weights(jodie=1.0), conduct=CONDUCT, spares={"": linear_weights(pair_count=1.0)})
    misled = replace(good, ranker=linear_weights(jodie=-1.0))
    verdicts = [judge(State.of(ledger, each, 7_000), Version(), 7_000, 8_000, silent) for each in (good, misled)]
    plain = Version.from_tensors(verdicts[1].version.tensors())
    assert (plain.ranker.features, plain.spares[""].features) == (["pair_count"], ["jodie"])
    assert [verdict.version.ranks_by_embeddings for verdict in verdicts] == [True, False]
    assert "embeddings are left out" in verdicts[1].reason

    ranker = Ranker(state := State.of(ledger, plain, 7_000))
    state.advance(7_000)
    assert not {RetrievalSource.JODIE, RetrievalSource.CTDNE} & {*ranker.rank(Query(0), 200).sources}
    assert evaluate(ledger, {"full": plain}, sample=200)["results"]["at_event"]["jodie"]["all"]["mrr"] > 0.6


def test_a_second_run_goes_on_from_the_live_version(planted):
    (ledger, live), stages = planted, set()
    verdict = train(ledger, 7_200, live, progress=lambda stage, done: stages.add(stage))
    assert stages == {"CTDNE", "JODIE", "Gate"}
    assert verdict.passed
    assert {id(verdict.version.ranker), id(verdict.version.spares[""])} == {id(live.ranker), id(live.spares[""])}
    assert verdict.version.until > live.until
    assert not np.array_equal(verdict.version.statics.tuned, live.statics.tuned)
    results = evaluate(ledger, {"full": verdict.version}, k=GROUP)["results"]["at_event"]
    assert results["full"]["all"]["mrr"] > 0.7
    assert results["ctdne"]["all"]["recall"] > 0.9


@pytest.mark.parametrize(
    ("record", "goes_on"),
    [
        pytest.param(events(500, after=99_000), True, id="more events"),
        pytest.param(events(3_000, after=99_000), False, id="half as many again"),
        pytest.param(events(500, after=-99_000), False, id="an import of earlier ones"),
        pytest.param(events(60, after=99_000, types=["purchase"] * 60), False, id="a new type"),
        pytest.param(Items([Item("i1", "A title")]), False, id="a first catalogue"),
        pytest.param(Erase(START + 99_000.0, "u1"), False, id="an erasure"),
    ],
)
def test_a_run_starts_afresh_when_the_live_version_rests_on_what_has_changed(planted, record, goes_on):
    graph, live = planted[0].graph, planted[1]
    users, items = (
        [ids.names[row][1:] for row in rows[:8_000]]
        for ids, rows in ((graph.users, graph.edges.user), (graph.items, graph.edges.item))
    )
    (ledger := ledger_of(users, items)).enter(record)
    ledger = Ledger(ledger.graph.in_time_order())
    assert LogSummary(ledger, ledger.graph.size, NO_NETWORKS).allows_going_on_from(live) == goes_on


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
