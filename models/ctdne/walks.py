"""Random walks, drawn a bounded chunk at a time."""

from typing import NamedTuple

import numpy as np

from ...storage.compute.arrays import Ints
from ...storage.compute.kernels import inlined, kernel
from .graph import BACK, END, FIRST, NODE, WalkGraph
from .options import CtdneOptions
from .sampling import Stream, below, draw

_CHUNK_TOKENS = 2**18
_TOKENS_PER_EDGE = 100
_LEAST_TOKENS = 10_000_000
_ATTEMPTS_PER_TOKEN = 8


class Quota(NamedTuple):
    """A chunk ends at whichever it reaches first. A walk has one context window, plus one for each node to spare."""

    tokens: int
    windows: int
    attempts: int


class Walks(NamedTuple):
    tokens: Ints
    """The nodes of every walk, end to end."""
    bounds: Ints
    """Walk i is `tokens[bounds[i] : bounds[i + 1]]`."""
    steps: int
    """Edges followed, including those of walks that were too short to keep."""


def plan(graph: WalkGraph, options: CtdneOptions) -> tuple[int, Quota]:
    """Split the paper's R·N·(L−ω+1) context windows, and the cap on tokens, into a number of equal chunks."""
    windows = options.walks_per_node * len(graph.linked) * (options.walk_length - options.min_walk_length + 1)
    cap = options.max_tokens or max(_TOKENS_PER_EDGE * len(graph.edges), _LEAST_TOKENS)
    tokens = min(cap, windows * options.min_walk_length)
    chunks = -(-tokens // _CHUNK_TOKENS)
    if not chunks:
        return 0, Quota(0, 0, 0)
    share = tokens // chunks
    return chunks, Quota(share, min(windows // chunks, share), _ATTEMPTS_PER_TOKEN * share)


def draw_walks(graph: WalkGraph, options: CtdneOptions, quota: Quota, stream: Stream) -> Walks:
    """Draw walks of an allowed length until the quota is met."""
    tokens = np.empty(quota.tokens, np.int32)
    bounds = np.zeros(quota.tokens // options.min_walk_length + 1, np.int32)
    count, steps = _fill(graph, options.min_walk_length, options.walk_length, quota, stream, tokens, bounds)
    return Walks(tokens[: bounds[count]], bounds[: count + 1], steps)


@kernel
def _fill(
    graph: WalkGraph, shortest: int, longest: int, quota: Quota, stream: Stream, tokens: Ints, bounds: Ints
) -> tuple[int, int]:
    count = used = windows = steps = 0
    for _ in range(quota.attempts):
        if windows >= quota.windows or used + shortest > quota.tokens:
            break
        length = _walk(graph, stream, tokens, used, min(longest, quota.tokens - used))
        steps += length - 1
        if length >= shortest:
            used += length
            windows += length - shortest + 1
            count += 1
            bounds[count] = used
    return count, steps


@inlined
def _walk(graph: WalkGraph, stream: Stream, tokens: Ints, at: int, longest: int) -> int:
    """Write one walk to `tokens[at:]`, and return its length."""
    hops = graph.hops
    tokens[at], hop = _first_hop(graph, stream)
    tokens[at + 1] = hops[hop, NODE]
    length = 2
    while length < longest and hops[hop, FIRST] < hops[hop, END]:
        choice = draw(stream, graph.onward, hops[hop, FIRST], hops[hop, END])
        hop = choice - (choice <= hops[hop, BACK])
        tokens[at + length] = hops[hop, NODE]
        length += 1
    return length


@inlined
def _first_hop(graph: WalkGraph, stream: Stream) -> tuple[int, int]:
    """A node and a hop that leaves it. CTDNE draws an edge and a direction, and DeepWalk draws a node."""
    if graph.temporal:
        edge, side = draw(stream, graph.start, 0, len(graph.edges)), below(stream, 2)
        return graph.hops[graph.edges[edge, 1 - side], NODE], graph.edges[edge, side]
    node = graph.linked[below(stream, len(graph.linked))]
    return node, draw(stream, graph.onward, graph.offsets[node], graph.offsets[node + 1])
