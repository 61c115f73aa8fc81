import numpy as np
import pytest
from streams import ledger_of

from nextedge.models.projection.places import Projection, place_items, vectors_of
from nextedge.models.projection.tsne import tsne
from nextedge.models.state.state import State


@pytest.mark.parametrize("count", [0, 1, 2, 3, 40])
@pytest.mark.parametrize("spread", [0, 1])
def test_few_or_identical_vectors_still_get_points(count, spread):
    points = tsne((1 + spread * np.random.default_rng(0).normal(size=(count, 64))).astype(np.float32) / 8)
    assert points.shape == (count, 2) and (np.abs(points) <= 1).all()


def test_an_item_that_is_no_landmark_lies_among_its_own_kind():
    random = np.random.default_rng(0)
    users = random.integers(30, size=3_000)
    state = State.of(ledger_of(users, users % 3 + 3 * random.integers(20, size=len(users))))
    state.advance()
    kinds, items = np.array([int(name[1:]) % 3 for name in state.graph.items.names]), np.arange(60, dtype=np.int32)
    vectors = vectors_of(state, items[:45])
    projection = Projection(items[:45], vectors, tsne(vectors))
    points = place_items(projection, state, items)
    assert points[:45] == pytest.approx(projection.points, abs=1e-5)
    nearest = np.linalg.norm(points[45:, None] - projection.points, axis=2).argmin(axis=1)
    assert (kinds[nearest] == kinds[45:]).all()
