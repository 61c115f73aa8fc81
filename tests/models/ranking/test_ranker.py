import numpy as np
import pytest
from streams import ledger_of

from nextedge.models.ranking import history_features
from nextedge.models.ranking.history_features import TOUCHED
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.ranking.scorer import HIDDEN, ROWS, linear_weights, new_buffers, score, scorer_of
from nextedge.models.signals import links
from nextedge.models.state.state import State
from nextedge.models.state.version import RankerWeights
from nextedge.storage import limits
from nextedge.storage.errors import FormatError


@pytest.fixture(scope="module")
def ranker():
    """User 0 has touched 3,000 of the items, far more than a query reads back."""
    random = np.random.default_rng(0)
    users = [0] * 3_000 + random.integers(1, 300, 20_000).tolist()
    state = State.of(ledger_of(users, [*range(3_000), *(random.zipf(1.1, 20_000) % 3_500)]))
    state.advance()
    return Ranker(state)


def test_the_scorer_matches_numpy_and_finds_its_features_by_name():
    random, (buffers, _) = np.random.default_rng(0), new_buffers()
    names = random.choice(list(ROWS), 9, replace=False).tolist()
    shapes = (len(names) + 1, HIDDEN[0]), (HIDDEN[0] + 1, HIDDEN[1]), len(names) + sum(HIDDEN), buffers.features.shape
    first, second, output, buffers.features[:] = (random.normal(0, 0.5, shape).astype(np.float32) for shape in shapes)
    scaling = np.tile(np.float32([-0.6, 0.7, 0.1, 2]), (len(names), 1))

    score(scorer_of(RankerWeights(names, scaling, first, second, output)), buffers, 100)

    layers = [(buffers.features[[ROWS[name] for name in names]].T.clip(-0.6, 0.7) - 0.1) * 2]
    for weights in (first, second):
        layers.append(np.maximum(layers[-1] @ weights[:-1] + weights[-1], 0))
    np.testing.assert_allclose(buffers.logits[0, :100], (np.hstack(layers) @ output)[:100], atol=1e-3)


def test_a_version_with_an_unknown_feature_is_refused_by_name():
    with pytest.raises(FormatError, match="moon_phase"):
        scorer_of(linear_weights(moon_phase=1.0))


def test_a_longer_list_starts_with_the_shorter_one_and_repeats_nothing(ranker):
    longest = ranker.rank(Query(5), 1_000)
    assert len(set(longest.items)) == 1_000
    assert (np.diff(longest.scores) <= 0).all()
    for count in (1, 10, 300):
        assert ranker.rank(Query(5), count).items.tolist() == longest.items[:count].tolist()


def test_excluding_seen_items_leaves_exactly_the_others(ranker):
    ranked = ranker.rank(Query(0, exclude_seen=True), 1_000).items
    assert sorted(ranked) == list(range(3_000, len(ranker.state.graph.items)))


@pytest.mark.parametrize("rare", [False, True])
def test_seen_items_are_exact_for_each_type_however_many_there_are(rare):
    """User 0 meets more items through each of the last two types than a query has room to touch."""
    many = TOUCHED + 1
    types = [f"t{n}" for n in range(60 * rare)] + ["wanted"] * many + ["other"] * many
    state = State.of(ledger_of([0] * len(types), range(len(types)), types=types))
    state.advance()
    query = Query(0, seen_types=(state.graph.types.find("wanted"),), candidates=np.arange(len(types), dtype=np.int32))
    ranked = Ranker(state).rank(query._replace(candidates=query.candidates[::97].copy()), 1_000).items
    assert sorted(ranked) == [item for item in range(0, len(types), 97) if types[item] != "wanted"]


def test_a_query_leaves_nothing_behind_for_the_next(ranker):
    ranker.rank(Query(0, excluded=np.arange(500, dtype=np.int32)), 600)
    used, fresh = ranker.rank(Query(7), 50), Ranker(ranker.state).rank(Query(7), 50)
    np.testing.assert_array_equal(used, fresh)


def test_a_given_history_ranks_as_the_stored_one_does(ranker):
    state = ranker.state
    history = state.graph.edges.take(state.signals.by_user.of(9))
    np.testing.assert_array_equal(ranker.rank(Query(history=history), 20), ranker.rank(Query(9), 20))


def test_the_query_buffers_have_room_for_the_longest_history_and_its_links():
    assert limits.HISTORY + history_features._REACHED + links.ROW < TOUCHED <= 2**16
