"""Skip-gram with negative sampling (Mikolov et al. 2013), trained without locks.

The neighbours of a token share its negatives (Ji et al. 2016). That turns their updates into three small matrix
products on rows that stay in the cache, and lets one vector operation take all their sigmoids.
"""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Floats, Ints, zeros
from ...storage.compute.kernels import inlined, kernel
from ...storage.compute.simd import LANES, load, prefetch, splat, store, tanh, total
from .sampling import Stream, below
from .walks import Walks

RATE = 0.0125  # half of word2vec's, since a shared negative takes the steps of many pairs at once
_LAST_RATE = 1e-4
_NOISE_POWER = 0.75
_GROUP = 10  # the most neighbours that share negatives: their summed step must stay small
_LINE = 16  # floats in a cache line


class Embedding(NamedTuple):
    """Two float32 [nodes, dimensions] arrays. `vectors[a] @ contexts[b]` is high where a and b share walks."""

    vectors: Floats
    contexts: Floats


class _Batch(NamedTuple):
    """One thread's scratch space. Pairs are laid out by input, then by output."""

    inputs: Ints
    outputs: Ints
    """The token, then its negatives."""
    labels: Floats
    steps: Floats
    saved: Floats


def zero_rows(rows: int, columns: int) -> Floats:
    """Zeros for the kernel: columns are padded to whole `Lanes`, and each row starts on a cache line."""
    return zeros((rows, -(-columns // LANES) * LANES), np.float32)


def train(
    embedding: Embedding, walks: Walks, window: int, negatives: int, span: tuple[float, float], stream: Stream
) -> None:
    """One pass over `walks`, in place, on arrays from `zero_rows`. Only rows of nodes on these walks change.

    `span` is the fraction of all training that is done before and after, over which the learning rate falls linearly.
    """
    outputs = negatives + 1
    labels = zero_rows(1, _GROUP * outputs)
    labels[0, ::outputs] = 1.0
    steps, saved = zero_rows(1, _GROUP * outputs), zero_rows(outputs, LANES)
    batch = _Batch(np.empty(_GROUP, np.int32), np.empty(outputs, np.int32), labels, steps, saved)
    _train(embedding, walks, noise_table(walks.tokens), window, span, batch, stream)


def noise_table(tokens: Ints) -> Ints:
    """A table that holds each node in proportion to its count to the power 3/4."""
    nodes, counts = np.unique(tokens, return_counts=True)
    ends = np.rint(np.cumsum(counts**_NOISE_POWER)).astype(np.int64)
    return np.repeat(nodes, np.diff(ends, prepend=0))


@kernel
def _train(
    embedding: Embedding,
    walks: Walks,
    noise: Ints,
    window: int,
    span: tuple[float, float],
    batch: _Batch,
    stream: Stream,
) -> None:
    tokens, bounds = walks.tokens, walks.bounds
    for walk in range(len(bounds) - 1):
        done = span[0] + (span[1] - span[0]) * bounds[walk] / len(tokens)
        rate = max(RATE * (1.0 - done), _LAST_RATE)
        for centre in range(bounds[walk], bounds[walk + 1]):
            reach = 1 + below(stream, window)  # so that nearer nodes are paired more often
            position, end = max(centre - reach, bounds[walk]), min(centre + reach + 1, bounds[walk + 1])
            while position < end:
                size = 0
                while position < end and size < len(batch.inputs):
                    batch.inputs[size] = tokens[position]
                    size += position != centre
                    position += 1
                _draw_outputs(embedding.contexts, tokens[centre], noise, batch, stream)
                _score(embedding, batch, size, rate)
                for column in range(0, embedding.vectors.shape[1], LANES):
                    _update(embedding, batch, size, column)


@inlined
def _draw_outputs(contexts: Floats, token: int, noise: Ints, batch: _Batch, stream: Stream) -> None:
    batch.outputs[0] = token
    for k in range(1, len(batch.outputs)):
        batch.outputs[k] = noise[below(stream, len(noise))]
        for column in range(0, contexts.shape[1], _LINE):
            prefetch(contexts, batch.outputs[k], column)


@inlined
def _score(embedding: Embedding, batch: _Batch, size: int, rate: float) -> None:
    """Set each pair's step to `rate * (label - sigmoid(vector @ context))`."""
    vectors, contexts = embedding
    outputs = len(batch.outputs)
    for i in range(size):
        row = batch.inputs[i]
        head = load(vectors, row, 0)
        for k in range(outputs):
            other = batch.outputs[k]
            lanes = head * load(contexts, other, 0)
            for column in range(LANES, vectors.shape[1], LANES):
                lanes = lanes + load(vectors, row, column) * load(contexts, other, column)
            batch.steps[0, i * outputs + k] = total(lanes)
    half = splat(0.5)
    for column in range(0, size * outputs, LANES):
        sigmoid = half + half * tanh(half * load(batch.steps, 0, column))
        store(batch.steps, 0, column, splat(rate) * (load(batch.labels, 0, column) - sigmoid))


@inlined
def _update(embedding: Embedding, batch: _Batch, size: int, column: int) -> None:
    """Apply the steps to 64 columns. Both sides move along the other's value from before the update."""
    vectors, contexts = embedding
    outputs = len(batch.outputs)
    for k in range(outputs):
        store(batch.saved, k, 0, load(contexts, batch.outputs[k], column))
    for k in range(outputs):
        lanes = load(contexts, batch.outputs[k], column)
        for i in range(size):
            lanes = lanes + splat(batch.steps[0, i * outputs + k]) * load(vectors, batch.inputs[i], column)
        store(contexts, batch.outputs[k], column, lanes)
    for i in range(size):
        lanes = load(vectors, batch.inputs[i], column)
        for k in range(outputs):
            lanes = lanes + splat(batch.steps[0, i * outputs + k]) * load(batch.saved, k, 0)
        store(vectors, batch.inputs[i], column, lanes)
