"""Edges in, vectors out: threads take turns to draw a chunk of walks and train on it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import config
from numpy.typing import NDArray

from ...storage.compute.arrays import Doubles, Ints
from ..progress import Progress, silent
from .graph import WalkGraph, walk_graph
from .options import CtdneOptions
from .sampling import random_stream
from .skipgram import Embedding, train, zero_rows
from .walks import draw_walks, plan

__all__ = ["CtdneOptions", "Embedding", "embed"]

_BLOCK = 2**16  # rows handled at once, so that no temporary array is as large as the embedding


def embed(
    sources: Ints,
    targets: Ints,
    times: Doubles,
    nodes: int,
    options: CtdneOptions = CtdneOptions(),  # noqa: B008 (frozen)
    *,
    start: Embedding | None = None,
    progress: Progress = silent,
) -> Embedding:
    """Embed undirected edges, given in any order, between nodes numbered below `nodes`.

    Nodes on no walk get zero vectors. `start` holds earlier rows for the first nodes, with zeros for those that have
    none. Training then goes on from it, the result lies in its vector space, and nodes on no walk keep their rows.
    """
    sources, targets, times = _checked(sources, targets, times, nodes)
    if start is None:
        start = Embedding(*np.zeros((2, 0, options.dimensions), np.float32))
    if len(start.vectors) > nodes or start.vectors.shape[1] != options.dimensions:
        raise ValueError(f"cannot start {nodes} x {options.dimensions} vectors from {start.vectors.shape}")
    stage = "CTDNE" if options.mode == "temporal" else "DeepWalk"
    progress(stage, 0.0)
    graph = walk_graph(sources, targets, times, nodes, options)
    padded = initial_embedding(nodes, options)
    embedding = Embedding(*(rows[:, : options.dimensions] for rows in padded))
    known = np.flatnonzero(start.vectors.any(axis=1))
    _copy(start, embedding, known)

    walked = _fit(graph, padded, options, stage, progress)

    _align(embedding, start, known[walked[known]])
    embedding.vectors[~walked] = 0.0
    _copy(start, embedding, known[~walked[known]])
    progress(stage, 1.0)
    return Embedding(*map(np.ascontiguousarray, embedding))


def initial_embedding(nodes: int, options: CtdneOptions) -> Embedding:
    """Small random vectors and zero contexts, padded for the kernel. The padding is zero and stays so."""
    vectors = zero_rows(nodes, options.dimensions)
    np.random.default_rng(options.seed).random(dtype=np.float32, out=vectors)
    vectors -= 0.5
    vectors *= 2 / options.dimensions
    vectors[:, options.dimensions :] = 0.0
    return Embedding(vectors, zero_rows(nodes, options.dimensions))


def _checked(sources: Ints, targets: Ints, times: Doubles, nodes: int) -> tuple[Ints, Ints, Doubles]:
    """Kernels check no bounds, so a wrong argument must stop here."""
    if not len(sources) == len(targets) == len(times):
        raise ValueError("sources, targets and times differ in length")
    if any(((ids < 0) | (ids >= nodes)).any() for ids in (sources, targets)):
        raise ValueError(f"node ids must be from 0 to {nodes - 1}")
    if not np.isfinite(times).all():
        raise ValueError("times must be finite")
    return np.asarray(sources, np.int32), np.asarray(targets, np.int32), np.asarray(times, np.float64)


def _fit(
    graph: WalkGraph, embedding: Embedding, options: CtdneOptions, stage: str, progress: Progress
) -> NDArray[np.bool_]:
    """Train in place, and return which nodes were on a walk."""
    chunks, quota = plan(graph, options)
    walked = np.zeros(len(embedding.vectors), np.bool_)

    def fit_chunk(chunk: int) -> float:
        stream, span = random_stream(options.seed, chunk), (chunk / chunks, (chunk + 1) / chunks)
        walks = draw_walks(graph, options, quota, stream)
        train(embedding, walks, options.window, options.negatives, span, stream)
        walked[walks.tokens] = True
        return span[1]

    pool = ThreadPoolExecutor(options.threads or config.NUMBA_DEFAULT_NUM_THREADS)
    try:
        for done in pool.map(fit_chunk, range(chunks)):
            progress(stage, done)
    finally:
        pool.shutdown(cancel_futures=True)
    return walked


def _blocks(nodes: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return [nodes[first : first + _BLOCK] for first in range(0, len(nodes), _BLOCK)]


def _copy(source: Embedding, target: Embedding, nodes: NDArray[np.intp]) -> None:
    for block in _blocks(nodes):
        target.vectors[block], target.contexts[block] = source.vectors[block], source.contexts[block]


def _align(embedding: Embedding, start: Embedding, anchors: NDArray[np.intp]) -> None:
    """Undo the rotation that training drifts through (orthogonal Procrustes). No dot product changes."""
    if not len(anchors):
        return
    overlap = np.sum([embedding.vectors[block].T @ start.vectors[block] for block in _blocks(anchors)], axis=0)
    # A little of the identity leaves alone the directions that the anchors do not span.
    left, _, right = np.linalg.svd(overlap + 1e-4 * np.linalg.norm(overlap) * np.eye(len(overlap), dtype=np.float32))
    rotation = left @ right
    for rows in embedding:
        for block in _blocks(np.arange(len(rows))):
            rows[block] = rows[block] @ rotation
