"""CSV and its relatives as columns of text."""

import csv
import io

import polars as pl

from ..errors import InputError
from .columns import JODIE_FEATURES
from .layout import Layout, find_layout, single_spaced

_SURPLUS = "surplus"


def read_delimited(text: str) -> tuple[pl.DataFrame, bool, pl.Series, pl.Series]:
    """The `frame`, `named`, `lines` and `faults` of a Table."""
    layout = find_layout(text)
    if layout is None:
        return pl.DataFrame(), False, pl.Series(), pl.Series()
    cells = _split(single_spaced(text) if layout.separator == " " else text, layout)
    line = pl.int_range(pl.len()) + layout.skip + 1
    if '"' in text:
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        line += breaks.cum_sum() - breaks
    lines = cells.select(line).to_series()
    if layout.padded:
        cells = cells.select(pl.all().str.strip_chars(" \t"))
    if layout.padded or '""' in text:
        cells = cells.select(pl.all().replace("", None))
    filled = cells.select(
        (pl.first().str.strip_chars() != "").fill_null(False) | pl.any_horizontal(pl.exclude("1").is_not_null())
    ).to_series()
    cells, lines = cells.filter(filled), lines.filter(filled)
    too_long = pl.when(pl.col(_SURPLUS).is_not_null()).then(pl.lit(f"has more than {layout.width} fields"))
    frame = cells.drop(_SURPLUS)
    if layout.header:
        frame = _with_header(frame, layout.header)
    return frame, layout.header is not None, lines, cells.select(too_long).to_series()


def _split(text: str, layout: Layout) -> pl.DataFrame:
    """One row for each record below the header, empty ones too, with a spare column that shows overlong rows."""
    schema = dict.fromkeys([*map(str, range(1, layout.width + 1)), _SURPLUS], pl.String)
    try:
        return pl.read_csv(
            text.encode(),
            has_header=False,
            separator=layout.separator,
            skip_lines=layout.skip,
            schema=schema,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )
    except pl.exceptions.ComputeError:
        return pl.DataFrame(_split_slowly(text, layout), schema=schema, orient="row")


def _split_slowly(text: str, layout: Layout) -> list[list[str | None]]:
    """Python's reader takes a quote inside a field (12" pizza), and tells where an unclosed quote began."""
    source = io.StringIO(text)
    for _ in range(layout.skip):
        source.readline()
    reader = csv.reader(source, delimiter=layout.separator, strict=True, skipinitialspace=layout.padded)
    rows, done, width = [], 0, layout.width + 1
    try:
        for cells in reader:
            rows.append([cell or None for cell in cells[:width]] + [None] * (width - len(cells)))
            done = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {layout.skip + done + 1}: a quoted field is not closed properly ({error})") from None
    return rows


def _with_header(frame: pl.DataFrame, header: list[str]) -> pl.DataFrame:
    if header[-1] == JODIE_FEATURES and frame.width >= len(header):
        features = pl.col(frame.columns[len(header) - 1 :]).cast(pl.Float32, strict=False)
        frame = frame.select(*frame.columns[: len(header) - 1], pl.concat_arr(features).arr.to_list())
    names: list[str] = []
    for number, name in enumerate(header[: frame.width], 1):
        names.append(f"{name}:{number}" if not name or name in names else name)
    return frame.rename(dict(zip(frame.columns, names, strict=True)))
