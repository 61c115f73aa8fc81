"""Label a few nodes and infer the rest, with a GCN (Kipf and Welling 2017) or a GAT (Veličković et al. 2018)."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple, get_type_hints

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric import inspector
from torch_geometric.nn import GATConv, GCNConv

from ....storage.compute.arrays import Floats, Indexes
from ....storage.errors import InputError
from ...progress import Progress, silent
from ..descent import descend, find_device, seeded
from .assignments import HoldoutScore
from .neighbours import Hop, Neighbours

# torch-geometric 2.8 reads its layers' annotations by a private function of `typing`, which 3.15 has changed.
inspector.eval_type = lambda hint, names: get_type_hints(SimpleNamespace(__annotations__={"it": hint}), names)["it"]

HIDDEN, HEADS = 64, 8
DROPOUT = {"gcn": 0.5, "gat": 0.6}
SEEDS, FANOUT = 256, 10  # of a sampled batch
CHECKED_FROM = 5  # a class with fewer labels has none held out
CALIBRATED_FROM = 20


@dataclass(frozen=True)
class ClassifierOptions:
    model: str = "gcn"
    steps: int = 200
    device: str = "cpu"
    seed: int = 0
    batch_edges: int = 50_000  # neighbours are sampled if the labelled nodes' two hops hold more


class Classification(NamedTuple):
    labels: Indexes  # [nodes]; given labels are kept, with confidence 1
    confidence: Floats
    check: HoldoutScore | None  # None if labels are too few


def classify(
    edges: Indexes,
    labels: Indexes,
    features: Floats | None = None,
    directed: bool = False,
    training: ClassifierOptions = ClassifierOptions(),
    progress: Progress = silent,
) -> Classification:
    """Infer a class for each node whose label is -1. `edges` is [edges, 2] and `features` [nodes, any].

    A first model is fitted without a fifth of the labels, which then measure it and calibrate the confidence.
    """
    if len(np.unique(labels[labels >= 0])) < 2:
        raise InputError("the labels must hold at least two classes")
    graph = Neighbours(edges, len(labels), directed)
    held = _hold_out(labels, np.random.default_rng(training.seed))
    check, sharpness = None, 1.0
    if len(held):
        shown = labels.copy()
        shown[held] = -1
        logits = infer(graph, shown, features, training, lambda _, done: progress("checking", done))[held]
        commonest = np.bincount(shown[shown >= 0]).argmax()
        accuracy, majority = (float(np.mean(labels[held] == guess)) for guess in (logits.argmax(1).numpy(), commonest))
        check, sharpness = HoldoutScore(len(held), accuracy, majority), _sharpness(logits, labels[held])
    confidence, best = (sharpness * infer(graph, labels, features, training, progress)).softmax(1).max(1)
    given = labels >= 0
    return Classification(np.where(given, labels, best.numpy()), np.where(given, 1, confidence.numpy()), check)


def infer(
    graph: Neighbours,
    labels: Indexes,
    features: Floats | None,
    training: ClassifierOptions,
    progress: Progress = silent,
) -> Tensor:
    """Fit one model, and give its logits [nodes, classes]. With no features, it reads the labels, diffused."""
    known, device = np.flatnonzero(labels >= 0), find_device(training.device)
    counts = np.bincount(labels[known])
    if features is None:
        inputs, sparse = graph.diffuse((labels[:, None] == np.arange(len(counts))).astype(np.float32), 30, 0.9), False
    else:
        inputs, sparse = _scaled(features)
    with seeded(training.seed):
        network = _Classifier(training.model, inputs.shape[1], len(counts)).to(device)
        batches = _Batches(graph, inputs, sparse, labels, training.batch_edges)

        def loss() -> Tensor:
            rows, first, second, targets = batches.draw()
            return functional.cross_entropy(network(rows.to(device), first, second), targets.to(device))

        descend([torch.optim.Adam(network.parameters(), 1e-2, weight_decay=5e-4)], loss, training.steps, progress)
        logits = network.eval().sweep(graph, torch.from_numpy(inputs), training.batch_edges, device)
    if features is None:  # nothing is known of a node that no label reached
        logits[torch.tensor(~inputs.any(1))] = torch.tensor(counts).clamp(min=1e-6).log().float()
    return logits


def _scaled(features: Floats) -> tuple[Floats, bool]:
    """Sparse counts, such as bags of words, as shares of their row; anything else as z-scores. Also which it was."""
    if features.min() >= 0 and np.count_nonzero(features) < features.size / 10:
        return features / features.sum(1, keepdims=True).clip(min=1e-30), True
    mean, deviation = features.mean(0, np.float64), features.std(0, np.float64)
    return ((features - mean) / np.where(deviation > 0, deviation, 1)).astype(np.float32), False


def _hold_out(labels: Indexes, random: np.random.Generator) -> Indexes:
    classes = (random.permutation(np.flatnonzero(labels == label)) for label in range(labels.max() + 1))
    return np.concatenate([nodes[: len(nodes) // CHECKED_FROM] for nodes in classes])


def _sharpness(logits: Tensor, labels: Indexes) -> float:
    """Temperature scaling. The smoothing keeps a faultless check from making every answer certain."""
    if len(labels) < CALIBRATED_FROM:
        return 1.0
    targets, smoothing = torch.tensor(labels, dtype=torch.int64), 1 / len(labels)
    factors: list[float] = np.geomspace(0.02, 5, 50).tolist()
    return min(factors, key=lambda by: float(functional.cross_entropy(by * logits, targets, label_smoothing=smoothing)))


class _Batches:
    """All labelled nodes with their whole two hops if those are small, and otherwise a fresh sample of each."""

    def __init__(self, graph: Neighbours, inputs: Floats, sparse: bool, labels: Indexes, edges: int) -> None:
        self.graph, self.inputs, self.sparse, self.labels = graph, inputs, sparse, labels
        self.known = np.flatnonzero(labels >= 0)
        small = graph.degrees[self.known].sum() <= edges and graph.degrees[graph.hop(self.known).nodes].sum() <= edges
        self.whole = self._around(self.known, None) if small else None

    def draw(self) -> tuple[Tensor, Hop, Hop, Tensor]:
        return self.whole or self._around(self.known[torch.randint(len(self.known), (SEEDS,)).unique().numpy()], FANOUT)

    def _around(self, seeds: Indexes, fanout: int | None) -> tuple[Tensor, Hop, Hop, Tensor]:
        second = self.graph.hop(seeds, fanout)
        first = self.graph.hop(second.nodes, fanout)
        rows = torch.from_numpy(self.inputs[first.nodes])
        return rows.to_sparse() if self.sparse else rows, first, second, torch.tensor(self.labels[seeds]).long()


class _Classifier(nn.Module):
    """Two layers, as in the papers. Only sparse inputs are dropped out: a dense table may have one telling column."""

    def __init__(self, model: str, features: int, classes: int) -> None:
        super().__init__()
        if model == "gcn":
            layers = GCNConv(features, HIDDEN, normalize=False), GCNConv(HIDDEN, classes, normalize=False)
        elif model == "gat":
            options = {"dropout": DROPOUT[model], "add_self_loops": False}
            layers = GATConv(features, HIDDEN // HEADS, HEADS, **options), GATConv(HIDDEN, classes, **options)
        else:
            raise InputError(f"no model is called {model!r}; choose gcn or gat")
        self.layers = nn.ModuleList(layers)
        self.finish = nn.Sequential(nn.ReLU() if model == "gcn" else nn.ELU(), nn.Dropout(DROPOUT[model]))
        self.dropout = nn.Dropout(DROPOUT[model])

    def forward(self, rows: Tensor, first: Hop, second: Hop) -> Tensor:
        if rows.is_sparse:
            values = self.dropout(rows.values())
            rows = torch.sparse_coo_tensor(
                rows.indices(), values, rows.shape, is_coalesced=True, check_invariants=False
            )
        return self._layer(1, self._layer(0, rows, first), second)

    @torch.no_grad()
    def sweep(self, graph: Neighbours, rows: Tensor, edges: int, device: torch.device) -> Tensor:
        """Every node's exact logits, a layer at a time, with about `edges` edges in memory."""
        for depth in range(len(self.layers)):
            rows = torch.cat([self._layer(depth, rows[hop.nodes].to(device), hop).cpu() for hop in graph.sweep(edges)])
        return rows

    def _layer(self, depth: int, rows: Tensor, hop: Hop) -> Tensor:
        layer = self.layers[depth]
        weights = [hop.weights.to(rows.device)] if isinstance(layer, GCNConv) else []
        computed = layer(rows, hop.edges.to(rows.device), *weights)[hop.wanted]
        result: Tensor = computed if depth else self.finish(computed)
        return result
