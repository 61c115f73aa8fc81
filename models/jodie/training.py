"""Fitting JODIE with a sampled softmax over the next item.

A batch is a few lanes of consecutive events from anywhere in the window, unrolled together with their users'
preceding events. A lane's negatives are drawn by popularity as of its start, and all its keys use the dynamic
vectors from then, so that no key has seen the answer. The score learned is therefore the log of the odds over
popularity, and the ranker adds log popularity back: that is the logQ correction.
"""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ...storage.arrays import Bytes, Floats, Ints
from ...storage.graph import TARGET, Edges
from ..progress import Progress, silent
from ..signals.popularity import SLOW
from ..simd import WIDTH
from .cells import SCALE, USER_GAP, Steps, Weights
from .recurrence import Recurrence, Stream

T = lambda name, default: float(os.environ.get(name, default))
LANES, LANE = int(T("LANES", 32)), int(T("LANE", 32))
NEGATIVES = int(T("NEG", 128))
UNROLLED = int(T("UNROLL", 8))  # of each user's preceding events
_CONTEXT_SCALE = 0.1  # about the size of an entry of a unit vector


class Batch(NamedTuple):
    """Items are rows of `items`, the distinct items that the batch touches."""

    events: Ints  # [LANES * LANE], whose items are to be predicted
    weights: Floats  # of each event's loss
    steps: Steps
    items: Ints
    lasts: Ints  # each event's user's last item
    keys: Ints  # [LANES, LANE + NEGATIVES]: the events' items, then the negatives
    key_rows: Ints  # the rows of the keys' dynamic vectors


