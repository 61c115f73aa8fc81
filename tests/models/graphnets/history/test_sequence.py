import numpy as np
import pytest
from safetensors.numpy import load, save

from nextedge.models.graphnets.history.sequence import fit_sequencer, load_sequencer
from nextedge.storage.errors import InputError

ITEMS = 30
EVERYTHING = np.arange(ITEMS)


@pytest.fixture(scope="module")
def model():
    """Each visit goes round a ring, seven items at a time."""
    items = (np.arange(60)[:, None] + 7 * np.arange(8)) % ITEMS
    return fit_sequencer(np.arange(60).repeat(8), items.ravel(), ITEMS)


def test_the_planted_order_is_continued(model):
    for start in range(0, ITEMS, 3):
        visit = (start + 7 * np.arange(6)) % ITEMS
        items, chances = model.predict(visit[:2], EVERYTHING, 4)
        assert items.tolist() == visit[2:].tolist()
        assert chances.min() > 0.5


def test_only_known_candidates_are_emitted(model):
    items, _ = model.predict(np.array([0, -1, 7]), np.array([3, -1, 21, 3]), 5, distinct=True)
    assert sorted(items) == [3, 21]
    assert len(model.predict(np.array([0]), np.array([-1]), 5)[0]) == 0
    assert len(model.predict(np.array([-1]), EVERYTHING, 5)[0]) == 5


def test_saved_equals_loaded(model):
    loaded, history = load_sequencer(load(save(model.tensors()))), np.array([0, 7])
    np.testing.assert_equal(*(each.predict(history, each.propose(history), 3) for each in (model, loaded)))


@pytest.mark.parametrize("events", [0, 1, 3])
def test_too_few_events_are_refused(events):
    with pytest.raises(InputError, match="more events"):
        fit_sequencer(np.zeros(events, np.int32), np.arange(events), 3)
