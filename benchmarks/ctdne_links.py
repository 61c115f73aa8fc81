"""The link-prediction protocol of the CTDNE paper, with DeepWalk beside it."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nextedge.models.ctdne.embedding import embed
from nextedge.models.ctdne.options import CtdneOptions
from nextedge.storage.compute.arrays import Doubles, Floats, Ints

PUBLISHED = {
    "ia-contact": 0.913,
    "ia-contacts_hypertext2009": 0.671,
    "ia-enron-employees": 0.777,
    "ia-radoslaw-email": 0.811,
    "fb-forum": 0.826,
    "soc-sign-bitcoinalpha": 0.891,
    "soc-wiki-elec": 0.857,
}
PAPER = CtdneOptions(max_tokens=sys.maxsize, threads=1)
SEEDS = 10
OPERATORS = {
    "mean": lambda a, b: (a + b) / 2,
    "Hadamard": lambda a, b: a * b,
    "L1": lambda a, b: np.abs(a - b),
    "L2": lambda a, b: (a - b) ** 2,
}


class Network(NamedTuple):
    """Edges in time order. The first `cut` of them are the past."""

    ends: Ints
    times: Doubles
    nodes: int
    cut: int

    def past(self) -> tuple[Ints, Ints, Doubles, int]:
        return self.ends[: self.cut, 0], self.ends[: self.cut, 1], self.times[: self.cut], self.nodes


def read_network(data: Path, name: str) -> Network:
    frame = pl.read_csv(data / "networks" / f"{name}.csv.gz").sort("timestamp", maintain_order=True)
    ids, ends = np.unique(frame.select("user", "item").to_numpy(), return_inverse=True)
    times = frame["timestamp"].to_numpy().astype(np.float64)
    return Network(ends.astype(np.int32), times, len(ids), len(times) * 3 // 4)


def labelled_pairs(network: Network, seed: int, distinct: bool) -> tuple[Ints, Ints]:
    """The future's edges, or its distinct pairs, and as many random pairs that never have an edge."""
    pairs = np.sort(network.ends, axis=1)
    future = pairs[network.cut :]
    future = future[future[:, 0] != future[:, 1]]
    if distinct:
        future = np.unique(future, axis=0)
    unlinked = np.triu(np.ones((network.nodes, network.nodes), np.bool_), 1)
    unlinked[pairs[:, 0], pairs[:, 1]] = False
    random, absent = np.random.default_rng(seed), future[:0]
    while len(absent) < len(future):
        drawn = random.integers(network.nodes, size=future.shape, dtype=np.int32)
        absent = np.concatenate((absent, drawn[unlinked[drawn[:, 0], drawn[:, 1]]]))
    return np.concatenate((future, absent[: len(future)])), np.repeat(np.int32([1, 0]), len(future))


def link_auc(network: Network, vectors: Floats, seed: int, distinct: bool = False) -> float:
    """AUC on a held-out quarter of the pairs, with the operator that does best on the other three."""
    pairs, labels = labelled_pairs(network, seed, distinct)
    train, test = train_test_split(np.arange(len(pairs)), test_size=0.25, random_state=seed, stratify=labels)
    results = []
    for operator in OPERATORS.values():
        features = operator(vectors[pairs[:, 0]], vectors[pairs[:, 1]])
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000, tol=1e-3))
        scores = model.fit(features[train], labels[train]).decision_function(features)
        results.append([float(roc_auc_score(labels[part], scores[part])) for part in (train, test)])
    return max(results, key=lambda aucs: aucs[0])[1]


def _cells(network: Network, options: CtdneOptions) -> list[str]:
    """Mean and standard deviation over seeds, for every edge and then for distinct pairs."""
    aucs = []
    for seed in range(SEEDS):
        vectors = embed(*network.past(), replace(options, seed=seed)).vectors
        aucs.append([link_auc(network, vectors, seed, distinct) for distinct in (False, True)])
    return [f"{column.mean():.3f} ± {column.std(ddof=1):.3f}" for column in np.transpose(aucs)]


def main(data: Path) -> None:
    print("| Network | Published | CTDNE | DeepWalk | CTDNE, distinct pairs | DeepWalk, distinct pairs |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, published in PUBLISHED.items():
        network = read_network(data, name)
        ctdne, deepwalk = _cells(network, PAPER), _cells(network, replace(PAPER, mode="deepwalk"))
        print(f"| {name} | {published:.3f} | {ctdne[0]} | {deepwalk[0]} | {ctdne[1]} | {deepwalk[1]} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
