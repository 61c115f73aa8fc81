"""Reads the timestamped states of a network's nodes, and lays them out in equal steps."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import InputError
from .edges import NumberedGraph, indexes
from .nodes import Categories, category_names, distinct_names, node_indexes, open_table
from .times import read_times

STATES, STEPS = 16, 10_000
CELLS = 2 * 10**8  # steps × nodes × states², which is what learning the dynamics holds in memory


@dataclass(frozen=True)
class States(Categories):
    """`codes` is [steps, nodes]."""

    start: float  # the time of the first step
    step: float


def read_states(
    path: Path,
    network: NumberedGraph,
    step: float | None = None,
    initial: str | None = None,
    time_format: str | None = None,
) -> States:
    """Each node's state at each step; its latest row within a step counts. By default the file's times are the steps.

    With `initial`, rows are changes: a node is in that state until its first row, and keeps a state until its next.
    """
    cells, (node, time, state) = open_table(path, "node", "timestamp", "state")
    nodes, times = node_indexes(cells, node, network), read_times(cells, time, time_format)
    rows = pl.DataFrame({"node": nodes, "time": times, "state": category_names(cells, "state", state)})
    differing = rows.select(pl.col("state").drop_nulls().n_unique().over("node", "time") > 1).to_series()
    cells.refuse(differing, "node", node, "has two different states at one time")
    cells.check()
    rows = rows.drop_nulls().sort("time")
    names = distinct_names(path, pl.concat([rows["state"], pl.Series([initial], dtype=pl.String).drop_nulls()]), STATES)
    steps, step = _steps(path, rows["time"].to_numpy(), step)
    check_size(steps[-1] + 1, len(network.names), len(names))
    start = rows["time"][0]
    rows = rows.with_columns(step=steps.astype(np.int64)).unique(["node", "step"], keep="last")
    codes = np.full((int(steps[-1]) + 1, len(network.names)), -1, np.int16)
    codes[rows["step"].to_numpy(), rows["node"].to_numpy()] = indexes(rows["state"], names)
    if initial is not None:
        before = np.full(codes.shape[1], names.to_list().index(initial))
        for now in codes:
            now[:] = before = np.where(now < 0, before, now)
    elif not rows.select("node", "state").is_duplicated().any():
        raise InputError(
            f"{path} shows no node twice in one state; if it lists only changes, pass --changes-from STATE"
        )
    return States(names, codes, start, step)


def check_size(steps: float, nodes: int, states: int) -> None:
    if steps * nodes * states**2 > CELLS or steps > STEPS:
        raise InputError(f"{steps:,.0f} steps of {nodes:,} nodes are too many; use a longer --step or a shorter span")


def _steps(path: Path, times: NDArray[np.float64], step: float | None) -> tuple[NDArray[np.float64], float]:
    """The step of each of the ascending `times`, and a step's length."""
    distinct, inverse = np.unique(times, return_inverse=True)
    if step is None and len(distinct) > 1:
        gaps = np.diff(distinct)
        counts = gaps / np.median(gaps[gaps < 1.2 * gaps.min()])  # months and summer time are a little uneven
        if np.abs(counts - counts.round()).max() > 0.2 or counts.sum() > 3 * len(gaps):
            raise InputError(f"{path}: the times are not evenly spaced; give the length of a step with --step")
        steps = np.append(0, counts.round().cumsum())[inverse]
        return steps, float((times[-1] - times[0]) / steps[-1])
    if step is not None and not 0 < step < np.inf:
        raise InputError("--step must be a positive number")
    if step is None or times[-1] - times[0] < step:
        raise InputError(f"{path} covers a single step; at least two are needed")
    return np.floor((times - times[0]) / step + 1e-9), step
