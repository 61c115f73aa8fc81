"""The softmax over very many items, relative to how popular each was at the time.

An item's logit is its score plus the log of its popularity, which is given and not learned. A score therefore says how
much likelier an item is than its popularity suggests, and whoever ranks by it adds today's popularity back.
"""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...storage.compute.arrays import Floats, Indexes, Ints, Mask
from ...storage.compute.kernels import kernel
from ...storage.feedback import TARGET
from ..signals.popularity import SLOW
from .window import TrainingWindow

NEGATIVES = 1_024  # a catalogue that is no larger is taken whole
LASTING = 0.3  # of an item's share of all events, which its popularity keeps
_FLATTENING = 0.75  # the power of an item's events by which it is drawn
_PERIOD, _PERIODS, _CELLS = 4_000, 128, 1 << 25  # events; the most periods, and the most entries of their table
_RULED_OUT, _SEEN = -1e4, 400  # a logit; how many of a user's last events rule their items out
_CHUNK = 256  # events, whose logits stay in the cache


class Negatives(NamedTuple):
    items: Indexes
    columns: Ints  # for each of the window's items, one more than its place among those, or 0
    offsets: Floats  # [periods, 1 + negatives]: log popularity, less the log of the chance of being drawn


class Targets(NamedTuple):
    """For each of a window's events."""

    periods: Ints
    offsets: Floats  # the log popularity of its own item, without this event
    novel: Mask  # whether it is its user's first on that item
    places: Ints  # in `earlier`
    earlier: Ints  # the items of all events, by user and then by time
    depths: Ints  # how many events its user had before


class Softmax:
    def __init__(self, window: TrainingWindow, random: np.random.Generator) -> None:
        edges, count, self._random = window.edges, len(window), random
        events, liked = np.bincount(edges.item), edges.role == TARGET
        periods = np.arange(count) * max(1, min(count // _PERIOD, _PERIODS, _CELLS // len(events))) // count
        self._popularity = _popularity(edges.item[liked], periods[liked], periods[-1] + 1, len(events))
        self._chances = _chances_of_being_drawn(events**_FLATTENING)
        novel, places = np.zeros(count, np.bool_), window.by_user.argsort().astype(np.int32)
        novel[np.unique(edges.user.astype(np.int64) << 32 | edges.item, return_index=True)[1]] = True
        offsets = np.log(np.maximum(self._popularity[periods, edges.item] - 1, np.float32(0.01)))
        depths = (places - edges.user[window.by_user].searchsorted(edges.user)).astype(np.int32)
        earlier = edges.item[window.by_user]
        self.targets = Targets(periods.astype(np.int32), offsets, novel, places, earlier, depths)

    def draw(self) -> Negatives:
        """Systematic sampling, which takes no item twice."""
        ends = self._chances.cumsum()
        items = np.unique(ends.searchsorted(np.arange(self._random.random(), ends[-1])))
        columns, offsets = np.zeros(len(ends), np.int32), np.zeros((len(self._popularity), 1 + len(items)), np.float32)
        columns[items] = np.arange(1, 1 + len(items))
        np.log(self._popularity.take(items, 1) / self._chances[items].astype(np.float32), offsets[:, 1:])
        return Negatives(items, columns, offsets)

    def surrogate(
        self,
        events: Ints,
        worth: Tensor,
        predicted: Tensor,
        keys: Tensor,
        wrong: Tensor,
        drawn: Negatives,
        on: Executor,
    ) -> Tensor:
        """A number whose gradients are those of the events' cross-entropies, summed with the weights `worth`.

        `keys` are the vectors of their own items, and `wrong` of the negatives. The logits are made a few rows at a
        time and never kept, so that they stay in the cache.
        """
        right = (predicted * keys).sum(1)
        queries, columns = predicted.detach(), torch.nn.functional.pad(wrong.detach(), (0, 0, 1, 0))

        def gradients(rows: slice) -> tuple[Tensor, Tensor, Tensor]:
            offsets = np.empty((len(events[rows]), len(columns)), np.float32)
            _offset(self.targets, events[rows], drawn, offsets)
            logits = torch.from_numpy(offsets).to(columns.device).addmm_(queries[rows], columns.T)
            logits[:, 0] += right.detach()[rows]
            chances = logits.softmax(1)
            return chances[:, 0] - 1, chances @ columns, chances.T @ (queries[rows] * worth[rows, None])

        size = _CHUNK if columns.is_cpu else len(events)
        chunks = [slice(start, start + size) for start in range(0, len(events), size)]
        at_right, at_predicted, at_wrong = zip(*on.map(gradients, chunks), strict=True)
        each = right * torch.cat(at_right) + (predicted * torch.cat(at_predicted)).sum(1)
        return each @ worth + (wrong * torch.stack(at_wrong).sum(0)[1:]).sum()


def _popularity(items: Ints, periods: Ints, count: int, catalogue: int) -> Floats:
    """[periods, items]: the faded count of events up to each period's end, and a part of the count over all periods."""
    table = np.zeros((count, catalogue), np.float32)
    np.add.at(table, (periods, items), 1)
    lasting = LASTING * table.sum(axis=0) * min(1.0, SLOW / max(1, len(items)))
    for period in range(1, count):
        table[period] += table[period - 1] * np.float32(np.exp(-len(items) / count / SLOW))
    table += lasting + 0.01
    return table


def _chances_of_being_drawn(weights: Floats) -> Floats:
    """In proportion to `weights` but at most 1, and `NEGATIVES` in all."""
    if len(weights) <= NEGATIVES:
        return np.ones_like(weights)
    ordered = np.sort(weights)[::-1]
    scales = (NEGATIVES - np.arange(NEGATIVES)) / ordered[::-1].cumsum()[::-1][:NEGATIVES]
    return np.minimum(1, weights * scales[np.argmax(scales * ordered[:NEGATIVES] <= 1)])


@kernel
def _offset(targets: Targets, events: Ints, drawn: Negatives, out: Floats) -> None:
    """Column 0 is the event's own item. Its last item is no negative, nor if it is novel is any earlier one."""
    for row, event in enumerate(events):
        offsets, place = drawn.offsets[targets.periods[event]], targets.places[event]
        for column in range(len(offsets)):
            out[row, column] = offsets[column]
        depth = min(targets.depths[event], _SEEN if targets.novel[event] else 1)
        for item in targets.earlier[place - depth : place + 1]:
            out[row, drawn.columns[item]] = _RULED_OUT
        out[row, 0] = targets.offsets[event]