class Trainer:
    """Holds the parameters. `tuned` has a row for each item, and a last one of zeros for no item."""

    def __init__(self, edges: Edges, roles: Bytes, type_slots: Bytes, weights: Weights, seed: int) -> None:
        self.stream = Stream(edges, roles, type_slots, weights.scaling.shape[1])
        self.scaling = weights.scaling if (weights.scaling[SCALE] != 1).any() else _fit_scaling(self.stream, weights)
        self.stream.describe(self.scaling)
        self.dense = [torch.tensor(part, requires_grad=True) for part in (weights.cells, *weights[2:])]
        self._random, self._generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
        self._targets = np.flatnonzero(roles[edges.type] == TARGET).astype(np.int32)
        _, firsts = np.unique(edges.user.astype(np.int64) << 32 | edges.item, return_index=True)
        self._worth = np.full(len(edges.user), T("REPEAT", 0.3), np.float32)
        self._worth[firsts] = 1.0

    def weights(self) -> Weights:
        cells, *rest = (part.detach().numpy().copy() for part in self.dense)
        return Weights(cells, self.scaling, *rest)

    def fit(self, tuned: Floats, users: Floats, events: int, rate: float, progress: Progress = silent) -> None:
        """Train on about `events` events, moving `tuned` in place. `users` holds the users' static vectors."""
        table, squares = torch.from_numpy(tuned), torch.full((len(tuned), 1), T("ACC", 1e-5))
        optimiser = torch.optim.AdamW(self.dense, weight_decay=0.0, fused=True)
        everything = self.stream.steps(np.arange(len(self._worth), dtype=np.int32), self.stream.edges.item)
        batches, each_pass = max(1, events // (LANES * LANE)), max(8, len(self._worth) // (LANES * LANE))
        for number in range(batches):
            if number % each_pass == 0:
                self.stream.unroll(self.dense[0], table, everything)
            pace = rate * min(1.0, 2 * (1 - number / batches), (number + 1) / 10)
            batch = self.draw(len(tuned) - 1)
            rows = torch.from_numpy(batch.items).long()
            statics = table.index_select(0, rows).requires_grad_()
            optimiser.zero_grad()
            self.loss(batch, statics, users, Recurrence.apply).backward()
            optimiser.param_groups[0]["lr"] = T("LR", 3e-3) * pace
            optimiser.step()
            with torch.no_grad():  # Adagrad, with one accumulator a row
                assert statics.grad is not None
                summed = squares.index_select(0, rows) + statics.grad.square().mean(1, keepdim=True)
                squares.index_copy_(0, rows, summed)
                table.index_copy_(0, rows, statics.addcdiv_(statics.grad, summed.sqrt(), value=-T("ELR", 0.05) * pace))
                table[-1] = 0
            progress("JODIE", (number + 1) / batches)

    def draw(self, no_item: int) -> Batch:
        stream, random, count = self.stream, self._random, len(self._targets)
        # Later lanes are drawn more often, since they are more like what will be served.
        starts = (count * random.random(LANES) ** T("LATE", 0.8)).astype(np.int64).clip(1, max(1, count - LANE))
        lanes = self._targets[(starts[:, None] + np.arange(LANE)).clip(max=count - 1)]
        ages = -SLOW * np.log1p(random.random((LANES, NEGATIVES)) * np.expm1(-starts[:, None] / SLOW))
        drawn = self._targets[(starts[:, None] - 1 - ages.astype(np.int64)).clip(0)]
        keys = stream.edges.item[np.hstack([lanes, drawn])]
        key_rows, events = stream.rows_before(keys, lanes[:, 0].copy()), lanes.ravel()

        rows = [stream.user_rows[events]]
        for _ in range(UNROLLED - 1):
            rows.append(stream.user_rows[rows[-1][rows[-1] > 0] - 1])
        unrolled = np.unique(np.concatenate([[0], *rows, stream.last_rows[events]]))[1:].astype(np.int32) - 1
        lasts = np.where(stream.last_items[events] < 0, no_item, stream.last_items[events])
        items, local = np.unique(
            np.concatenate([keys.ravel(), lasts, stream.edges.item[unrolled]]), return_inverse=True
        )
        at_keys, at_lasts, at_steps = np.split(local.astype(np.int32), [keys.size, keys.size + len(lasts)])
        # An item with no past is never a negative, so as an answer it would teach that being new is a sure win.
        weights = self._worth[events] * (key_rows[:, :LANE].ravel() > 0)
        steps = stream.steps(unrolled, at_steps)
        return Batch(events, weights, steps, items, at_lasts, at_keys.reshape(keys.shape), key_rows)

    def loss(self, batch: Batch, statics: torch.Tensor, users: Floats, recur: Callable[..., Any]) -> torch.Tensor:
        stream, events, (cells, drift, predictor, gain) = self.stream, batch.events, self.dense
        rows = stream.user_rows[events], stream.last_rows[events]
        user, last_dynamic = recur(
            cells, statics * self._kept(statics.shape, T("DROPIN", 0.2)), stream, batch.steps, rows
        )
        projected = user * (1 + drift * torch.from_numpy(stream.contexts[events, USER_GAP, None]))
        last_tuned = statics.index_select(0, torch.from_numpy(batch.lasts))
        # CTDNE has seen these very events, and a new user has no static vector: both argue for leaning on it little.
        static = torch.from_numpy(
            users[stream.edges.user[events]] * (self._random.random((len(events), 1)) < T("SU", 0.1))
        )
        inputs = torch.cat([projected, last_dynamic, last_tuned, static], 1)
        inputs = inputs * self._kept(inputs.shape, T("DROP", 0.2))
        predicted = torch.addmm(predictor[-1], inputs, predictor[:-1]).view(LANES, LANE, WIDTH)

        keys = statics.index_select(0, torch.from_numpy(batch.keys.ravel())).view(LANES, -1, WIDTH)
        keys = torch.addcmul(keys, gain, torch.from_numpy(stream.items.take(batch.key_rows, 0)))
        answers, negatives = keys.split([LANE, NEGATIVES], 1)
        right = (predicted * answers).sum(2)
        losses = functional.softplus(torch.logsumexp(predicted @ negatives.mT, 2) - right)
        return losses.ravel() @ torch.from_numpy(batch.weights / max(1.0, float(batch.weights.sum())))

    def _kept(self, shape: tuple[int, ...], dropped: float) -> torch.Tensor:
        """A dropout mask. Random bytes are far cheaper than torch's own draws."""
        draws = self._random.integers(0, 2**63, int(np.prod(shape)) // 8).view(np.uint8).reshape(shape) & 127
        return torch.from_numpy((draws >= 128 * dropped) * np.float32(1 / (1 - dropped)))


def _fit_scaling(stream: Stream, weights: Weights) -> Floats:
    """Standardise the gaps, the value and the features, and keep the bias and the types as they are."""
    stream.describe(weights.scaling)
    sample = stream.contexts[:: max(1, len(stream.contexts) // 100_000)].astype(np.float64)
    scale = _CONTEXT_SCALE / np.where(sample.std(0) > 0, sample.std(0), np.inf)
    return np.array([sample.min(0), sample.max(0), sample.mean(0), scale], np.float32)
