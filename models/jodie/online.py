"""Learning between training runs: a gradient step on items' keys and on the predictor, after every `BLOCK` examples.

The loss is a softmax over an example's item and `NEGATIVES` items of earlier examples. Keys take Adagrad steps that go
on from training's, so a new item moves far on its first events and a well-known one hardly at all. Nothing here is
random or depends on how events were batched, so every replica and every replay learns the same.
"""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Floats, Ints, Longs, aligned, zeros
from ...storage.compute.dense import add_outer, add_scaled, dot, multiply
from ...storage.compute.kernels import inlined, shared
from ...storage.compute.simd import LANES, exp, load, splat, store, total
from .cells import Weights

BLOCK, NEGATIVES = 32, LANES
RECENT = 8_192  # examples, from which the negatives are drawn
_RETURN = 0.001  # the share of its distance from the trained one that the predictor loses at each step
_GOLDEN = 2_654_435_761  # 2³² over the golden ratio, whose multiples spread evenly
_PER_USER = 8  # examples in one block
_SEEN, _WAITING = range(2)


class Rates(NamedTuple):
    new_keys: float = 0.0
    trained_keys: float = 0.0
    predictor: float = 0.0


class Learner(NamedTuple):
    predictor: Floats  # as it has been learned so far
    inputs: Floats  # [BLOCK, the predictor's inputs] of the examples that wait for the next step
    answers: Ints  # their items
    users: Ints
    recent: Ints  # a ring of the last examples' items
    tally: Longs  # how many examples it has seen, and how many are waiting


class ItemKeys(NamedTuple):
    """What a step may change, by graph row."""

    keys: Floats
    squares: Floats  # Adagrad's sums
    rows: Ints  # above 0 for an item that the version was trained on


class Work(NamedTuple):
    negatives: Ints
    in_order: Ints  # 0, 1, 2, …
    predicted: Floats  # [BLOCK, width]
    wrong: Floats  # [NEGATIVES, width]: the negatives' keys, and later their gradients
    transposed: Floats  # the same keys
    chances: Floats  # [BLOCK, NEGATIVES]
    pulls: Floats  # the gradients at `predicted`
    missed: Floats  # for each example, the chance that was given to the negatives


def new_learner(weights: Weights) -> Learner:
    inputs, tally = zeros((BLOCK, len(weights.predictor)), np.float32), np.zeros(2, np.int64)
    answers, users, recent = (np.zeros(size, np.int32) for size in (BLOCK, BLOCK, RECENT))
    return Learner(aligned(weights.predictor), inputs, answers, users, recent, tally)


def new_work(width: int) -> Work:
    shapes = (BLOCK, width), (NEGATIVES, width), (width, NEGATIVES), (BLOCK, NEGATIVES), (BLOCK, width), BLOCK
    rows = np.zeros(NEGATIVES, np.int32), np.arange(BLOCK, dtype=np.int32)
    return Work._make([*rows, *(zeros(shape, np.float32) for shape in shapes)])


@inlined
def remember(learner: Learner, item: int) -> None:
    """Make an example's item one of those that negatives are drawn from."""
    learner.recent[learner.tally[_SEEN] % len(learner.recent)] = item
    learner.tally[_SEEN] += 1


@inlined
def has_room_for(learner: Learner, user: int) -> bool:
    """No user can fill a block, so none can bring about a step alone."""
    own = 0
    for row in range(learner.tally[_WAITING]):
        own += learner.users[row] == user
    return own < _PER_USER


@inlined
def add_example(learner: Learner, user: int, item: int) -> int:
    """Returns the row of `inputs` that its inputs are to be written to."""
    row = learner.tally[_WAITING]
    learner.answers[row], learner.users[row], learner.tally[_WAITING] = item, user, row + 1
    remember(learner, item)
    return row


@inlined
def is_due(learner: Learner) -> bool:
    return learner.tally[_WAITING] == BLOCK


@shared
def learn(learner: Learner, trained: Floats, items: ItemKeys, rates: Rates, only_new: bool, work: Work) -> None:
    """Take a step on the waiting examples. With `only_new`, all that the version was trained on stays as it is."""
    _draw_negatives(learner, items.keys, work)
    _find_gradients(learner, items.keys, work)
    by_kind = rates.new_keys, 0.0 if only_new else rates.trained_keys
    for row, item in enumerate(learner.answers):
        _descend(items, item, -work.missed[row], work.predicted, row, by_kind[min(items.rows[item], 1)])
    for row, item in enumerate(work.negatives):
        _descend(items, item, 1.0, work.wrong, row, by_kind[min(items.rows[item], 1)])
    if not only_new:
        _move_predictor(learner, trained, rates.predictor, work)
    learner.tally[_WAITING] = 0


@inlined
def _draw_negatives(learner: Learner, keys: Floats, work: Work) -> None:
    seen = learner.tally[_SEEN]
    for row in range(NEGATIVES):
        place = ((seen * NEGATIVES + row) * _GOLDEN & 0xFFFF_FFFF) * min(seen, len(learner.recent)) >> 32
        work.negatives[row] = item = learner.recent[place]
        for column in range(keys.shape[1]):
            work.wrong[row, column] = work.transposed[column, row] = keys[item, column]


@inlined
def _find_gradients(learner: Learner, keys: Floats, work: Work) -> None:
    multiply(learner.inputs, learner.predictor, work.predicted)
    multiply(work.predicted, work.transposed, work.chances)
    for row, item in enumerate(learner.answers):
        store(work.chances, row, 0, exp(load(work.chances, row, 0) - splat(dot(work.predicted, row, keys, item))))
        for negative in range(NEGATIVES):
            work.chances[row, negative] *= np.float32(work.negatives[negative] != item)
        odds = total(load(work.chances, row, 0))
        store(work.chances, row, 0, load(work.chances, row, 0) * splat(1 / (1 + odds)))
        work.missed[row] = odds / (1 + odds)
    multiply(work.chances, work.wrong, work.pulls)
    for row, item in enumerate(learner.answers):
        add_scaled(work.pulls, row, -work.missed[row], keys, item)
    _scale(work.wrong, 0.0)
    add_outer(work.wrong, work.chances, work.in_order, work.predicted)


@inlined
def _scale(matrix: Floats, factor: float) -> None:
    for row in range(len(matrix)):
        for column in range(0, matrix.shape[1], LANES):
            store(matrix, row, column, load(matrix, row, column) * splat(factor))


@inlined
def _descend(items: ItemKeys, item: int, factor: float, directions: Floats, row: int, rate: float) -> None:
    """Adagrad with one sum an item, for the gradient `factor * directions[row]`."""
    if rate:
        items.squares[item] += factor * factor * dot(directions, row, directions, row) / directions.shape[1]
        add_scaled(items.keys, item, -rate * factor / np.sqrt(items.squares[item]), directions, row)


@inlined
def _move_predictor(learner: Learner, trained: Floats, rate: float, work: Work) -> None:
    """Being drawn back to the trained one, it stays within a fixed distance of it, and forgets a flood."""
    _scale(learner.predictor, 1 - _RETURN)
    for row in range(len(trained)):
        add_scaled(learner.predictor, row, _RETURN, trained, row)
    _scale(work.pulls, -rate)
    add_outer(learner.predictor, learner.inputs, work.in_order, work.pulls)
