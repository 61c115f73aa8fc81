import numpy as np
import pytest
import torch
from streams import ledger_of

from nextedge.models.jodie.cells import initial_weights
from nextedge.models.jodie.recurrence import UNROLLED, Recurrence, Stream
from nextedge.models.jodie.training import Trainer
from nextedge.models.ranking.jodie_model import PREDICTED
from nextedge.models.ranking.pipeline import Ranker
from nextedge.models.ranking.query import Query
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.models.static_embeddings import no_static_embeddings

EVENTS, USERS, ITEMS, FEATURES = 60, 5, 7, 3


@pytest.fixture
def world():
    """A random stream with features, values and ties, and random weights with their scaling fitted."""
    random = np.random.default_rng(0)
    ledger = ledger_of(
        random.integers(USERS, size=EVENTS),
        random.integers(ITEMS, size=EVENTS),
        1.7e9 + np.cumsum(random.choice([0, 1, 500], EVENTS)),
        values=random.normal(size=EVENTS).astype(np.float32),
        features=random.normal(size=(EVENTS, FEATURES)).astype(np.float32),
    )
    graph = ledger.graph
    edges = graph.edges.take(slice(EVENTS))
    weights = Trainer(edges, np.ones(1, np.uint8), initial_weights(FEATURES), 0).weights()
    noisy = {name: random.normal(0, 0.4, getattr(weights, name).shape) for name in ("cells", "drift", "predictor")}
    weights = weights._replace(**{name: values.astype(np.float32) for name, values in noisy.items()})
    stream = Stream(edges, np.ones(1, np.uint8), weights.scaling.shape[1])
    stream.describe(weights.scaling)
    return ledger, weights, stream


def one_by_one(cells, statics, stream, unrolled):
    """The paper's update in plain torch. Gradients flow only through the events in `unrolled`."""
    users, items = [torch.zeros(64)] * USERS, [torch.zeros(64)] * ITEMS
    after = []
    for event, (user, item) in enumerate(zip(stream.edges.user, stream.edges.item, strict=True)):
        inputs = torch.cat([users[user], items[item], statics[item], torch.from_numpy(stream.contexts[event])])
        states = torch.nn.functional.normalize(torch.tanh(inputs @ cells).view(2, 64), dim=1)
        users[user], items[item] = states if event in unrolled else states.detach()
        after.append(torch.stack([users[user], items[item]]))
    return torch.stack(after).unbind(1)


@pytest.mark.parametrize("unrolled", [range(EVENTS), range(1, EVENTS, 2), [*range(10, 25), *range(40, 55)]])
def test_the_kernel_and_its_gradients_match_plain_torch(world, unrolled):
    _, weights, stream = world
    torch.manual_seed(0)
    cells, statics = torch.tensor(weights.cells, requires_grad=True), (torch.randn(ITEMS, 64) / 8).requires_grad_()
    everything, events = np.arange(EVENTS, dtype=np.int32), np.array(unrolled, np.int32)
    stream.unroll(cells, statics, stream.steps(everything, stream.edges.item))

    steps = stream.steps(events, stream.edges.item[events])
    ours = Recurrence.apply(cells, statics, stream, steps, (everything + 1, everything + 1))
    theirs = one_by_one(cells, statics, stream, unrolled)

    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    seeds = torch.randn(2, EVENTS, 64).unbind()
    gradients = [torch.autograd.grad(states, (cells, statics), seeds) for states in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=2e-3)


def test_a_batch_unrolls_its_users_last_events_and_those_of_their_last_items(world):
    stream, event = world[2], EVENTS - 1
    users, items = stream.edges.user[:event], stream.edges.item[:event]
    own = np.flatnonzero(users == stream.edges.user[event])
    expected = {*own[-UNROLLED:], np.flatnonzero(items == items[own[-1]])[-1]}
    assert stream.leading_to(np.full(10, event, np.int32)).tolist() == sorted(expected)
    assert not stream.places.any()


def served(ledger, weights):
    statics = no_static_embeddings()._replace(item_digests=np.zeros(1, np.int64))
    state = State.of(ledger, Version(weights, statics, types=[""]))
    state.advance()
    return state


def test_serving_reaches_the_states_that_training_does(world):
    ledger, weights, stream = world
    vectors = served(ledger, weights).jodie.vectors
    users, items = one_by_one(torch.tensor(weights.cells), torch.tensor(vectors.statics), stream, ())
    by_user = vectors.users[vectors.user_places]
    for nodes, trained, live in ((stream.edges.user, users, by_user), (stream.edges.item, items, vectors.items)):
        for node in np.unique(nodes):
            np.testing.assert_allclose(live[node], trained[np.flatnonzero(nodes == node)[-1]], atol=1e-4)


def test_the_prediction_layer_reads_the_projected_user_and_the_last_item(world):
    ledger, weights, _ = world
    state = served(ledger, weights)
    vectors, edges, ranker = state.jodie.vectors, state.graph.edges, Ranker(state)
    user, item, time = int(edges.user[EVENTS - 1]), edges.item[EVENTS - 1], edges.time[EVENTS - 1]
    low, high, centre, scale = weights.scaling[:, 1]
    projected = state.user_vector(user)[0] * (1 + weights.drift[0] * (np.clip(np.log(301), low, high) - centre) * scale)

    ranker.featurize(Query(user, time + 300))

    np.testing.assert_allclose(state.projected_user(user, time + 300), projected, atol=1e-6)
    inputs = np.concatenate([projected, vectors.items[item], vectors.statics[item], np.zeros(64), [1]])
    np.testing.assert_allclose(ranker.jodie.user.vectors[PREDICTED], inputs @ weights.predictor, atol=1e-4)
