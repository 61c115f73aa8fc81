import numpy as np
import plain_torch
import torch

from nextedge.models.jodie.softmax import LANE, NEGATIVES, Choices, Softmax


def test_the_loss_and_its_gradients_match_plain_torch():
    random, lanes, items = np.random.default_rng(0), 3, 40
    keys, rows = random.integers(items, size=(2, lanes, LANE + NEGATIVES), dtype=np.int32)
    lasts, worth = random.integers(items, size=lanes * LANE, dtype=np.int32), random.choice([0, 0.3, 1], lanes * LANE)
    choices = Choices(
        keys, random.normal(0, 0.2, (items, 64)).astype(np.float32), rows, lasts, worth.astype(np.float32)
    )
    torch.manual_seed(0)
    inputs = [(0.6 * torch.randn(count, 64)).requires_grad_() for count in (lanes * LANE, items, 1)]

    ours, theirs = Softmax.apply(*inputs, choices), plain_torch.softmax(*inputs, choices)

    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=0)
    gradients = [torch.autograd.grad(2 * loss, inputs) for loss in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)
