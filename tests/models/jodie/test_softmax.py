from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from streams import ledger_of

from nextedge.models.jodie.softmax import Softmax
from nextedge.models.jodie.window import TrainingWindow


def softmax_over(users, items):
    window = TrainingWindow(ledger_of(users, items).graph.edges.take(slice(len(users))), np.ones(1, np.uint8), "cpu")
    return window, Softmax(window, np.random.default_rng(0))


def test_its_gradients_are_those_of_the_cross_entropy():
    random = np.random.default_rng(0)
    window, softmax = softmax_over(random.integers(40, size=900), random.integers(50, size=900))
    (users, items, *_), events, drawn = window.edges, np.arange(300, 900, dtype=np.int32), softmax.draw()
    torch.manual_seed(0)
    predicted, keys, wrong = parts = [torch.randn(rows, 8, requires_grad=True) for rows in (600, 600, 50)]
    worth, losses = torch.rand(600), []
    for row, event in enumerate(events):
        met = items[:event][users[:event] == users[event]].tolist()
        negatives = sorted({*range(50)} - {items[event], *(met[-1:] if items[event] in met else met)})
        others = wrong[negatives] @ predicted[row] + torch.from_numpy(drawn.offsets[0, 1:][negatives])
        right = predicted[row] @ keys[row] + softmax.targets.offsets[event]
        losses.append(torch.nn.functional.softplus(others.logsumexp(0) - right))

    with ThreadPoolExecutor(2) as threads:
        ours = softmax.surrogate(events, worth, predicted, keys, wrong, drawn, threads)

    expected = torch.autograd.grad(torch.stack(losses) @ worth, parts)
    torch.testing.assert_close(torch.autograd.grad(ours, parts), expected, atol=1e-4, rtol=1e-4)


def test_a_sample_of_a_large_catalogue_stands_for_all_of_it(monkeypatch):
    items = np.random.default_rng(0).zipf(1.3, 3_000) % 900
    window, whole = softmax_over(np.arange(3_000) % 70, items)
    monkeypatch.setattr("nextedge.models.jodie.softmax.NEGATIVES", 100)
    sampled, weights = softmax_over(np.arange(3_000) % 70, items)[1], np.zeros(len(window.items))
    for _ in range(2_000):
        drawn = sampled.draw()
        assert len(drawn.items) == 100
        weights[drawn.items] += np.exp(drawn.offsets[0, 1:]) / 2_000
    assert weights == pytest.approx(np.exp(whole.draw().offsets[0, 1:]), rel=0.4)
