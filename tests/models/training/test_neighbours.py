import numpy as np
import pytest

from nextedge.models.training import neighbours
from nextedge.models.training.neighbours import nearest_rows


@pytest.mark.parametrize("count", [1, 2, 6, 1_500])
def test_the_neighbours_are_those_of_a_full_scan_of_the_most_active(count, monkeypatch):
    monkeypatch.setattr(neighbours, "LISTED", 300)
    vectors = np.random.default_rng(0).standard_normal((count, 64), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    activity = np.arange(count, dtype=np.int32)  # so row 0 has none
    listed = np.arange(1, count)[-300:]

    found = nearest_rows(vectors, activity)

    assert not found[0].any()
    for row in range(1, count):
        others = listed[listed != row]
        cosines = np.sort(vectors[others] @ vectors[row])[::-1][:16]
        np.testing.assert_allclose(vectors[found[row, : len(cosines)]] @ vectors[row], cosines, atol=1e-5)
        assert not found[row, len(cosines) :].any()
