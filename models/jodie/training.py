"""Fitting JODIE: whether the user stays on their last item, and if not, a sampled softmax over the next one.

A batch is a few lanes of consecutive events from anywhere in the window, unrolled together with their users'
preceding events. A lane's negatives are drawn by popularity as of its start, and all its keys use the dynamic
vectors from then, so that no key has seen the answer. The score learned is therefore the log of the odds over
popularity, and whoever ranks by it adds log popularity back: that is the logQ correction.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from ...storage.compute.arrays import Bytes, Floats, Ints, aligned
from ...storage.feedback import TARGET
from ...storage.graph.graph import Edges
from ..progress import Progress, silent
from ..signals.popularity import SLOW
from .cells import SCALE, USER_GAP, Weights
from .prediction import INPUTS, Given, Prediction
from .recurrence import Recurrence, Stream
from .softmax import LANE, NEGATIVES, Choices, Softmax
from .unrolling import Steps

LANES = 32
_REPEAT_WORTH = 0.3  # counting already predicts repeats well, so first-time pairs weigh more
_DROPOUT = 0.2
# CTDNE has seen these very events, and a new user has no static vector: both argue for leaning on it little.
_STATIC_USER_SHARE = 0.1
_RATE, _STAY_RATE, _TUNING_RATE = 0.003, 0.03, 0.05
_DECAY = 0.08  # of the items' vectors in one pass over the window
_CONTEXT_SCALE = 0.1  # about the size of an entry of a unit vector


class Batch(NamedTuple):
    """Items are rows of `items`, the distinct items that the batch touches."""

    events: Ints  # [LANES * LANE], whose items are to be predicted
    items: Ints
    steps: Steps
    choices: Choices


class Trainer:
    """`recur`, `predict` and `softmax` are the kernels, which a benchmark replaces with plain torch."""

    def __init__(self, edges: Edges, type_slots: Bytes, weights: Weights, seed: int) -> None:
        self.stream = Stream(edges, type_slots, weights.scaling.shape[1])
        self.recur: Callable[..., Any] = Recurrence.apply
        self.predict: Callable[..., Any] = Prediction.apply
        self.softmax: Callable[..., Any] = Softmax.apply
        untrained = (weights.scaling[SCALE] == 1).all()
        self._scaling = _fit_scaling(self.stream, weights) if untrained else weights.scaling
        self.stream.describe(self._scaling)
        self._dense = [torch.from_numpy(aligned(part)).requires_grad_() for part in (weights.cells, *weights[2:])]
        self._random = np.random.default_rng(seed)
        self._noise = aligned((self._random.random(1 << 20, np.float32) >= _DROPOUT) * np.float32(1 / (1 - _DROPOUT)))
        self._targets = np.flatnonzero(edges.role == TARGET).astype(np.int32)
        self._worth = np.full(len(edges.user), _REPEAT_WORTH, np.float32)
        self._worth[np.unique(edges.user.astype(np.int64) << 32 | edges.item, return_index=True)[1]] = 1.0
        self._worth[edges.item == self.stream.last_items] = 0.0

    def weights(self) -> Weights:
        cells, *rest = (aligned(part.detach().numpy()) for part in self._dense)
        return Weights(cells, self._scaling, *rest)

    def fit(self, tuned: Floats, users: Floats, events: int, pace: float, progress: Progress = silent) -> None:
        """Train on about `events` events, given the users' static vectors.

        The items' vectors `tuned` move in place. Their last row stands for no item, and stays zero.
        """
        if not len(self._targets):
            return
        table, squares = torch.from_numpy(tuned), torch.full((len(tuned), 1), 1e-5)
        optimiser = torch.optim.Adam([{"params": self._dense[:-1]}, {"params": self._dense[-1:]}], fused=True)
        everything = self.stream.steps(np.arange(len(self._worth), dtype=np.int32), self.stream.edges.item)
        batches, each_pass = max(1, events // (LANES * LANE)), max(8, len(self._worth) // (LANES * LANE))
        for number in range(batches):
            now = pace * min(1.0, 2 * (1 - number / batches), (number + 1) / 10)
            if number % each_pass == 0:
                table *= 1 - _DECAY * now
                self.stream.unroll(self._dense[0], table, everything)
            batch = self._draw(len(tuned) - 1)
            rows = torch.from_numpy(batch.items).long()
            statics = table.index_select(0, rows).requires_grad_()
            optimiser.zero_grad()
            self._loss(batch, statics, users).backward()
            gradient = statics.grad
            assert gradient is not None
            optimiser.param_groups[0]["lr"], optimiser.param_groups[1]["lr"] = _RATE * now, _STAY_RATE * now
            optimiser.step()
            # Adagrad with one accumulator a row, on only the rows in the batch.
            summed = squares.index_select(0, rows) + gradient.square().mean(1, keepdim=True)
            squares.index_copy_(0, rows, summed)
            table.index_copy_(0, rows, statics.detach().addcdiv(gradient, summed.sqrt(), value=-_TUNING_RATE * now))
            table[-1] = 0
            progress("JODIE", (number + 1) / batches)

    def _draw(self, no_item: int) -> Batch:
        stream, random, count = self.stream, self._random, len(self._targets)
        # Later lanes are drawn more often, since they are more like what will be served.
        starts = (count * random.random(LANES) ** 0.8).astype(np.int64).clip(1, max(1, count - LANE))
        lanes = self._targets[(starts[:, None] + np.arange(LANE)).clip(max=count - 1)]
        ages = -SLOW * np.log1p(random.random((LANES, NEGATIVES)) * np.expm1(-starts[:, None] / SLOW))
        drawn = self._targets[(starts[:, None] - 1 - ages.astype(np.int64)).clip(0)]
        keys = stream.edges.item[np.hstack([lanes, drawn])]
        key_rows, events = stream.rows_before(keys, lanes[:, 0].copy()), lanes.ravel()

        unrolled = stream.leading_to(events)
        lasts = np.where(stream.last_items[events] < 0, no_item, stream.last_items[events])
        touched = np.concatenate([keys.ravel(), lasts, stream.edges.item[unrolled]])
        numbers = np.empty(no_item + 1, np.int32)
        numbers[touched] = np.arange(len(touched))  # one of each item's places wins: cheaper than `np.unique`
        items = touched[numbers[touched] == np.arange(len(touched))]
        numbers[items] = np.arange(len(items))
        at_keys, at_lasts, at_steps = np.split(numbers[touched], [keys.size, keys.size + len(lasts)])
        # An item with no past is never a negative, so as an answer it would teach that being new is a sure win.
        worth = self._worth[events] * (key_rows[:, :LANE].ravel() > 0)
        worth /= max(1.0, worth.sum())
        choices = Choices(at_keys.reshape(keys.shape), stream.items, key_rows, at_lasts, worth)
        return Batch(events, items, stream.steps(unrolled, at_steps), choices)

    def _loss(self, batch: Batch, statics: torch.Tensor, users: Floats) -> torch.Tensor:
        stream, events, (cells, drift, predictor, gain, stay) = self.stream, batch.events, self._dense
        rows = stream.user_rows[events], stream.last_rows[events]
        dropped = statics * torch.from_numpy(self._dropout(*statics.shape))
        states = self.recur(cells, dropped, stream, batch.steps, rows)
        shown = np.where(self._random.random(len(events)) < _STATIC_USER_SHARE, stream.edges.user[events], -1)
        gaps, lasts = stream.contexts[events, USER_GAP], batch.choices.lasts
        given = Given(gaps, lasts, users, shown, self._dropout(len(events), INPUTS))
        predicted, inputs = self.predict(given, predictor, *states, statics, drift)
        choosing = self.softmax(predicted, statics, gain, batch.choices)
        # The inputs are detached, since where most events are repeats this easy question would crowd out the hard one.
        odds = torch.addmv(stay[-1, 0], inputs, stay[:-1].ravel())
        stayed = torch.from_numpy(stream.edges.item[events] == stream.last_items[events]).float()
        return choosing + functional.binary_cross_entropy_with_logits(odds, stayed)

    def _dropout(self, rows: int, columns: int) -> Floats:
        """A mask cut from one long one: drawing a new one would cost as much as the step."""
        start = 16 * self._random.integers((len(self._noise) - rows * columns) // 16)  # on a cache line
        return self._noise[start : start + rows * columns].reshape(rows, columns)


def _fit_scaling(stream: Stream, weights: Weights) -> Floats:
    """Standardise the gaps, the value and the features. One that never varies is switched off."""
    stream.describe(weights.scaling)
    sample = stream.contexts[:: max(1, len(stream.contexts) // 100_000)].astype(np.float64)
    scale = _CONTEXT_SCALE / np.where(sample.std(0) > 1e-12, sample.std(0), np.inf)
    return np.array([sample.min(0), sample.max(0), sample.mean(0), scale], np.float32)
