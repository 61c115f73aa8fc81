import numpy as np

from nextedge.storage.ledger import duplicates


def test_the_window_holds_at_least_its_size_across_rollovers_and_then_lets_go(monkeypatch):
    monkeypatch.setattr(duplicates, "WINDOW", 100)
    monkeypatch.setattr(duplicates, "_SLOTS", 256)
    window, keys = duplicates.Window(), np.random.default_rng(0).integers(1, 2**62, 700)
    for stop in range(7, len(keys) + 1, 7):
        assert window.admit(keys[stop - 7 : stop]).all()
        assert window.holds(recent := keys[max(0, stop - 100) : stop]).all()
        assert not window.admit(recent).any()
    assert not window.holds(np.append(keys[:400], 0)).any()
