"""Writes events, as a table that `read_events` reads back or as a graph, and tables about nodes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import polars as pl
lazy import networkx as nx

from ..compute.arrays import Longs
from ..errors import InputError
from ..graph.graph import Graph
from ..system.atomic import replacing
from .cells import ESCAPED

_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r\n]"
_NOT_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]"


def event_frame(graph: Graph, rows: Longs) -> pl.DataFrame:
    """These edges of a graph that is in time order, without the optional columns that none of them uses."""
    edges = graph.edges
    frame = pl.DataFrame(
        {
            "user": pl.Series(graph.users.names, dtype=pl.String).gather(edges.user[rows]),
            "item": pl.Series(graph.items.names, dtype=pl.String).gather(edges.item[rows]),
            "timestamp": edges.time[rows],
        }
    )
    optional = [
        pl.Series("type", [None, *graph.types.names[1:]], pl.String).gather(edges.type[rows]),
        pl.Series("value", edges.value[rows], nan_to_null=True),
        pl.Series("label", edges.label[rows]).replace(-1, None),
        pl.Series("order", [None, *graph.orders.names[1:]], pl.String).gather(edges.order[rows]),
    ]
    if graph.feature_length:
        features = edges.features[edges.feature_row[rows]]
        optional.append(pl.Series("features", features, pl.Array(pl.Float32, graph.feature_length)))
    return frame.with_columns(column for column in optional if column.count())


def write_events(path: Path, events: pl.DataFrame) -> None:
    _write_table(path, events, lambda file: _for_spreadsheets(events).write_csv(file, quote_style="non_numeric"))


def write_nodes(path: Path, nodes: pl.DataFrame) -> None:
    """In CSV, text that a spreadsheet would run gains a leading apostrophe. A number such as -1 stays as it is."""
    text = pl.col(pl.String)
    formula = text.str.contains(_FORMULA) & ~text.str.contains(r"^[+-]?[\d.]+$")
    escaped = pl.when(formula).then("'" + text).otherwise(text).name.keep()
    _write_table(path, nodes, lambda file: nodes.with_columns(escaped).write_csv(file))


def _write_table(path: Path, table: pl.DataFrame, write_csv: Callable[[BinaryIO], object]) -> None:
    """In the format that the name's ending says, whole or not at all."""
    ending = path.suffix.lower()
    with replacing(path) as scratch, scratch.open("wb") as file:
        if ending == ".parquet":
            table.write_parquet(file)
        elif ending == ".csv":
            write_csv(file)
        else:
            table.write_ndjson(file)


def _for_spreadsheets(events: pl.DataFrame) -> pl.DataFrame:
    """In a column that has a formula, `'` goes before each formula and each leading `'`, and the header says so."""
    _refuse_text(events, r"\r", "a carriage return, which CSV would not keep: write .parquet or .jsonl")
    for name in events.select(pl.col(pl.String)).columns:
        if events[name].str.contains(_FORMULA).any():
            escaped = pl.col(name).str.replace(f"{_FORMULA}|^'", "'${0}")
            events = events.with_columns(escaped).rename({name: name + ESCAPED})
    if "features" in events.columns:
        numbers = pl.col("features").cast(pl.List(pl.String)).list.join(", ")
        events = events.with_columns(features=pl.format("[{}]", numbers))
    return events


def write_graph(path: Path, events: pl.DataFrame) -> None:
    """A directed multigraph from `user:ID` to `item:ID`, with an edge for each event."""

    as_xml = path.suffix.lower() == ".graphml"
    if as_xml:
        _refuse_text(events, _NOT_XML, "a character that XML cannot hold: write .json")
    graph = nx.MultiDiGraph()
    for side, kind in enumerate(("user", "item")):
        names = events[kind].unique(maintain_order=True)
        graph.add_nodes_from((f"{kind}:{name}", {"kind": kind, "name": name, "bipartite": side}) for name in names)
    for number, row in enumerate(events.drop("features", strict=False).iter_rows(named=True)):
        ends = f"user:{row.pop('user')}", f"item:{row.pop('item')}"
        graph.add_edge(*ends, number, **{name: value for name, value in row.items() if value is not None})
    with replacing(path) as scratch, scratch.open("wb") as file:
        if as_xml:
            nx.write_graphml(graph, file, named_key_ids=True)
        else:
            file.write(json.dumps(nx.node_link_data(graph, edges="edges")).encode())


def _refuse_text(events: pl.DataFrame, pattern: str, reason: str) -> None:
    for text in events.select(pl.col(pl.String)):
        if len(found := text.filter(text.str.contains(pattern))):
            raise InputError(f"the {text.name} {found[0]!r} has {reason}")
