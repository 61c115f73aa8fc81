"""Tables about the nodes of a graph: labels, features and timestamped states to read, and results to write."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..atomic import replacing
from ..errors import InputError
from .cells import Cells
from .columns import Columns, find_column
from .edges import read_edges
from .table import read_table
from .times import read_times

CLASSES, STATES, STEPS = 256, 16, 10_000
CELLS = 2 * 10**8  # steps × nodes × states², which is what learning the dynamics holds in memory

_OUTPUTS = (".csv", ".jsonl", ".parquet")
_NAMES = {
    "node": ("node", "node_id", "id", "vertex", "user", "user_id", "item", "item_id", "name"),
    "item": ("item", "item_id"),
    "user": ("user", "user_id"),
    "label": ("label", "class", "category", "segment", "group"),
    "timestamp": ("timestamp", "time", "step", "date", "day", "t"),
    "state": ("state", "status"),
}


@dataclass(frozen=True)
class Network:
    names: pl.Series
    edges: NDArray[np.int64]  # [edges, 2], indexes into `names`


@dataclass(frozen=True)
class Categories:
    names: pl.Series  # sorted
    codes: NDArray[np.int16]  # indexes into `names`, and -1 for unknown


@dataclass(frozen=True)
class States(Categories):
    """`codes` is [steps, nodes]."""

    start: float  # the time of the first step
    step: float


def read_network(path: Path, columns: Columns, bipartite: bool | None = None) -> Network:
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
    return Network(names, np.column_stack([_indexes(ends, names) for ends in (sources, targets)]))


def read_features(path: Path, network: Network) -> tuple[Network, NDArray[np.float32]]:
    """[nodes, features] from every column but the node's, and the network with any nodes that have no edges added."""
    cells, (column,) = _open(path, "node")
    others = [name for name in cells.table.frame.columns if name != column and cells.table.frame[name].count()]
    if not others:
        raise InputError(f"{path} has no feature columns beside the node")
    ids = cells.text("node", column)
    if cells.table.frame.columns == ["kind", "id", "vector"]:  # as `nextedge embed` writes users and items
        ids, others = cells.text("kind", "kind") + ":" + ids, ["vector"]
    parts = [_feature(cells, name) for name in others]
    cells.refuse(~cells.table.frame.is_duplicated() & ids.is_duplicated(), "node", column, "has two different rows")
    cells.settle(skip_bad=False)
    names = pl.concat([network.names, ids.alias("node")]).unique(maintain_order=True)
    rows = np.full(len(names), -1)
    rows[_indexes(ids, names)] = np.arange(len(ids))
    if len(missing := names.filter(rows < 0)):
        raise InputError(f"{path} has no row for node {missing[0]!r} ({len(missing):,} of the graph's nodes have none)")
    return Network(names, network.edges), np.column_stack(parts)[rows]


def _feature(cells: Cells, column: str) -> NDArray[np.float32]:
    cells.refuse(cells.table.frame[column].is_null(), column, column, "is empty")
    if isinstance(cells.table.frame[column].dtype, pl.List | pl.Array):
        return cells.vectors(column, column)
    numbers = cells.number(column, column)
    cells.refuse(numbers.is_null(), column, column, "must be a plain number")
    return numbers.to_numpy()


def labelled_kind(path: Path) -> Literal["item", "user"]:
    """Whether a file's header says that it labels items or users."""
    names = read_table(path).frame.columns
    if bool(_usual(names, "item")) == bool(_usual(names, "user")):
        raise InputError(f"{path} needs a header with the columns item,label or user,label")
    return "item" if _usual(names, "item") else "user"


def read_labels(path: Path, network: Network, field: str = "node") -> Categories:
    """A label for each node of the network. A node with no row, or with an empty label, has -1."""
    cells, (node, label) = _open(path, field, "label")
    rows = pl.DataFrame({"node": _nodes(cells, node, network), "label": _category(cells, "label", label)})
    differing = rows.select(pl.col("label").drop_nulls().n_unique().over("node") > 1).to_series()
    cells.refuse(differing, "node", node, "has two different labels")
    cells.settle(skip_bad=False)
    rows = rows.drop_nulls()
    names = _distinct(path, rows["label"], CLASSES)
    codes = np.full(len(network.names), -1, np.int16)
    codes[rows["node"].to_numpy()] = _indexes(rows["label"], names)
    return Categories(names, codes)


