"""Classifying the items or the users of the temporal graph, with CTDNE vectors as features."""

from typing import NamedTuple

import numpy as np

from ....storage.compute.arrays import Ints
from ....storage.errors import InputError
from ....storage.feedback import CONTEXT, TARGET
from ....storage.graph.graph import Graph
from ...ctdne.embedding import embed
from ...ctdne.options import CtdneOptions
from ...progress import Progress, silent
from ..descent import find_device
from .assignments import Kind
from .classify import Classification, ClassifierOptions, classify

WINDOW = 4_000_000  # the latest events
_TOKENS = 12_000_000


class KnownLabels(NamedTuple):
    kind: Kind
    names: list[str]
    codes: Ints  # for each graph row of that kind, an index into `names`, or -1


def categories_of(graph: Graph) -> KnownLabels:
    """Each item's first category."""
    described = ((row, graph.catalogue.get(row)) for row in graph.catalogue.metadata)
    firsts = {row: item.categories[0] for row, item in described if item and item.categories}
    names, inverse = np.unique(np.array(list(firsts.values()), object), return_inverse=True)
    codes = np.full(len(graph.items), -1, np.int32)
    codes[list(firsts)] = inverse
    return KnownLabels("item", names.tolist(), codes)


def classify_graph(
    graph: Graph, labels: KnownLabels, training: ClassifierOptions, progress: Progress = silent
) -> tuple[Ints, Classification]:
    """The rows that have an event, of which alone anything can be inferred, and their classes.

    Only targets and context count, on items that are not deleted. The vectors are fitted afresh, so that they
    cover every node and need no model version.
    """
    find_device(training.device)
    edges = np.arange(max(0, graph.size - WINDOW), graph.size)
    edges = edges[np.isin(graph.edges.role[edges], (TARGET, CONTEXT))]
    edges = edges[graph.catalogue.present(graph.edges.item[edges])]
    own, other = (graph.edges.item, graph.edges.user) if labels.kind == "item" else (graph.edges.user, graph.edges.item)
    (rows, sources), (others, targets) = (np.unique(column[edges], return_inverse=True) for column in (own, other))
    known = np.append(labels.codes[rows], np.full(len(others), -1))
    if len(np.unique(known[known >= 0])) < 2:
        raise InputError(f"labels: the {labels.kind}s that have events must hold at least two different ones")

    ends = np.stack([sources, targets + len(rows)]).astype(np.int32)
    options = CtdneOptions(dimensions=64, min_walk_length=2, max_tokens=_TOKENS, threads=1, seed=training.seed)
    vectors = embed(ends[0], ends[1], graph.edges.time[edges], len(known), options, progress=progress).vectors
    codes, confidence, check = classify(ends.T.astype(np.int64), known, vectors, False, training, progress)
    return rows, Classification(codes[: len(rows)], confidence[: len(rows)], check)
