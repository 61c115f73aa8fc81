"""Learn simulated SIR epidemics on one graph, and test on the others: `python -m benchmarks.spread DATA_FOLDER`.

The folder holds edge lists as `*.csv.gz`. The error is the mean absolute difference from the exact 1 − (1 − β)^k,
over susceptible nodes with k ≥ 1 infected neighbours.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from nextedge.models.graphnets.nodes.spread import contact_graph, fill_in, fit_dynamics
from nextedge.storage.files.columns import Columns
from nextedge.storage.files.edges import read_network

S, I, R = range(3)  # noqa: E741
BETA, GAMMA, STEPS, OUTBREAKS = 0.05, 0.15, 25, 5


def infected_contacts(graph, states):
    return np.bincount(graph.receivers, states[graph.senders.numpy()] == I, len(states))


def simulate(graph, random):
    """[STEPS, nodes], from 2% of the nodes infected."""
    nodes = len(graph.owners)
    states = [np.where(random.permutation(nodes) <= nodes // 50, I, S)]
    while len(states) < STEPS:
        now = states[-1]
        chances = np.choose(now, [1 - (1 - BETA) ** infected_contacts(graph, now), GAMMA, 0])
        states.append(now + (random.random(nodes) < chances))
    return np.array(states)


def infection_error(dynamics, graph, outbreaks):
    errors = []
    for states in np.concatenate(outbreaks):
        contacts = infected_contacts(graph, states)
        learned = dynamics(graph, torch.eye(3)[states])[:, I].numpy()
        errors.append(abs(learned - (1 - (1 - BETA) ** contacts))[(states == S) & (contacts > 0)])
    return np.concatenate(errors).mean()


def filling(graph, outbreak, random):
    """Accuracy on 30% of nodes that are never observed, and that of each step's commonest observed state."""
    hidden = random.random(outbreak.shape[1]) < 0.3
    seen = np.where(hidden, -1, outbreak)
    filled = fill_in(fit_dynamics(graph, [seen], 3), graph, seen).argmax(2)
    commonest = np.array([[np.bincount(states).argmax()] for states in outbreak[:, ~hidden]])
    return [(guess == outbreak)[:, hidden].mean() for guess in (filled, commonest)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.glob("*.csv.gz"))
    random = np.random.default_rng(0)
    networks = {path.name.partition(".")[0]: read_network(path, Columns(), bipartite=False) for path in paths}
    graphs = {name: contact_graph(network.edges, len(network.names)) for name, network in networks.items()}
    outbreaks = {name: [simulate(graph, random) for _ in range(OUTBREAKS)] for name, graph in graphs.items()}
    print(
        "| Trained on | Nodes | Mean error on the others | Worst | Filled in | Commonest state |\n|---"
        + "|--:" * 5
        + "|"
    )
    for name, graph in graphs.items():
        dynamics = fit_dynamics(graph, outbreaks[name], 3)
        errors = [infection_error(dynamics, graphs[other], outbreaks[other]) for other in graphs if other != name]
        filled, commonest = filling(graph, outbreaks[name][0], random)
        figures = f"{np.mean(errors):.4f} | {max(errors):.4f} | {filled:.1%} | {commonest:.1%}"
        print(f"| {name} | {len(graph.owners):,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
