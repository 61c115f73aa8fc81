"""The cells under torch's autograd, unrolled in exact order over a window of the stream."""

from typing import Any

import numpy as np
import torch

from ...storage.compute.arrays import Bytes, Floats, Ints, aligned, zeros
from ...storage.compute.dense import add_outer, multiply
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import LANES
from ...storage.graph.graph import Edges
from . import cells
from .cells import CONTEXT, ITEM, STATIC, USER, Inputs
from .schedule import in_fours
from .unrolling import Steps, add_rows, roll_back, unroll

UNROLLED = 6  # of a user's events before each one that is predicted, at most


class Stream:
    """A window of positive edges, with the state of both nodes after each: row e + 1 for edge e, and zeros in row 0.

    A batch unrolls any subset of the edges. A step whose predecessor is not in the subset starts from the state
    that was last stored for it, which is how the gradient is truncated.
    """

    def __init__(self, edges: Edges, type_slots: Bytes, context_length: int) -> None:
        count = len(edges.user)
        self.edges, self._type_slots = edges, type_slots
        self.user_rows, self.item_rows, self.last_items, self.last_rows = np.zeros((4, count), np.int32)
        users, items = np.zeros((2, edges.user.max() + 1), np.int32), np.zeros(edges.item.max() + 1, np.int32)
        _connect(edges, users, items, (self.user_rows, self.item_rows, self.last_items, self.last_rows))
        self.users, self.items = zeros((count + 1, LANES), np.float32), zeros((count + 1, LANES), np.float32)
        self.contexts = np.zeros((count, context_length), np.float32)
        self.places = np.zeros(count + 1, np.int32)
        self._by_item = np.argsort(edges.item, kind="stable").astype(np.int32)
        self._starts = np.searchsorted(edges.item[self._by_item], np.arange(len(items) + 1)).astype(np.int32)

    def describe(self, scaling: Floats) -> None:
        _describe(scaling, self._type_slots, self.edges, self.user_rows, self.item_rows, self.contexts)

    def rows_before(self, items: Ints, events: Ints) -> Ints:
        """The row of the state that each of `items[i]` had just before `events[i]`."""
        rows = np.zeros(items.shape, np.int32)
        _rows_before(self._by_item, self._starts, items, events, rows, np.empty(items.shape[1], np.int32))
        return rows

    def leading_to(self, events: Ints) -> Ints:
        """The events to unroll, in order: the last ones of each event's user, and of that user's last item."""
        rows = np.empty((1 + UNROLLED) * len(events), np.int32)
        count = _lead_up(self.user_rows, self.last_rows[events], self.user_rows[events], self.places, rows)
        return np.sort(rows[:count]) - 1

    def inputs(self, statics: torch.Tensor) -> Inputs:
        return Inputs(self.users, self.items, statics.detach().numpy(), self.contexts)

    def steps(self, events: Ints, statics: Ints) -> Steps:
        groups = in_fours(self.edges.user[events], self.edges.item[events])
        return Steps(self.user_rows[events], self.item_rows[events], statics, events, groups)

    def unroll(self, weights: torch.Tensor, statics: torch.Tensor, steps: Steps) -> Floats:
        """Recompute and store the states after `steps`."""
        lengths = np.empty((len(steps.events), 2), np.float32)
        unroll(weights.detach().numpy(), self.inputs(statics), steps, lengths)
        return lengths


