"""Reads tables about the nodes of a network, such as their labels and features."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import InputError
from .cells import Cells
from .columns import find_column
from .edges import NumberedGraph, indexes
from .sources import read_table

CLASSES = 256

_NAMES = {
    "node": ("node", "node_id", "id", "vertex", "user", "user_id", "item", "item_id", "name"),
    "item": ("item", "item_id"),
    "user": ("user", "user_id"),
    "label": ("label", "class", "category", "segment", "group"),
    "timestamp": ("timestamp", "time", "step", "date", "day", "t"),
    "state": ("state", "status"),
}


@dataclass(frozen=True)
class Categories:
    names: pl.Series  # sorted
    codes: NDArray[np.int16]  # indexes into `names`, and -1 for unknown


def read_features(path: Path, network: NumberedGraph) -> tuple[NumberedGraph, NDArray[np.float32]]:
    """[nodes, features] from every column but the node's, and the network with any nodes that have no edges added."""
    cells, (column,) = open_table(path, "node")
    others = [name for name in cells.table.columns if name != column and cells.frame[name].count()]
    if not others:
        raise InputError(f"{path} has no feature columns beside the node")
    ids = cells.id("node", column, known=lambda _: network.names)
    if cells.table.columns == ["kind", "id", "vector"]:  # as `nextedge embed` writes users and items
        ids, others = cells.text("kind", "kind") + ":" + ids, ["vector"]
    parts = [_feature(cells, name) for name in others]
    cells.refuse(
        ~cells.frame[cells.table.columns].is_duplicated() & ids.is_duplicated(),
        "node",
        column,
        "has two different rows",
    )
    cells.check()
    names = pl.concat([network.names, ids.alias("node")]).unique(maintain_order=True)
    rows = np.full(len(names), -1)
    rows[indexes(ids, names)] = np.arange(len(ids))
    if len(missing := names.filter(rows < 0)):
        raise InputError(f"{path} has no row for node {missing[0]!r} ({len(missing):,} of the graph's nodes have none)")
    return NumberedGraph(names, network.edges), np.column_stack(parts)[rows]


def _feature(cells: Cells, column: str) -> NDArray[np.float32]:
    cells.refuse(cells.frame[column].is_null(), column, column, "is empty")
    if isinstance(cells.frame[column].dtype, pl.List | pl.Array):
        return cells.vectors(column, column)
    numbers = cells.number(column, column)
    cells.refuse(numbers.is_null(), column, column, "must be a plain number")
    return numbers.to_numpy()


def labelled_kind(path: Path) -> Literal["item", "user"]:
    """Whether a file's header says that it labels items or users."""
    names = read_table(path).columns
    if bool(_usual(names, "item")) == bool(_usual(names, "user")):
        raise InputError(f"{path} needs a header with the columns item,label or user,label")
    return "item" if _usual(names, "item") else "user"


def read_labels(path: Path, network: NumberedGraph, field: str = "node") -> Categories:
    """A label for each node of the network. A node with no row, or with an empty label, has -1."""
    cells, (node, label) = open_table(path, field, "label")
    rows = pl.DataFrame({"node": node_indexes(cells, node, network), "label": category_names(cells, "label", label)})
    differing = rows.select(pl.col("label").drop_nulls().n_unique().over("node") > 1).to_series()
    cells.refuse(differing, "node", node, "has two different labels")
    cells.check()
    rows = rows.drop_nulls()
    names = distinct_names(path, rows["label"], CLASSES)
    codes = np.full(len(network.names), -1, np.int16)
    codes[rows["node"].to_numpy()] = indexes(rows["label"], names)
    return Categories(names, codes)


def open_table(path: Path, *fields: str) -> tuple[Cells, list[str]]:
    """The column of each field: by name under a header, and by position without one."""
    table = read_table(path)
    names = table.columns
    found = [_usual(names, field) for field in fields] if table.named else names[: len(fields)]
    columns = [name for name in found if name is not None]
    if len(columns) < len(fields):
        raise InputError(f"{path} needs a header with the columns {','.join(fields)}; it has {','.join(names)[:80]!r}")
    return Cells(table, table.whole()), columns


def _usual(names: list[str], field: str) -> str | None:
    for usual in _NAMES[field]:
        with suppress(InputError):
            return find_column(names, field, usual)
    return None


def node_indexes(cells: Cells, column: str, network: NumberedGraph) -> NDArray[np.int64]:
    nodes = indexes(cells.id("node", column, known=lambda _: network.names), network.names)
    cells.refuse(pl.Series(nodes < 0), "node", column, "is not in the graph")
    return nodes


def category_names(cells: Cells, field: str, column: str) -> pl.Series:
    """Names, null where empty. Two spellings of one name would make two classes, so the rarer is refused."""
    if cells.frame[column].dtype == pl.Boolean:
        return cells.frame[column].cast(pl.String)
    names = cells.text(field, column, required=False).str.strip_chars().str.normalize("NFC").replace("", None)
    counts = names.alias("name").value_counts().sort("count", "name", descending=True)["name"]
    rarer = counts.filter(~counts.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".").is_first_distinct())
    cells.refuse(names.is_in(rarer.implode()), field, column, "is spelled another way in other rows")
    return names


def distinct_names(path: Path, values: pl.Series, most: int) -> pl.Series:
    names = values.unique().sort()
    if not 2 <= len(names) <= most:
        raise InputError(f"{path} needs from 2 to {most} different {values.name}s, and has {len(names):,}")
    return names
