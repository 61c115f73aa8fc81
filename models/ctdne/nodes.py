"""Turns the IDs of an edge list into node numbers."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray


class NumberedEdges(NamedTuple):
    sources: NDArray[np.int32]
    targets: NDArray[np.int32]
    times: NDArray[np.float64]
    """All zero if the edges have none."""
    names: pl.Series
    """The ID of each node."""
    kinds: pl.Series | None
    """In a bipartite graph, "user" or "item" for each node."""


def number_nodes(edges: pl.DataFrame, bipartite: bool) -> NumberedEdges:
    """Number the nodes of `EdgeFile.frame` in the order of their IDs: if `bipartite`, sources and then targets."""
    times = edges["timestamp"].to_numpy() if "timestamp" in edges else np.zeros(len(edges))
    if not bipartite:
        names, ends = _number(pl.concat([edges["source"], edges["target"]]))
        return NumberedEdges(ends[: len(edges)], ends[len(edges) :], times, names, None)
    (users, sources), (items, targets) = _number(edges["source"]), _number(edges["target"])
    kinds = pl.Series(["user"] * len(users) + ["item"] * len(items))
    return NumberedEdges(sources, targets + len(users), times, pl.concat([users, items]), kinds)


def _number(ids: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    names = ids.unique().sort()
    return names, ids.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int32)
