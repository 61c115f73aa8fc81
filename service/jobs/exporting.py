"""Writing a store's events, graph or vectors to a file. They come from the log, so a server may be running."""

from pathlib import Path

import numpy as np
import polars as pl

from ...storage.errors import InputError
from ...storage.files.destinations import GRAPHS, TABLES, VECTORS, check_destination
from ...storage.files.vectors import write_vectors
from ...storage.files.writers import event_frame, write_events, write_graph
from ...storage.ledger.replay import ledger_in_time_order
from ...storage.log.store import PATIENCE, Store
lazy from ..engine.recovery import replay


def export_events(store: Store, path: Path, since: float, until: float) -> int:
    """Returns how many events were written."""
    check_destination(path, TABLES)
    write_events(path, events := _events(store, since, until, with_deleted_items=True))
    return len(events)


def export_graph(store: Store, path: Path, since: float, until: float) -> int:
    """Leaves out deleted items. Returns how many edges were written."""
    check_destination(path, GRAPHS)
    write_graph(path, events := _events(store, since, until, with_deleted_items=False))
    return len(events)


def _events(store: Store, since: float, until: float, with_deleted_items: bool) -> pl.DataFrame:
    with store.lease("history", PATIENCE):  # a compaction under the reader could show it half of an erasure
        graph = ledger_in_time_order(store, capped=False).graph
    kept = with_deleted_items or graph.catalogue.present(graph.edges.item)
    return event_frame(graph, np.flatnonzero(kept & (graph.edges.time >= since) & (graph.edges.time <= until)))


def export_embeddings(store: Store, path: Path, dynamic: bool) -> int:
    """The vectors that `/v1/embeddings` gives, except those that are all zeros. Returns how many were written."""

    check_destination(path, VECTORS)
    with store.lease("history", PATIENCE):
        state = replay(store)
    graph, live, statics = state.graph, state.jodie.vectors, state.version.statics
    if not dynamic and not state.version.embedded:
        raise InputError("static vectors need a trained model: run `nextedge train`, or export with --dynamic")
    users = np.flatnonzero(graph.owners() == np.arange(len(graph.users)))
    items = np.flatnonzero(graph.catalogue.present(slice(len(graph.items))))
    if dynamic:
        vectors = np.concatenate([state.user_vectors(users.astype(np.int32)), live.items[items]])
    else:
        vectors = np.concatenate([statics.users[live.user_rows[users]], statics.items[live.item_rows[items]]])
    names = [graph.users.names[row] for row in users] + [graph.items.names[row] for row in items]
    rows = np.flatnonzero(vectors.any(axis=1))
    kinds = ["user" if row < len(users) else "item" for row in rows]
    write_vectors(path, [names[row] for row in rows], vectors[rows], kinds)
    return len(rows)
