"""Reads an edge list, bipartite or not, and numbers its nodes."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from ..compute.arrays import Longs
from ..errors import InputError
from .cells import Cells
from .columns import BY_USUAL_NAMES, Columns, find_column, usual_columns
from .mapping import choose_columns
from .sources import Readable, read_table
from .times import read_times


@dataclass(frozen=True)
class EdgeFile:
    frame: pl.DataFrame  # `source`, `target` and, if timed, `timestamp` in epoch seconds, stably sorted by it
    bipartite: bool  # the header calls the ends users and items, so source "1" and target "1" are two nodes
    mapping: dict[str, str]  # field to column, for showing


@dataclass(frozen=True)
class NumberedGraph:
    names: pl.Series  # the ID of each node
    edges: Longs  # [edges, 2], indexes into `names`
    kinds: pl.Series | None = None  # "user" or "item" for each node, if equal IDs can be different nodes


def read_edges(path: Readable, columns: Columns = BY_USUAL_NAMES, timed: bool = True) -> EdgeFile:
    """`columns.user` names the source and `columns.item` the target. Raises InputError for the first bad row."""
    table = read_table(path)
    names = table.columns
    if not (usual_columns(names, "user") and usual_columns(names, "item")):
        source = columns.user or find_column(names, "source")
        columns = replace(columns, user=source, item=columns.item or find_column(names, "target"))
    chosen = choose_columns(table, columns, ("user", "item", "time") if timed else ("user", "item"), ())
    mapping = {"source": chosen["user"], "target": chosen["item"]}
    cells = Cells(table, table.whole())
    frame = pl.DataFrame({end: cells.id(end, column) for end, column in mapping.items()})
    if timed:
        mapping["time"] = chosen["time"]
        frame = frame.with_columns(
            timestamp=read_times(cells, chosen["time"], columns.time_format, chosen.get("clock"))
        )
        frame = frame.sort("timestamp", maintain_order=True)
    cells.check()
    bipartite = bool(usual_columns([chosen["user"]], "user") and usual_columns([chosen["item"]], "item"))
    return EdgeFile(frame, bipartite, mapping)


def number_nodes(edges: pl.DataFrame, bipartite: bool) -> NumberedGraph:
    """Number the nodes of `EdgeFile.frame` in the order of their IDs: if `bipartite`, sources and then targets."""
    ends = edges["source"], edges["target"]
    if not bipartite:
        names = pl.concat(ends).unique().sort().alias("node")
        return NumberedGraph(names, np.column_stack([indexes(end, names) for end in ends]))
    users, items = (end.unique().sort() for end in ends)
    pairs = np.column_stack([indexes(ends[0], users), len(users) + indexes(ends[1], items)])
    return NumberedGraph(pl.concat([users, items]), pairs, pl.Series(["user"] * len(users) + ["item"] * len(items)))


def read_network(path: Path, columns: Columns, bipartite: bool | None = None) -> NumberedGraph:
    """Ignores times. If `bipartite`, nodes are `user:ID` and `item:ID`. With None, an ID that is both is an error."""
    file = read_edges(path, columns, timed=False)
    sources, targets = file.frame["source"], file.frame["target"]
    if bipartite:
        sources, targets = "user:" + sources, "item:" + targets
    elif bipartite is None and file.bipartite and len(both := sources.filter(sources.is_in(targets.implode()))):
        raise InputError(
            f"{path}: {both[0]!r} is both a user and an item; pass --no-bipartite if they are one node, "
            "or --bipartite to call them user:ID and item:ID"
        )
    return number_nodes(pl.DataFrame({"source": sources, "target": targets}), bipartite=False)


def indexes(values: pl.Series, names: pl.Series) -> Longs:
    """The index of each value in `names`, or -1."""
    return values.replace_strict(names, np.arange(len(names)), default=-1, return_dtype=pl.Int64).to_numpy()
