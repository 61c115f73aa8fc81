"""Reads a file of events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from .. import limits
from ..errors import InputError
from ..feedback import canonical
from .cells import NO_VALUE, Cells, Known, as_text, has_numbers
from .columns import BY_USUAL_NAMES, Columns, find_column, usual_columns
from .keys import keys_of
from .mapping import choose_columns
from .nesting import PLACE, unnested
from .people import People
from .ratings import RATING, Ratings
from .sources import Readable, read_table
from .spool import Spool
from .summary import Summary
from .table import FILE, Report, Table
from .times import read_times

COLUMNS = {  # for each column of a table of events: its type, and the field of an `Events` record that takes it
    "user": (pl.String, "users"),
    "item": (pl.String, "items"),
    "timestamp": (pl.Float64, "times"),
    "type": (pl.String, "types"),
    "value": (pl.Float32, "values"),
    "label": (pl.Int8, "labels"),
    "id": (pl.String, None),  # it is stored as a key
    "order": (pl.String, "orders"),
}
SCHEMA = pl.Schema({name: dtype for name, (dtype, _) in COLUMNS.items()})
_OPTIONAL = "type", "value", "rating", "label", "id", "order", "quantity"
_NEGATIVE = r"^\s*[-−(][\d.,]*[1-9]|[1-9][\d.,]*-\s*$"  # -6, (6) or 6-
_FEW_TYPES, _MANY_TYPES = 50, 1_000


@dataclass
class EventFile:
    """At least one event.

    A block has `user`, `item` and `timestamp` (epoch seconds), which are never null, those other columns of SCHEMA
    that the file gives, `features` if it has any, `key` if it has ids, and `export`, which tells apart files that may
    overlap.
    """

    name: str
    digest: str  # of the file's bytes, in hex
    mapping: dict[str, str]  # field to column, for showing
    unused: list[str]  # the other columns
    blocks: Spool  # in the file's order, and each sorted by time
    exports: int  # at most
    feature_length: int
    links: pl.DataFrame  # `visitor`, `user` and `at`
    ratings: Ratings
    summary: Summary
    samples: dict[str, pl.Series]  # some cells of every column
    report: Report

    def __len__(self) -> int:
        return self.blocks.rows

    def placed_blocks(self) -> Iterator[tuple[int, pl.DataFrame]]:
        """Each block, after the number of events before it."""
        start = 0
        for block in self.blocks:
            yield start, block
            start += len(block)

    @cached_property
    def whole(self) -> pl.DataFrame:
        """All events in memory, sorted by time. Those of one instant keep the file's order."""
        return _by_time(pl.concat(self.blocks))


def feature_length(events: pl.DataFrame) -> int:
    dtype = events.schema.get("features")
    return dtype.size if isinstance(dtype, pl.Array) else 0


def with_all_columns(events: pl.DataFrame) -> pl.DataFrame:
    return events.with_columns(pl.lit(None, SCHEMA[name]).alias(name) for name in SCHEMA if name not in events.columns)


def read_events(
    source: Readable,
    columns: Columns = BY_USUAL_NAMES,
    skip_bad: bool = False,
    guests: Sequence[str] = (),
    known: Known | None = None,
) -> EventFile:
    """Raises InputError for the first bad row, unless `skip_bad`. Each order of one of the `guests` is a visitor."""
    table, columns = unnested(read_table(source), columns)
    mapping = _choose_columns(table, columns)
    feature_columns = _feature_columns(table.columns, columns)
    people, summary, ratings, blocks = People(mapping, guests, known), Summary(), Ratings(), Spool()
    length = 0
    for events in _good_rows(table, mapping, feature_columns, columns.time_format, people, known):
        people.count(events)
        events = events.drop("visitor", strict=False)
        summary.add(events.drop("features", "key", "export", strict=False))
        if "type" in events.columns and "value" in events.columns:
            ratings.add(events)
        length = feature_length(events)
        blocks.add(_by_time(events))
    table.check(blocks.rows, skip_bad, "; --skip-bad leaves bad rows out")
    _check_types(table, mapping, summary, chosen=columns.type is not None)
    # Types with a column of values, as in a store's own export, mean what they say.
    if "rating" in mapping and ratings.find_unrated(table.report, chosen=bool(columns.rating)):
        as_written, blocks = blocks, Spool()
        for events in as_written:
            blocks.add(ratings.amended(events))
        summary.amend(ratings.amended, blocks)
    used = {*mapping.values(), *feature_columns}
    table.report.notes += people.notes(blocks.rows, len(summary.users))
    if length:
        mapping["features"] = ", ".join(feature_columns)
    samples = {name: table.sample(name) for name in table.columns}
    return EventFile(
        table.name,
        table.digest,
        mapping,
        [name for name in table.columns if name not in used],
        blocks,
        len(table.files),
        length,
        people.links(),
        ratings,
        summary,
        samples,
        table.report,
    )


def _by_time(events: pl.DataFrame) -> pl.DataFrame:
    return events if events["timestamp"].is_sorted() else events.sort("timestamp", maintain_order=True)


def _choose_columns(table: Table, columns: Columns) -> dict[str, str]:
    if columns.value and usual_columns([columns.value], "rating"):
        columns = replace(columns, value="", rating=columns.value)
    elif columns.value is not None and columns.rating is None:
        columns = replace(columns, rating="")
    mapping = choose_columns(table, columns, ("user", "item", "time"), _OPTIONAL)
    if "rating" in mapping and "type" not in mapping:
        mapping.pop("value", None)
    others = [name for name in table.columns if name not in mapping.values()]
    logs_in = columns.user is None and not usual_columns([mapping["user"]], "visitor")
    if (columns.visitor or logs_in) and (visitor := find_column(others, "visitor", columns.visitor)):
        mapping["visitor"] = visitor
    return mapping