def read_states(
    path: Path, network: Network, step: float | None = None, initial: str | None = None, time_format: str | None = None
) -> States:
    """Each node's state at each step; its latest row within a step counts. By default the file's times are the steps.

    With `initial`, rows are changes: a node is in that state until its first row, and keeps a state until its next.
    """
    cells, (node, time, state) = _open(path, "node", "timestamp", "state")
    nodes, times = _nodes(cells, node, network), read_times(cells, time, time_format)
    rows = pl.DataFrame({"node": nodes, "time": times, "state": _category(cells, "state", state)})
    differing = rows.select(pl.col("state").drop_nulls().n_unique().over("node", "time") > 1).to_series()
    cells.refuse(differing, "node", node, "has two different states at one time")
    cells.settle(skip_bad=False)
    rows = rows.drop_nulls().sort("time")
    names = _distinct(path, pl.concat([rows["state"], pl.Series([initial], dtype=pl.String).drop_nulls()]), STATES)
    steps, step = _steps(path, rows["time"].to_numpy(), step)
    check_size(steps[-1] + 1, len(network.names), len(names))
    start = rows["time"][0]
    rows = rows.with_columns(step=steps.astype(np.int64)).unique(["node", "step"], keep="last")
    codes = np.full((int(steps[-1]) + 1, len(network.names)), -1, np.int16)
    codes[rows["step"].to_numpy(), rows["node"].to_numpy()] = _indexes(rows["state"], names)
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


def _open(path: Path, *fields: str) -> tuple[Cells, list[str]]:
    """The column of each field: by name under a header, and by position without one."""
    table = read_table(path)
    names = table.frame.columns
    found = [_usual(names, field) for field in fields] if table.named else names[: len(fields)]
    columns = [name for name in found if name is not None]
    if len(columns) < len(fields):
        raise InputError(f"{path} needs a header with the columns {','.join(fields)}; it has {','.join(names)[:80]!r}")
    return Cells(table), columns


def _usual(names: list[str], field: str) -> str | None:
    for usual in _NAMES[field]:
        with suppress(InputError):
            return find_column(names, field, usual)
    return None


def _nodes(cells: Cells, column: str, network: Network) -> NDArray[np.int64]:
    nodes = _indexes(cells.text("node", column), network.names)
    cells.refuse(pl.Series(nodes < 0), "node", column, "is not in the graph")
    return nodes


def _category(cells: Cells, field: str, column: str) -> pl.Series:
    """Names, null where empty. Two spellings of one name would make two classes, so the rarer is refused."""
    if cells.table.frame[column].dtype == pl.Boolean:
        return cells.table.frame[column].cast(pl.String)
    names = cells.text(field, column, required=False).str.strip_chars().str.normalize("NFC").replace("", None)
    counts = names.alias("name").value_counts().sort("count", "name", descending=True)["name"]
    rarer = counts.filter(~counts.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".").is_first_distinct())
    cells.refuse(names.is_in(rarer.implode()), field, column, "is spelled another way in other rows")
    return names


def _distinct(path: Path, values: pl.Series, most: int) -> pl.Series:
    names = values.unique().sort()
    if not 2 <= len(names) <= most:
        raise InputError(f"{path} needs from 2 to {most} different {values.name}s, and has {len(names):,}")
    return names


def _indexes(values: pl.Series, names: pl.Series) -> NDArray[np.int64]:
    return values.replace_strict(names, np.arange(len(names)), default=-1, return_dtype=pl.Int64).to_numpy()


def check_output(path: Path, inputs: Iterable[Path | None], suffixes: Collection[str] = _OUTPUTS) -> None:
    """Refuse a destination that could not be written, or is one of the `inputs`, before long work."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path} must be a file in a folder that exists")
    if path.resolve() in (given.resolve() for given in inputs if given):
        raise InputError(f"{path} is also an input; write to another file")


def write_nodes(path: Path, frame: pl.DataFrame) -> None:
    """In the format of the name's ending. In CSV, text that a spreadsheet would run gains a leading apostrophe."""
    suffix, text = path.suffix.lower(), pl.col(pl.String)
    with replacing(path) as draft, draft.open("wb") as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
        elif suffix == ".jsonl":
            frame.write_ndjson(file)
        else:
            formula = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^[+-]?[\d.]+$")
            frame.with_columns(pl.when(formula).then("'" + text).otherwise(text).name.keep()).write_csv(file)
