"""Temporal walks, and skip-gram beside gensim on the very same walks. One thread each, in processor time."""

import sys
from collections.abc import Callable
from pathlib import Path
from time import process_time

import numpy as np
from gensim.models import Word2Vec

from nextedge.models.ctdne.embedding import embed, initial_embedding
from nextedge.models.ctdne.graph import walk_graph
from nextedge.models.ctdne.options import CtdneOptions
from nextedge.models.ctdne.sampling import random_stream
from nextedge.models.ctdne.skipgram import train
from nextedge.models.ctdne.walks import Walks, draw_walks, plan
from nextedge.storage.compute.arrays import Floats

from .ctdne_links import Network, link_auc, read_network
from .rows import Row, print_table

NETWORKS = ("fb-forum", "soc-wiki-elec")
OPTIONS = CtdneOptions(max_tokens=3_000_000, threads=1)
SPLITS = 3


def _timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    began = process_time()
    return work(), process_time() - began


def _walks(network: Network) -> list[Walks]:
    graph = walk_graph(*network.past(), OPTIONS)
    chunks, quota = plan(graph, OPTIONS)
    return [draw_walks(graph, OPTIONS, quota, random_stream(chunk)) for chunk in range(chunks)]


def _ours(chunks: list[Walks], nodes: int) -> tuple[Floats, float]:
    embedding, stream = initial_embedding(nodes, OPTIONS), random_stream(len(chunks))
    began = process_time()
    for index, walks in enumerate(chunks):
        span = index / len(chunks), (index + 1) / len(chunks)
        train(embedding, walks, OPTIONS.window, OPTIONS.negatives, span, stream)
    seconds = process_time() - began
    embedding.vectors[~embedding.contexts.any(axis=1)] = 0.0
    return embedding.vectors, seconds


def _gensim(chunks: list[Walks], nodes: int) -> tuple[Floats, float]:
    """Its own learning rate and otherwise our settings, so no subsampling. Building the vocabulary is not timed."""
    # Words must be strings: gensim confuses integer words with their indexes when it builds its noise table.
    words = np.arange(nodes).astype(str).astype(object)
    sentences = [walk.tolist() for walks in chunks for walk in np.split(words[walks.tokens], walks.bounds[1:-1])]
    shape = {"vector_size": OPTIONS.dimensions, "window": OPTIONS.window, "negative": OPTIONS.negatives}
    model = Word2Vec(**shape, sg=1, sample=0, min_count=1, workers=1)
    model.build_vocab(sentences)
    _, seconds = _timed(lambda: model.train(sentences, total_examples=len(sentences), epochs=1))
    vectors = np.zeros((nodes, OPTIONS.dimensions), np.float32)
    vectors[[int(word) for word in model.wv.index_to_key]] = model.wv.vectors
    return vectors, seconds


def _rows(name: str, network: Network) -> list[Row]:
    chunks, walking = _timed(lambda: _walks(network))
    steps, tokens = sum(walks.steps for walks in chunks), sum(len(walks.tokens) for walks in chunks)
    (ours, training), (theirs, baseline) = _ours(chunks, network.nodes), _gensim(chunks, network.nodes)

    def describe(vectors: Floats, seconds: float) -> str:
        auc = np.mean([link_auc(network, vectors, seed) for seed in range(SPLITS)])
        return f"{tokens / seconds:,.0f} tokens/s, AUC {auc:.3f}"

    walked, whole = f"{steps / walking:,.0f} steps/s, {walking:.2f} s", walking + training
    figure, gensim = describe(ours, training), f"gensim: {describe(theirs, baseline)}"
    return [
        Row(f"Temporal walks, {name}", walked, f"all of CTDNE: {whole:.2f} s", walking / whole, "< 0.10×"),
        Row(f"Skip-gram, {name}", figure, gensim, baseline / training, "≥ 2.5× at equal AUC"),
    ]


def measure(data: Path) -> list[Row]:
    networks = {name: read_network(data, name) for name in NETWORKS}
    embed(*networks[NETWORKS[0]].past(), CtdneOptions(max_tokens=100))  # compiles the kernels
    return [row for name, network in networks.items() for row in _rows(name, network)]


if __name__ == "__main__":
    print_table(measure(Path(sys.argv[1])))
