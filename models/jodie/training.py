"""Fitting JODIE: whether the user stays on their last item, and if not, a softmax over the next one.

A batch is `RUNS` runs of `STEPS` events, each in the order of one user after another. Gradients flow back along a run,
and through the last event on each item. What lies before that is read from a trace of the serving cells, made anew for
each pass over the window.

The softmax leaves out the small dynamic part of the keys. A negative has no dynamic vector of the right time, and one
of another time would give it away.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import config
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ...storage.compute.arrays import Floats, Ints
from ...storage.feedback import TARGET
from ..progress import Progress, silent
from .cells import SCALE, Weights
from .network import Network
from .softmax import Softmax
from .window import TrainingWindow

STEPS, RUNS = 16, 64
_REPEAT_WORTH = 0.3  # counting already predicts repeats well, so first-time pairs weigh more
# The fewer events items have, the sooner they are learned by heart.
_DROPOUTS, _EVENTS_PER_ITEM = (0.35, 0.1), (12, 100)
_RATE, _DECAY = 0.004, 0.05  # AdamW's, for the cells and the predictor
_TUNING_RATE, _TUNING_DECAY = 0.05, 0.08  # Adagrad's for the items' vectors, and what they lose in a pass
_WARM_UP, _COOL_DOWN = 20, 2 / 3  # batches; the share of all over which the rates fall to zero
_FEWEST_BATCHES = 300  # below which they are made narrower
_NOISE = 1 << 20  # numbers, far more than a batch drops out of
_THREADS = min(4, config.NUMBA_DEFAULT_NUM_THREADS)


class Tables(NamedTuple):
    """By graph row. Training moves them in place."""

    tuned: Floats  # the items' static vectors
    squares: Floats  # Adagrad's sum for each


class Schedule(NamedTuple):
    passes: float  # over the new events
    first_new: int = 0  # each pass also takes as many of the events before this one, if there are so many
    pace: float = 1.0  # multiplies the learning rates
    trust: float = 1.0  # also multiplies that of the cells and the predictor, whose first steps are large on any data


class Trainer:
    def __init__(
        self, window: TrainingWindow, weights: Weights, tables: Tables, device: torch.device, seed: int
    ) -> None:
        if (weights.scaling[SCALE] == 1).all():
            weights = weights._replace(scaling=window.fit_scaling(weights.scaling))
        window.describe(weights.scaling)
        self._window, self._tables, self._device, self._random = window, tables, device, np.random.default_rng(seed)
        self.network, self._softmax = Network(weights).to(device), Softmax(window, self._random)
        self._tuned, self._squares = (self._tensor(table[window.items]) for table in tables)
        dropout = np.interp(np.log(len(window) / len(window.items)), np.log(_EVENTS_PER_ITEM), _DROPOUTS)
        self._noise = self._tensor((self._random.random(_NOISE, np.float32) >= dropout) / np.float32(1 - dropout))
        self._asked = (window.edges.role == TARGET) & (window.previous.last_items >= 0)
        self._stayed = window.edges.item == window.previous.last_items
        self._worth = np.where(self._softmax.targets.novel, 1, _REPEAT_WORTH).astype(np.float32)
        self._threads = ThreadPoolExecutor(_THREADS)

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device)

    def fit(self, schedule: Schedule, progress: Progress = silent) -> Weights:
        window, batches = self._window, list(self._batches(schedule))
        optimiser = torch.optim.AdamW(self.network.parameters(), betas=(0.9, 0.98), weight_decay=_DECAY, fused=True)
        untraced, warm_up = len(window), min(_WARM_UP, len(batches) / 10)
        with self._threads:
            for number, runs in enumerate(batches):
                now = schedule.pace * min(1.0, (number + 1) / warm_up, (1 - number / len(batches)) / _COOL_DOWN)
                if untraced >= len(window):
                    window.trace(self.network.weights(), self._tuned.cpu().numpy())
                    untraced = 0
                untraced += runs.size
                self._tuned *= 1 - _TUNING_DECAY * now * min(1.0, runs.size / len(window))
                optimiser.zero_grad()
                optimiser.param_groups[0]["lr"] = _RATE * now * schedule.trust
                self._step(runs, _TUNING_RATE * now)
                optimiser.step()
                progress("JODIE", (number + 1) / len(batches))
        self._tables.tuned[window.items] = self._tuned.cpu().numpy()
        self._tables.squares[window.items] = self._squares.cpu().numpy()
        return self.network.weights()

    def _batches(self, schedule: Schedule) -> Iterator[Ints]:
        """Events [STEPS, runs]. Runs are cut at other places in each pass."""
        by_user, is_new, passes = self._window.by_user, self._window.by_user >= schedule.first_new, []
        for _ in range(int(np.ceil(schedule.passes))):
            new, old = self._runs(by_user[is_new]), self._runs(by_user[~is_new])
            passes.append(self._random.permutation(np.vstack([new, old[: len(new)]])))
        runs = np.vstack(passes)
        runs = runs[: max(1, int(len(runs) * schedule.passes / len(passes)))]
        size = int(np.clip(len(runs) // _FEWEST_BATCHES, RUNS // 4, RUNS))
        for start in range(0, len(runs), size):
            yield np.ascontiguousarray(runs[start : start + size].T)

    def _runs(self, events: Ints) -> Ints:
        rolled = np.roll(events, self._random.integers(STEPS))
        return self._random.permutation(np.resize(rolled, (-(-len(events) // STEPS), STEPS)))

    def _step(self, runs: Ints, rate: float) -> None:
        """Leaves the network's gradients, and moves the vectors of the items that the batch touches."""
        window, events, drawn = self._window, runs.ravel(), self._softmax.draw()
        items = np.concatenate([window.edges.item[events], window.previous.last_items[events].clip(0), drawn.items])
        rows, places = (self._tensor(each) for each in np.unique(items, return_inverse=True))
        table = self._tuned[rows].requires_grad_()
        statics, last_statics, wrong = table.index_select(0, places).tensor_split([len(events), 2 * len(events)])
        keys = self.network.keys(statics, self._items_before(events, statics))
        predicted, odds = self._predict(runs, keys, last_statics)

        stayed, asked = (self._tensor(mask[events]).float() for mask in (self._stayed, self._asked))
        loss = functional.binary_cross_entropy_with_logits(odds, stayed, asked, reduction="sum")
        if len(moved := np.flatnonzero(self._asked[events] & ~self._stayed[events])):
            worth, chosen = self._tensor(self._worth[events[moved]]), self._tensor(moved)
            predicted, right = predicted.index_select(0, chosen), statics.index_select(0, chosen)
            loss = loss + self._softmax.surrogate(events[moved], worth, predicted, right, wrong, drawn, self._threads)
        torch.autograd.backward(loss)
        if (gradient := table.grad) is not None:
            self._squares[rows] = squares = self._squares[rows] + gradient.square().mean(1)
            self._tuned[rows] = table.detach().addcdiv(gradient, squares.sqrt()[:, None], value=-rate)

    def _predict(self, runs: Ints, keys: Tensor, last_statics: Tensor) -> tuple[Tensor, Tensor]:
        """What the network predicts just before each event, given the `keys` of the events' items."""
        previous, events, contexts = self._window.previous, runs.ravel(), self._tensor(self._window.contexts[runs])
        restarts = self._tensor(previous.user_rows[runs] != np.roll(runs, 1, 0) + 1)
        stored = self._traced(0, previous.user_rows[events]).view(*runs.shape, -1)
        users = self.network.users_before(self._dropped(keys).view_as(stored), contexts, stored, restarts)
        last_keys = self.network.keys(last_statics, self._traced(1, previous.last_rows[events]))
        return self.network.predict(
            self._dropped(users.flatten(0, 1)), self._dropped(last_keys), contexts.flatten(0, 1)
        )

    def _items_before(self, events: Ints, statics: Tensor) -> Tensor:
        """The dynamic vector of each event's item just before it, with the gradients of the step that made it."""
        previous, rows = self._window.previous, self._window.previous.item_rows[events]
        users, items = self._traced(0, previous.user_rows[rows - 1]), self._traced(1, previous.item_rows[rows - 1])
        after = self.network.items_after(users, statics, items, self._tensor(self._window.contexts[rows - 1]))
        return after * self._tensor(rows > 0)[:, None]

    def _traced(self, side: int, rows: Ints) -> Tensor:
        return self._window.traced[side].index_select(0, self._tensor(rows)).float()

    def _dropped(self, vectors: Tensor) -> Tensor:
        """Dropout, by a mask cut from one long one: drawing a new one would cost as much as a layer."""
        start = self._random.integers(len(self._noise) - vectors.numel())
        return vectors * self._noise[start : start + vectors.numel()].view_as(vectors)
