"""GGS-NN on generated shortest paths and Eulerian circuits: `python -m benchmarks.graph_tasks`."""

import argparse
import random
from typing import NamedTuple

import networkx as nx
import torch
from torch.nn.utils.rnn import pad_sequence

from nextedge.models.graphnets.block import Graphs
from nextedge.models.graphnets.descent import descend, seeded
from nextedge.models.graphnets.ggnn import GGSNN


class Question(NamedTuple):
    graph: Graphs
    annotations: torch.Tensor
    answer: list[int]


def batch(questions):
    graphs, annotations, answers = zip(*questions, strict=True)
    return Graphs.join(graphs), torch.cat(annotations), pad_sequence(list(map(torch.tensor, answers)), True, -1)


def marks(nodes, columns, marked):
    """Annotations that are 1 for each `{column: node}`."""
    annotations = torch.zeros(nodes, columns)
    annotations[list(marked.values()), list(marked)] = 1
    return annotations


def fit(questions, steps, seed, **shape):
    """A network trained on batches of 50."""
    draw = random.Random(seed)
    with seeded(seed):
        network = GGSNN(questions[0].annotations.shape[1], **shape)
        optimizer = torch.optim.AdamW(network.parameters(), 1e-2, betas=(0.9, 0.95), weight_decay=0.1, fused=True)
        descend([optimizer], lambda: network.loss(*batch(draw.sample(questions, 50))), steps)
    return network


@torch.no_grad()
def accuracy(network, questions):
    """The share of answers that are right at every step, with the network reading its own output."""
    graphs, annotations, answers = batch(questions)
    emitted = network(graphs, annotations, answers.shape[1]).argmax(2)
    return ((emitted == answers) | (answers < 0)).all(1).float().mean().item()


def walk_question(graph, first, second, walk):
    """The answer is `walk`, then an extra, lone node that means "stop"."""
    stop = len(graph)
    edges = list(graph.to_directed().edges)
    return Question(Graphs.single(stop + 1, edges), marks(stop + 1, 3, {0: first, 1: second, 2: stop}), [*walk, stop])


def shortest_path(draw):
    """Two nodes of a random graph, joined by just one shortest path, of two to five edges."""
    while True:
        nodes = draw.randint(8, 14)
        graph = nx.gnm_random_graph(nodes, nodes + draw.randint(0, 3), draw)
        ends = draw.sample(range(nodes), 2)
        paths = list(nx.all_shortest_paths(graph, *ends)) if nx.has_path(graph, *ends) else []
        if len(paths) == 1 and 3 <= len(paths[0]) <= 6:
            return walk_question(graph, *ends, paths[0])


def eulerian_circuit(draw):
    """As in Li et al.: a 2-regular graph beside another that distracts, and the circuit's first two nodes."""
    length = draw.randint(4, 9)
    nodes = list(range(length + draw.randint(3, 7)))
    draw.shuffle(nodes)
    graph = nx.compose(nx.cycle_graph(nodes[:length]), nx.cycle_graph(nodes[length:]))
    return walk_question(graph, nodes[0], nodes[1], nodes[:length])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    for task, steps, rounds in (shortest_path, 300, 5), (eulerian_circuit, 300, 2):
        scores = []
        for seed in seeds:
            draw = random.Random(seed)
            questions = [task(draw) for _ in range(1_250)]
            scores.append(accuracy(fit(questions[:250], steps, seed, size=20, kinds=1, rounds=rounds), questions[250:]))
        print(f"{task.__name__}: mean {sum(scores) / len(scores):.1%}, worst {min(scores):.1%}", flush=True)


if __name__ == "__main__":
    main()
