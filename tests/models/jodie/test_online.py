from dataclasses import replace

import numpy as np
import pytest
import torch
from streams import START, ledger_of

from nextedge.models.jodie import online
from nextedge.models.jodie.cells import initial_weights
from nextedge.models.progress import silent
from nextedge.models.ranking.jodie_model import PREDICTED
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.state.state import State
from nextedge.models.training.embeddings import Embedder
from nextedge.storage.compute.kernels import kernel
from nextedge.storage.log.records import Erase
from nextedge.storage.log.store import Position

GROUPS, USERS, TRAINED, NEW = 8, 160, 5_000, 1_500


def with_turnover(more_users=(), more_items=()):
    """Each user keeps to one group. After training, half of all events are on items that it has not seen."""
    random = np.random.default_rng(0)
    users = random.integers(USERS, size=TRAINED + NEW)
    is_new = (np.arange(len(users)) >= TRAINED) & (random.random(len(users)) < 0.5)
    items = users % GROUPS + GROUPS * np.where(
        is_new, 10 + random.integers(6, size=len(users)), random.integers(10, size=len(users))
    )
    return ledger_of([*users, *more_users], [*items, *more_items])


@pytest.fixture(scope="module")
def version():
    return Embedder(with_turnover().graph, TRAINED, "cpu", 0).fit(TRAINED, silent)


def advanced(ledger, version, live_from=TRAINED, stops=()):
    state = State.of(ledger, version, live_from)
    for stop in (*stops, None):
        state.advance(stop)
    return state


def share_in_own_group(state, items):
    """How often the one of `items` that JODIE scores highest for a user is of their group."""
    ranker, rows, hits = Ranker(state), [state.graph.items.find(f"i{item}") for item in items], []
    for user in range(USERS):
        ranker.featurize(Query(state.graph.users.find(f"u{user}")))
        scores = state.jodie.vectors.keys[rows] @ ranker.jodie.user.vectors[PREDICTED]
        hits.append(items[scores.argmax()] % GROUPS == user % GROUPS)
    return np.mean(hits)


def test_a_new_item_finds_its_audience_within_a_few_events(version):
    state, new = State.of(with_turnover(), version, TRAINED), range(10 * GROUPS, 16 * GROUPS)
    state.advance(TRAINED)
    assert share_in_own_group(state, new) < 0.3
    state.advance(TRAINED + 10 * len(new))  # five events on each
    assert share_in_own_group(state, new) > 0.9


def test_what_is_learned_does_not_depend_on_the_batches(version):
    stops = np.sort(np.random.default_rng(0).integers(TRAINED + NEW, size=300)).tolist()
    whole, pieces = (advanced(with_turnover(), version, stops=each).jodie for each in ((), stops))
    assert not np.array_equal(whole.learner.predictor, version.jodie.predictor)
    np.testing.assert_array_equal(whole.learner.predictor, pieces.learner.predictor)
    np.testing.assert_array_equal(whole.vectors.keys, pieces.vectors.keys)


def test_an_activation_undoes_what_a_flood_taught(version):
    random, old = np.random.default_rng(1), range(10 * GROUPS)
    ledger = with_turnover(1_000 + random.integers(50, size=20_000), random.integers(10 * GROUPS, size=20_000))
    flooded, mended = advanced(ledger, version), advanced(ledger, version, ledger.graph.size)
    vectors, rows = mended.jodie.vectors, np.flatnonzero(mended.jodie.vectors.item_rows)

    assert np.isfinite(flooded.jodie.vectors.keys).all()
    assert not np.array_equal(flooded.jodie.learner.predictor, version.jodie.predictor)
    np.testing.assert_array_equal(mended.jodie.learner.predictor, version.jodie.predictor)
    statics = vectors.keys[rows] - version.jodie.gain * vectors.items[rows]
    np.testing.assert_allclose(statics, version.statics.tuned[vectors.item_rows[rows]], atol=1e-4)
    assert share_in_own_group(mended, old) > 0.8


def test_one_user_going_back_and_forth_teaches_nothing_after_the_first_time(version):
    once, often = (advanced(with_turnover([999] * n, [0, 1] * (n // 2)), version).jodie for n in (2, 2_000))
    np.testing.assert_array_equal(once.learner.predictor, often.learner.predictor)
    np.testing.assert_array_equal(once.vectors.squares, often.vectors.squares)


def test_one_user_on_invented_items_brings_about_one_step_at_most(version):
    few, many = (advanced(with_turnover([999] * n, range(1_000, 1_000 + n)), version).jodie for n in (20, 2_000))
    np.testing.assert_array_equal(few.learner.predictor, many.learner.predictor)
    np.testing.assert_array_equal(few.learner.recent, many.learner.recent)


def test_an_erasure_changes_nothing_that_was_learned_before_it(version):
    live, replayed = advanced(with_turnover(), version), State.of(with_turnover(), version, TRAINED)
    for state in (live, replayed):
        state.shared.apply(Position(), Erase(START + 1e6, "u3"))
        state.advance()
    np.testing.assert_array_equal(live.jodie.vectors.keys, replayed.jodie.vectors.keys)


def test_a_version_that_was_stored_without_rates_does_not_learn(version):
    frozen = replace(version, conduct=version.conduct._replace(rates=online.Rates()), until=START)
    np.testing.assert_array_equal(advanced(with_turnover(), frozen).jodie.learner.predictor, version.jodie.predictor)


@kernel
def _learn(learner, trained, items, rates, work):
    online.learn(learner, trained, items, rates, False, work)


def test_negatives_come_from_all_the_recent_examples():
    weights, work, drawn = initial_weights(), online.new_work(64), set()
    learner, rows = online.new_learner(weights), np.zeros(online.RECENT, np.int32)
    items = online.ItemKeys(np.zeros((online.RECENT, 64), np.float32), np.ones(online.RECENT, np.float32), rows)
    learner.recent[:] = range(online.RECENT)
    for seen in range(online.RECENT, 2 * online.RECENT, online.BLOCK):
        learner.tally[0] = seen
        _learn(learner, weights.predictor, items, online.Rates(), work)
        drawn |= {*work.negatives.tolist()}
    assert len(drawn) > online.RECENT / 2


def test_a_step_follows_the_gradient_of_the_softmax():
    random, weights, rate = np.random.default_rng(0), initial_weights(), 1e-2
    learner, work = online.new_learner(weights), online.new_work(64)
    learner.inputs[:], learner.tally[0] = random.normal(0, 0.1, learner.inputs.shape), 500
    learner.answers[:], learner.recent[:] = (
        random.integers(40, size=online.BLOCK),
        random.integers(40, size=online.RECENT),
    )
    items = online.ItemKeys(
        random.normal(0, 0.1, (40, 64)).astype(np.float32), np.full(40, 1e4, np.float32), np.zeros(40, np.int32)
    )
    keys, predictor = (torch.tensor(each, requires_grad=True) for each in (items.keys, learner.predictor))

    _learn(learner, weights.predictor, items, online.Rates(100 * rate, 0.0, rate), work)

    logits, answers = torch.from_numpy(learner.inputs) @ predictor @ keys.T, torch.from_numpy(learner.answers).long()
    wrong = logits[:, work.negatives].masked_fill(answers[:, None] == torch.from_numpy(work.negatives), -torch.inf)
    torch.nn.functional.softplus(wrong.logsumexp(1) - logits[range(online.BLOCK), answers]).sum().backward()
    np.testing.assert_allclose(items.keys, (keys - rate * keys.grad).detach(), atol=2e-5)
    np.testing.assert_allclose(learner.predictor, (predictor - rate * predictor.grad).detach(), atol=2e-5)
