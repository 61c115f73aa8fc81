import numpy as np
import pytest
from streams import ledger_of

from nextedge.models.ranking import evidence
from nextedge.models.ranking.columns import COLUMNS, Source
from nextedge.models.ranking.desk import CANDIDATES, TOUCHED
from nextedge.models.ranking.network import HIDDEN, WORK_ROWS, Network, score
from nextedge.models.ranking.ranker import Query, Ranker
from nextedge.models.signals import links
from nextedge.models.state.state import State
from nextedge.storage import limits


@pytest.fixture(scope="module")
def ranker():
    """User 0 has touched 3,000 of the items, far more than a query reads back."""
    random = np.random.default_rng(0)
    users = [0] * 3_000 + random.integers(1, 300, 20_000).tolist()
    state = State.of(ledger_of(users, [*range(3_000), *(random.zipf(1.1, 20_000) % 3_500)]))
    state.advance()
    return Ranker(state)


def test_the_network_kernel_matches_numpy():
    random, inputs = np.random.default_rng(0), 9
    shapes = (inputs + 1, HIDDEN[0]), (HIDDEN[0] + 1, HIDDEN[1]), inputs + sum(HIDDEN), (COLUMNS, 128)
    first, second, output, features = (random.normal(0, 0.5, shape).astype(np.float32) for shape in shapes)
    columns, scaling = np.arange(3, 3 + inputs, dtype=np.int32), np.tile(np.float32([-0.6, 0.7, 0.1, 2]), (inputs, 1))
    scores = np.zeros((1, 128), np.float32)

    score(
        Network(columns, scaling, first, second, output), features, 100, np.zeros((WORK_ROWS, 64), np.float32), scores
    )

    layers = [(features[columns].T.clip(-0.6, 0.7) - 0.1) * 2]
    for weights in (first, second):
        layers.append(np.maximum(layers[-1] @ weights[:-1] + weights[-1], 0))
    np.testing.assert_allclose(scores[0, :100], (np.hstack(layers) @ output)[:100], atol=1e-3)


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


def test_the_desk_has_room_for_the_largest_query_that_the_limits_allow():
    read = limits.HISTORY + evidence.SOURCES * links.ROW
    excluded = limits.RESULTS + 2 * limits.HISTORY + 2 * limits.RESULTS  # by name, as seen, and in earlier rounds
    assert read + excluded + len(Source) * CANDIDATES < TOUCHED <= 2**16