class Recurrence(torch.autograd.Function):
    """Unrolls `steps`, and gives the user states in `user_rows` and the item states in `item_rows`."""

    @staticmethod
    def forward(
        ctx: Any, weights: torch.Tensor, statics: torch.Tensor, stream: Stream, steps: Steps, rows: tuple[Ints, Ints]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        ctx.save_for_backward(weights, statics)
        ctx.rest = stream, steps, rows, stream.unroll(weights, statics, steps)
        return torch.from_numpy(stream.users.take(rows[0], 0)), torch.from_numpy(stream.items.take(rows[1], 0))

    @staticmethod
    def backward(ctx: Any, *given: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (weights, statics), (stream, steps, rows, lengths) = ctx.saved_tensors, ctx.rest
        stream.places[steps.events + 1] = np.arange(1, len(steps.events) + 1)
        grads = zeros((len(steps.events) + 1, 2 * LANES), np.float32)
        for side in (0, 1):
            add_rows(grads, side * LANES, stream.places[rows[side]], given[side].contiguous().numpy())
        transposed = aligned(weights.detach().numpy()[:STATIC].T)
        roll_back(transposed, stream.inputs(statics), steps, lengths, stream.places, grads)
        stream.places[steps.events + 1] = 0

        at_cells, pushed = zeros(weights.shape, np.float32), zeros((len(steps.events), LANES), np.float32)
        reads = steps.user_rows, steps.item_rows, steps.statics, steps.events
        for first, matrix, read in zip((USER, ITEM, STATIC, CONTEXT), stream.inputs(statics), reads, strict=True):
            add_outer(at_cells[first : first + matrix.shape[1]], matrix, read, grads[1:])
        multiply(grads[1:], aligned(weights.detach().numpy()[STATIC:CONTEXT].T), pushed)
        at_statics = torch.zeros_like(statics)
        add_rows(at_statics.numpy(), 0, steps.statics, pushed)
        return torch.from_numpy(at_cells), at_statics, None, None, None


@kernel
def _connect(edges: Edges, users: Ints, items: Ints, out: tuple[Ints, Ints, Ints, Ints]) -> None:
    """For each edge: the rows of its nodes' states, the user's last item (or -1), and the row of that item's state."""
    user_rows, item_rows, last_items, last_rows = out
    for edge in range(len(edges.user)):
        user, item = edges.user[edge], edges.item[edge]
        user_rows[edge], item_rows[edge], last_items[edge] = users[0, user], items[item], users[1, user] - 1
        last_rows[edge] = items[last_items[edge]] if last_items[edge] >= 0 else 0
        users[0, user] = items[item] = edge + 1
        users[1, user] = item + 1


@kernel
def _describe(scaling: Floats, type_slots: Bytes, edges: Edges, user_rows: Ints, item_rows: Ints, out: Floats) -> None:
    for edge in range(len(edges.user)):
        user_time = edges.time[user_rows[edge] - 1] if user_rows[edge] else 0.0
        item_time = edges.time[item_rows[edge] - 1] if item_rows[edge] else 0.0
        cells.describe(scaling, type_slots, edges, edge, (user_time, item_time), out, edge)


@inlined
def _list_new(rows: Ints, listed: Ints, out: Ints, count: int) -> int:
    for row in rows:
        out[count] = row
        count += (row > 0) & (listed[row] == 0)
        listed[row] = 1
    return count


@kernel
def _lead_up(user_rows: Ints, lasts: Ints, rows: Ints, listed: Ints, out: Ints) -> int:
    """Lists in `out` the distinct state rows of `lasts`, `rows` and those before `rows`. `listed` is left all zeros."""
    count = _list_new(lasts, listed, out, 0)
    for _ in range(UNROLLED):
        count = _list_new(rows, listed, out, count)
        if count > 1.5 * len(rows):  # where many users interleave, each level costs a whole batch
            break
        for index, row in enumerate(rows):
            rows[index] = user_rows[row - 1] if row else 0
    listed[0] = 0
    for row in out[:count]:
        listed[row] = 0
    return count


@kernel
def _rows_before(by_item: Ints, starts: Ints, items: Ints, events: Ints, rows: Ints, lengths: Ints) -> None:
    """A lane's binary searches take their steps side by side, so that none waits for its own reads."""
    for lane in range(len(items)):
        lows, longest = rows[lane], 0
        for index, item in enumerate(items[lane]):
            lows[index], lengths[index] = min(starts[item], len(by_item) - 1), starts[item + 1] - starts[item]
            longest = max(longest, lengths[index])
        while longest > 1:
            longest -= longest >> 1
            for index in range(len(lows)):
                half = lengths[index] >> 1
                lows[index] += half * (by_item[np.uint32(lows[index] + half)] < events[lane])
                lengths[index] -= half
        for index in range(len(lows)):
            found = by_item[lows[index]]
            lows[index] = found + 1 if lengths[index] and found < events[lane] else 0