def _good_rows(
    table: Table,
    mapping: dict[str, str],
    features: list[str],
    time_format: str | None,
    people: People,
    known: Known | None,
) -> Iterator[pl.DataFrame]:
    # The parts that Spark and its like write are one export, in which equal rows are real repeats.
    paths = [Path(name) for name, _ in table.files]
    numbers: dict[Path, int] = {}
    exports = [
        numbers.setdefault(path.parent if path.name.startswith("part-") else path, len(numbers)) for path in paths
    ]
    for block in table.blocks():
        cells = Cells(table, block)
        item = cells.id("item", mapping["item"], known=known)
        times = read_times(cells, mapping["time"], time_format, mapping.get("clock"))
        fields = _feedback(cells, mapping) | _particulars(cells, mapping) | _features(cells, features)
        fields = people.read(cells, times, fields.get("order")) | {"item": item, "timestamp": times} | fields
        events = pl.DataFrame(fields).with_columns(export=pl.lit(exports[block[FILE][0]], pl.UInt32))
        good = cells.good()
        if good.any():
            yield events if good.all() else events.filter(good)


def _feedback(cells: Cells, mapping: dict[str, str]) -> dict[str, pl.Series]:
    """`type` and `value`. A rating with no type is a `rating`, and a negative quantity is a `return`."""
    fields = {}
    types = pl.repeat(None, len(cells.frame), dtype=pl.String, eager=True)
    if "type" in mapping:
        written = cells.text("type", mapping["type"], limits.TYPE_LENGTH, required=False)
        types = written.replace(names := written.unique(), tidy_types(names))
    if "value" in mapping:
        fields["value"] = cells.number("value", mapping["value"])
    if "rating" in mapping:
        ratings = cells.number("rating", mapping["rating"])
        types = types.set(types.is_null() & ratings.is_not_null(), RATING)
        others = fields.get("value", ratings).fill_null(ratings)
        fields["value"] = ratings.zip_with(_is_type(types, RATING), others)
    if "quantity" in mapping:
        negative = as_text(cells.frame[mapping["quantity"]]).str.contains(_NEGATIVE).fill_null(False)
        if negative.any():
            types = types.set(negative & (types.is_null() | _is_type(types, "purchase", "order", "sale")), "return")
    return ({"type": types} if mapping.keys() & {"type", "rating", "quantity"} else {}) | fields


def tidy_types(names: pl.Series) -> pl.Series:
    """Without spaces around them, and with one way to write each accent."""
    return names.str.strip_chars().str.normalize("NFC").replace("", None)


def _is_type(types: pl.Series, *usual: str) -> pl.Series:
    return types.is_in([name for name in types.drop_nulls().unique() if canonical(name) in usual]).fill_null(False)


def _particulars(cells: Cells, mapping: dict[str, str]) -> dict[str, pl.Series]:
    fields = {}
    if "label" in mapping:
        fields["label"] = cells.flag("label", mapping["label"])
    if "id" in mapping:
        fields["id"] = cells.text("id", mapping["id"], required=False)
        places = cells.frame.get_column(PLACE, default=pl.zeros(len(cells.frame), pl.UInt32, eager=True))
        fields["key"] = keys_of(mapping["id"], fields["id"], places)
    if "order" in mapping:
        orders = cells.text("order", mapping["order"], required=False)
        fields["order"] = orders.set(orders.is_in(NO_VALUE), None).str.replace(r"^(\d+)\.0$", "${1}")
    return fields


def _check_types(table: Table, mapping: dict[str, str], summary: Summary, chosen: bool) -> None:
    """A column of product types or page titles may have the name of a column of event types."""
    count = len(summary.types)
    if count > _MANY_TYPES or count > max(_FEW_TYPES, summary.types.total() / 2):
        problem = f"column {mapping['type']!r} has {count:,} or more different values, which is unlike event types"
        if not chosen:
            raise InputError(f"{problem}: name the right one with --type-column, or none with --type-column ''")
        table.report.note(f"The {problem}.")


def _feature_columns(names: list[str], columns: Columns) -> list[str]:
    chosen = [find_column(names, "features", name) for name in columns.features or ()]
    found = chosen or [find_column(names, "features")]
    if len(found) > limits.FEATURES:
        raise InputError(f"{len(found)} feature columns are more than the limit of {limits.FEATURES}")
    return [name for name in found if name is not None]


def _features(cells: Cells, columns: list[str]) -> dict[str, pl.Series]:
    """One column may hold a list a row, or nothing. Each of several holds one number."""
    if not columns:
        return {}
    if len(columns) > 1 or not _holds_lists(cells.table, columns[0]):
        numbers = [cells.number("feature", column).fill_null(0).to_numpy() for column in columns]
        return {"features": pl.Series(np.column_stack(numbers))}
    vectors = cells.vectors("features", columns[0])
    if not vectors.shape[1]:
        return {}
    given = pl.when(has_numbers(cells.frame[columns[0]])).then(pl.Series(vectors))
    return {"features": pl.select(given).to_series()}


def _holds_lists(table: Table, column: str) -> bool:
    nested = any(cells.dtype.is_nested() for cells in table.samples(column))
    return nested or bool(usual_columns([column], "features")) or table.sample(column).str.starts_with("[").any()
