"""Reads an edge list, bipartite or not."""

from dataclasses import dataclass, replace

import polars as pl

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
