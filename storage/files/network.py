"""Reads an edge list as a network with numbered nodes, and no times."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import InputError
from .columns import Columns
from .edges import read_edges


@dataclass(frozen=True)
class NumberedGraph:
    names: pl.Series
    edges: NDArray[np.int64]  # [edges, 2], indexes into `names`


def read_network(path: Path, columns: Columns, bipartite: bool | None = None) -> NumberedGraph:
    """If `bipartite`, nodes are called `user:ID` and `item:ID`. None refuses a file that reads both ways."""
    file = read_edges(path, columns, timed=False)
    sources, targets = file.frame["source"], file.frame["target"]
    if bipartite:
        sources, targets = "user:" + sources, "item:" + targets
    elif bipartite is None and file.bipartite and len(both := sources.filter(sources.is_in(targets.implode()))):
        raise InputError(
            f"{path}: {both[0]!r} is both a user and an item; pass --no-bipartite if they are one node, "
            "or --bipartite to call them user:ID and item:ID"
        )
    names = pl.concat([sources, targets]).unique().sort().alias("node")
    return NumberedGraph(names, np.column_stack([indexes(ends, names) for ends in (sources, targets)]))


def indexes(values: pl.Series, names: pl.Series) -> NDArray[np.int64]:
    return values.replace_strict(names, np.arange(len(names)), default=-1, return_dtype=pl.Int64).to_numpy()
