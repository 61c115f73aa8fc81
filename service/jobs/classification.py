"""Classifying a store's items or users, and publishing the result to its servers."""

import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ...models.graphnets.nodes import assignments
from ...models.graphnets.nodes.classify import ClassifierOptions
from ...models.graphnets.nodes.segments import KnownLabels, categories_of, classify_graph
from ...models.progress import Progress
from ...storage.errors import InputError
from ...storage.files import nodes
from ...storage.files.edges import NumberedGraph
from ...storage.graph.graph import Graph
from ...storage.ids import digests
from ...storage.ledger.replay import ledger_in_time_order
from ...storage.log.store import Store


class Outcome(NamedTuple):
    kind: assignments.Kind
    table: pl.DataFrame  # node, label, confidence
    known: int
    check: assignments.HoldoutScore | None


def run_classification(store: Store, file: Path | None, training: ClassifierOptions, progress: Progress) -> Outcome:
    """Labels come from `file`, or else from the catalogue. The caller holds the store's `jobs` lease."""
    ledger = ledger_in_time_order(store)
    graph = ledger.graph
    labels = _from_file(graph, file) if file else _from_catalogue(graph)
    rows, (codes, confidence, check) = classify_graph(graph, labels, training, progress)

    names = (graph.items if labels.kind == "item" else graph.users).select(rows).names
    keys, given = digests(names), labels.codes[rows] >= 0
    erased = assignments.last_erasures(graph.tombstones, keys)
    members = assignments.Assignments(keys, codes.astype(np.int32), confidence.astype(np.float32), given, erased)
    assignments.save(
        store, labels.kind, assignments.Facts(labels.names, time.time(), ledger.position.offset, check), members
    )
    table = pl.DataFrame({"node": names, "label": pl.Series(labels.names)[codes], "confidence": confidence.round(4)})
    return Outcome(labels.kind, table, int(given.sum()), check)


def _from_catalogue(graph: Graph) -> KnownLabels:
    labels = categories_of(graph)
    if not 2 <= len(labels.names) <= nodes.CLASSES:
        raise InputError(
            f"the catalogue's items have {len(labels.names):,} different first categories, and from 2 to "
            f"{nodes.CLASSES} are needed; give labels with --labels"
        )
    return labels


def _from_file(graph: Graph, file: Path) -> KnownLabels:
    kind = nodes.labelled_kind(file)
    names = pl.Series((graph.items if kind == "item" else graph.users).names, dtype=pl.String)
    known = nodes.read_labels(file, NumberedGraph(names, np.zeros((0, 2), np.int64)), kind)
    codes = known.codes.astype(np.int32)
    for visitor, user in graph.merged_into.items() if kind == "user" else ():
        if codes[user] < 0:
            codes[user] = codes[visitor]
    return KnownLabels(kind, known.names.to_list(), codes)
