"""Reads a file of events."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import limits
from ..errors import InputError
from .cells import Cells, Skipped
from .columns import BY_USUAL_NAMES, Columns, find_column
from .mapping import choose_columns
from .table import read_table
from .times import read_times

SCHEMA = pl.Schema(
    {
        "user": pl.String,
        "item": pl.String,
        "timestamp": pl.Float64,
        "type": pl.String,
        "value": pl.Float32,
        "label": pl.Int8,
        "id": pl.String,
    }
)


@dataclass(frozen=True)
class EventFile:
    """At least one event, sorted by time. Events of one instant keep the file's order."""

    frame: pl.DataFrame  # with SCHEMA; only `user`, `item` and `timestamp` (epoch seconds) are never null
    features: NDArray[np.float32]  # [events, F]; F may be 0
    mapping: dict[str, str]  # field to column, for showing
    skipped: Skipped
    digest: str  # of the file's bytes, in hex


def read_events(path: Path | str, columns: Columns = BY_USUAL_NAMES, skip_bad: bool = False) -> EventFile:
    """Raises InputError for the first bad row, unless `skip_bad`."""
    table = read_table(path)
    mapping = choose_columns(table, columns, ("user", "item", "time"), ("type", "value", "label", "id"))
    feature_columns = _feature_columns(table.frame.columns, columns)
    cells = Cells(table)
    frame = _fields(cells, mapping, columns.time_format)
    features = _features(cells, feature_columns)
    good, skipped = cells.settle(skip_bad, "; --skip-bad leaves bad rows out")
    if skipped.count or not frame["timestamp"].is_sorted():
        rows = good.arg_true().to_numpy()
        rows = rows[np.argsort(frame["timestamp"].to_numpy()[rows], kind="stable")]
        frame, features = frame[rows], features[rows]
    if "type" in mapping and frame["type"].drop_nulls().n_unique() >= limits.EVENT_TYPES:
        raise InputError(
            f"column {mapping['type']!r} has more than {limits.EVENT_TYPES - 1} event types: "
            "choose another with --type-column, or none with --type-column ''"
        )
    if features.shape[1]:
        mapping["features"] = ", ".join(feature_columns)
    return EventFile(frame, features, mapping, skipped, table.digest)


def _fields(cells: Cells, mapping: dict[str, str], time_format: str | None) -> pl.DataFrame:
    fields = {
        "user": cells.text("user", mapping["user"]),
        "item": cells.text("item", mapping["item"]),
        "timestamp": read_times(cells, mapping["time"], time_format),
    }
    if "type" in mapping:
        fields["type"] = cells.text("type", mapping["type"], limits.TYPE_LENGTH, required=False)
    if "value" in mapping:
        fields["value"] = cells.number("value", mapping["value"])
    if "label" in mapping:
        fields["label"] = cells.flag("label", mapping["label"])
    if "id" in mapping:
        fields["id"] = cells.text("id", mapping["id"], required=False)
    return pl.DataFrame(fields).select(
        name if name in fields else pl.lit(None, dtype).alias(name) for name, dtype in SCHEMA.items()
    )


def _feature_columns(names: list[str], columns: Columns) -> list[str]:
    chosen = [find_column(names, "features", name) for name in columns.features or ()]
    found = chosen or [find_column(names, "features")]
    return [name for name in found if name is not None]


def _features(cells: Cells, columns: list[str]) -> NDArray[np.float32]:
    """One column may hold a list a row. Each of several holds one number."""
    if not columns:
        return np.zeros((cells.table.frame.height, 0), dtype=np.float32)
    if len(columns) > limits.FEATURES:
        raise InputError(f"{len(columns)} feature columns are more than the limit of {limits.FEATURES}")
    first = cells.table.frame[columns[0]]
    if len(columns) == 1 and (first.dtype.is_nested() or find_column(columns, "features") or _bracketed(first)):
        return cells.vectors("features", columns[0])
    return np.column_stack([cells.number("feature", column).fill_null(0).to_numpy() for column in columns])


def _bracketed(column: pl.Series) -> bool:
    return column.dtype == pl.String and column.str.starts_with("[").any()
