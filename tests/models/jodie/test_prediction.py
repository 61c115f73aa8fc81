import numpy as np
import plain_torch
import torch

from nextedge.models.jodie.prediction import INPUTS, Given, Prediction


def test_the_layer_and_its_gradients_match_plain_torch():
    random, events, items, users = np.random.default_rng(0), 101, 9, 5
    given = Given(
        gaps=random.standard_normal(events, np.float32),
        lasts=random.integers(items, size=events, dtype=np.int32),
        user_statics=random.standard_normal((users, 64), np.float32),
        user_rows=random.integers(-1, users, events, np.int32),
        dropout=random.choice(np.float32([0, 1.25]), (events, INPUTS)),
    )
    torch.manual_seed(0)
    learned = [(torch.randn(rows, 64) / 4).requires_grad_() for rows in (INPUTS + 1, events, events, items, 1)]

    ours, theirs = Prediction.apply(given, *learned), plain_torch.prediction(given, *learned)

    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    seed = torch.randn(events, 64)
    gradients = [torch.autograd.grad(predicted, learned, seed) for predicted, _ in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)
