"""JODIE against plain torch, in CPU time on one thread: `python -m benchmarks.jodie_speed DATA`."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import plain_torch
import torch
from torch.nn.functional import normalize

from nextedge.models.jodie.cells import context_length, initial_weights
from nextedge.models.jodie.state import JodieState
from nextedge.models.jodie.training import Trainer
from nextedge.models.state.version import Version
from nextedge.models.static_embeddings import hash_embeddings
from nextedge.storage.graph.graph import Graph
from nextedge.storage.ids import digests

from .interactions import read_set
from .rows import Row, medians, print_table

EVENTS = 150_000


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _training_row(name: str, graph: Graph) -> Row:
    fits, weights = [], []
    for plain in (False, True):
        trainer = Trainer(graph.edges.take(slice(graph.size)), np.ones(1, np.uint8), initial_weights(), 0)
        if plain:
            trainer.recur, trainer.softmax = plain_torch.t_batches, plain_torch.softmax
            trainer.predict = plain_torch.prediction
        vectors = hash_embeddings(digests([*graph.items.names, ""])), np.zeros((len(graph.users), 64), np.float32)
        trainer.fit(*vectors, 3_000, 1.0)
        weights.append(trainer.weights().cells)
        fits.append(partial(trainer.fit, *vectors, EVENTS, 1.0))
    if np.abs(weights[0] - weights[1]).mean() > 1e-5:
        raise RuntimeError("the two do not train the same model")
    rates = [EVENTS / seconds for seconds in medians(*(partial(_seconds, fit) for fit in fits))]
    figure, baseline = f"{rates[0]:,.0f} events/s", f"t-batches in torch: {rates[1]:,.0f}"
    return Row(f"JODIE training, {name}", figure, baseline, rates[0] / rates[1], "≥ 5×")


@torch.inference_mode()
def _one_by_one(graph: Graph, count: int) -> None:
    cells = [torch.nn.RNNCell(128 + context_length(0), 64) for _ in range(2)]
    users, items, statics = torch.zeros(len(graph.users), 64), *torch.zeros(2, len(graph.items), 64)
    context = torch.zeros(context_length(0))
    for user, item in zip(graph.edges.user[:count].tolist(), graph.edges.item[:count].tolist(), strict=True):
        users[user], items[item] = (
            normalize(cells[0](torch.cat([items[item], statics[item], context]), users[user]), dim=0),
            normalize(cells[1](torch.cat([users[user], statics[item], context]), items[item]), dim=0),
        )


def _update_row(graph: Graph) -> Row:
    dynamics, version = JodieState(), Version()
    dynamics.reserve(graph, version.statics, version.types, version.until)
    dynamics.advance(version.jodie, graph.edges, 1)
    ours = graph.size / _seconds(lambda: dynamics.advance(version.jodie, graph.edges, graph.size))
    theirs = 10_000 / _seconds(lambda: _one_by_one(graph, 10_000))
    return Row(
        "JODIE update, wikipedia", f"{ours:,.0f} events/s", f"torch `RNNCell`: {theirs:,.0f}", ours / theirs, "≥ 40×"
    )


def measure(data: Path) -> Iterator[Row]:
    torch.set_num_threads(1)
    graphs = {name: read_set(data, name).graph for name in ("wikipedia", "ml-100k")}
    yield _update_row(graphs["wikipedia"])
    yield from (_training_row(name, graph) for name, graph in graphs.items())


if __name__ == "__main__":
    print_table(measure(Path(sys.argv[1])))
