"""What `classify` and `spread` cost on a graph and on one ten times its size: `python -m benchmarks.graph_commands`.

The graphs are random, with four communities and six edges a node. Figures are for the whole process.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from nextedge.models.graphnets.nodes.spread import contact_graph

from .spread import simulate

SIZES = 10_000, 100_000
COMMUNITIES, FEATURES, STEPS = 4, 16, 12
COMMANDS = {
    "`classify`, 5% labelled, 16 features": "classify edges.csv --labels labels.csv --features features.csv",
    "`classify`, no features": "classify edges.csv --labels labels.csv",
    "`spread`, 12 steps, 10% unobserved, with a plot": "spread edges.csv --states states.csv --plot curve.png",
}


def write_inputs(folder, nodes):
    random, everyone = np.random.default_rng(0), np.arange(nodes)
    community, sources = everyone % COMMUNITIES, everyone.repeat(6)
    targets = random.integers(nodes, size=len(sources))
    inside = random.random(len(sources)) < 0.75
    targets[inside] += community[sources[inside]] - community[targets[inside]]
    features = random.normal(size=(nodes, FEATURES)) + np.eye(FEATURES)[community]
    outbreak = simulate(contact_graph(np.column_stack([sources, targets]), nodes), random)[:STEPS]
    steps, seen = np.nonzero(random.random(outbreak.shape) < 0.9)
    tables = {
        "edges": {"source": sources, "target": targets},
        "labels": {"node": everyone[: nodes // 20], "label": community[: nodes // 20]},
        "features": {"node": everyone} | {f"f{n}": column.round(2) for n, column in enumerate(features.T)},
        "states": {"node": seen, "timestamp": steps, "state": pl.Series(list("SIR"))[outbreak[steps, seen]]},
    }
    folder.mkdir()
    for name, columns in tables.items():
        pl.DataFrame(columns).write_csv(folder / f"{name}.csv")


def cost(folder, command):
    arguments = [Path(sys.executable).with_name("nextedge"), *command.split(), "--out", "out.csv"]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(output.decode())
    return f"{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def main():
    print("| Command | " + " | ".join(f"{nodes:,} nodes" for nodes in SIZES) + " |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(nodes)) for nodes in SIZES]
        for folder, nodes in zip(folders, SIZES, strict=True):
            write_inputs(folder, nodes)
        for name, command in COMMANDS.items():
            print(f"| {name} | {' | '.join(cost(folder, command) for folder in folders)} |", flush=True)


if __name__ == "__main__":
    main()
