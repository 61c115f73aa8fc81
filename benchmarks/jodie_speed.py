"""JODIE's update against plain torch, in CPU time on one thread: `python -m benchmarks.jodie_speed DATA`."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch.nn.functional import normalize

from nextedge.models.jodie.cells import context_length, initial_weights
from nextedge.models.jodie.state import JodieState
from nextedge.models.state.version import Version
from nextedge.models.static_embeddings import no_static_embeddings
from nextedge.models.training.embeddings import CONDUCT
from nextedge.storage.graph.graph import Graph

from .interactions import read_set
from .rows import Row, print_table

IN_TORCH = 5_000  # events


def _seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


@torch.inference_mode()
def _one_by_one(graph: Graph, width: int) -> None:
    cells = [torch.nn.GRUCell(width + context_length(0), width) for _ in range(2)]
    users, items = torch.zeros(len(graph.users), width), torch.zeros(len(graph.items), width)
    context = torch.zeros(context_length(0))
    for user, item in zip(graph.edges.user[:IN_TORCH].tolist(), graph.edges.item[:IN_TORCH].tolist(), strict=True):
        users[user], items[item] = (
            normalize(cells[0](torch.cat([items[item], context]), users[user]), dim=0),
            normalize(cells[1](torch.cat([users[user], context]), items[item]), dim=0),
        )


def measure(data: Path) -> Iterator[Row]:
    torch.set_num_threads(1)
    graph = read_set(data, "ml-100k").graph
    for width in (64, 128):
        trained = Version(initial_weights(0, width), no_static_embeddings(width), conduct=CONDUCT).trained
        state = JodieState.starting_at(trained.weights)
        state.reserve(graph, trained)
        state.advance(trained, 0, graph.edges, 1)
        ours = graph.size / _seconds(partial(state.advance, trained, 0, graph.edges, graph.size))
        theirs = IN_TORCH / _seconds(partial(_one_by_one, graph, width))
        work, baseline = f"JODIE's update and learning, {width} wide", f"torch `GRUCell`, not learning: {theirs:,.0f}"
        yield Row(work, f"{ours:,.0f} events/s", baseline, ours / theirs, "")


if __name__ == "__main__":
    print_table(measure(Path(sys.argv[1])))
