"""The torch module that is trained computes what the kernels that serve do."""

import numpy as np
import pytest
import torch
from streams import ledger_of

from nextedge.models.jodie.cells import initial_weights
from nextedge.models.jodie.network import Network
from nextedge.models.jodie.window import TrainingWindow
from nextedge.models.ranking.jodie_model import PREDICTED
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.models.static_embeddings import hash_embeddings, no_static_embeddings

EVENTS, USERS, ITEMS, FEATURES = 60, 5, 7, 3


@pytest.fixture(params=[64, 128])
def world(request):
    """A random stream with features, values and ties, traced under random weights."""
    random, width = np.random.default_rng(0), request.param
    ledger = ledger_of(
        random.integers(USERS, size=EVENTS),
        random.integers(ITEMS, size=EVENTS),
        1.7e9 + np.cumsum(random.choice([0, 1, 500], EVENTS)),
        values=random.normal(size=EVENTS).astype(np.float32),
        features=random.normal(size=(EVENTS, FEATURES)).astype(np.float32),
    )
    window = TrainingWindow(ledger.graph.edges.take(slice(EVENTS)), np.ones(1, np.uint8), torch.device("cpu"))
    weights = initial_weights(FEATURES, width)
    noisy = {name: random.normal(0, 0.4, part.shape).astype(np.float32) for name, part in weights._asdict().items()}
    weights = weights._replace(**noisy | {"scaling": window.fit_scaling(weights.scaling)})
    window.describe(weights.scaling)
    window.trace(weights, statics := hash_embeddings(ledger.graph.items.digests, width))
    return ledger, weights, window, torch.from_numpy(statics)


def served(ledger, weights, stop):
    statics = no_static_embeddings(weights.width)._replace(item_digests=np.zeros(1, np.int64))
    state = State.of(ledger, Version(weights, statics, types=[""]))
    state.advance(stop)
    return state


def test_weights_come_out_as_they_went_in(world):
    np.testing.assert_allclose(
        *(np.hstack([p.ravel() for p in w]) for w in (Network(world[1]).weights(), world[1])), 1e-6
    )


def test_the_cells_reach_the_traced_vectors(world):
    _, weights, window, statics = world
    network, previous, (users, items) = Network(weights), window.previous, window.traced.float()
    contexts, statics = torch.from_numpy(window.contexts), statics[window.edges.item]
    after = network.items_after(users[previous.user_rows], statics, items[previous.item_rows], contexts)
    torch.testing.assert_close(after, items[1:], atol=1e-3, rtol=0)

    run = window.by_user[:, None]  # one run, which is given only zeros at each user's start
    keys, restarts = (
        network.keys(statics, items[previous.item_rows])[run],
        torch.from_numpy(previous.user_rows[run] == 0),
    )
    before = network.users_before(keys, contexts[run], torch.zeros_like(keys), restarts)
    torch.testing.assert_close(before, users[previous.user_rows[run]], atol=1e-3, rtol=0)


def test_serving_reaches_the_traced_vectors(world):
    ledger, weights, window, _ = world
    vectors, edges = served(ledger, weights, EVENTS).jodie.vectors, window.edges
    for side, (nodes, live) in enumerate(
        [(edges.user, vectors.users[vectors.user_places]), (edges.item, vectors.items)]
    ):
        for node in np.unique(nodes):
            np.testing.assert_allclose(
                live[node], window.traced[side, np.flatnonzero(nodes == node)[-1] + 1], atol=1e-3
            )


def test_a_query_predicts_what_training_does(world):
    ledger, weights, window, statics = world
    network, previous, (users, items), last = Network(weights), window.previous, window.traced.float(), [EVENTS - 1]
    last_keys = network.keys(statics[previous.last_items[last]], items[previous.last_rows[last]])
    known = users[previous.user_rows[last]], last_keys, torch.from_numpy(window.contexts[last])
    predicted, stay = (each.detach()[0] for each in network.predict(*known))

    ranker = Ranker(served(ledger, weights, EVENTS - 1))
    ranker.featurize(Query(int(window.edges.user[-1]), window.edges.time[-1]))

    np.testing.assert_allclose(ranker.jodie.user.vectors[PREDICTED], predicted, atol=2e-3)
    assert ranker.jodie.user.summary[0]["stay"] == pytest.approx(stay.item(), abs=2e-3)
