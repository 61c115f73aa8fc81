import numpy as np
import pytest
import torch
from safetensors.numpy import load, save

from nextedge.models.graphnets.history.architectures import ARCHITECTURES, AttentionEncoder, transition_graphs
from nextedge.models.graphnets.history.encoders import fit_encoder, load_encoder
from nextedge.storage.errors import FormatError, InputError

ITEMS = 20
VECTORS = np.zeros((ITEMS, 64), np.float32)


def visit(start, stride, length):
    return ((start + stride * np.arange(length)) % ITEMS).astype(np.int32)


@pytest.fixture(scope="module", params=ARCHITECTURES)
def fitted(request):
    """Half of the users go up a ring of items and half go down, so the last item alone does not tell the next."""
    items = np.array([visit(start, stride, 8) for start in range(ITEMS) for stride in (1, -1)] * 2)
    users = np.tile(np.arange(len(items), dtype=np.int32), 8)
    return request.param, fit_encoder(request.param, users, items.T.ravel(), VECTORS)


def test_the_next_item_follows_from_the_direction_of_the_visit(fitted):
    _, encoder = fitted
    visits = [visit(start, stride, 5) for start in range(ITEMS) for stride in (1, -1)]
    assert np.mean([encoder.top(encoder.query(items[:-1]), 1)[0][0] == items[-1] for items in visits]) >= 0.95


def test_saved_equals_loaded(fitted):
    kind, encoder = fitted
    loaded = load_encoder(kind, load(save(encoder.tensors())))
    everything = np.arange(ITEMS)
    for history in (visit(3, 1, length) for length in (0, 1, 5, 90)):
        expected = encoder.scores(encoder.query(history), everything)
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(loaded.scores(loaded.query(history), everything), expected, atol=1e-4)


def test_unknown_items_are_passed_over(fitted):
    _, encoder = fitted
    query = encoder.query(np.array([3, -1, 4, -1]))
    np.testing.assert_array_equal(query.vector, encoder.query(np.array([3, 4])).vector)
    assert encoder.scores(query, np.array([-1, 5]))[0] == 0
    assert encoder.top(query, 10, among=np.array([12, -1, 5]))[0].tolist() == [5, 12]
    assert len(encoder.top(query, 10, among=np.array([-1]))[0]) == 0


def test_attention_cannot_see_later_items():
    queries = AttentionEncoder(ITEMS).eval()(torch.tensor([[1] * 23 + [2], [1] * 23 + [3]]))
    torch.testing.assert_close(queries[0, :-1], queries[1, :-1])
    assert not torch.allclose(queries[0, -1], queries[1, -1])


def test_a_revisited_item_is_one_node():
    graphs, rows, _, last = transition_graphs(torch.tensor([[-1, 7, 8, 7], [-1, -1, -1, 9]]))
    assert (rows.tolist(), rows[last].tolist()) == ([8, 7, 9], [7, 9])
    assert (rows[graphs.senders].tolist(), rows[graphs.receivers].tolist()) == ([7, 8], [8, 7])


def test_what_cannot_be_fitted_or_loaded_says_why():
    with pytest.raises(InputError, match="two events"):
        fit_encoder("ggnn", np.arange(3), np.arange(3), VECTORS)
    with pytest.raises(InputError, match="choose from"):
        fit_encoder("lstm", np.zeros(3, np.int32), np.arange(3), VECTORS)
    with pytest.raises(FormatError):
        load_encoder("ggnn", {})
