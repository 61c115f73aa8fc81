"""CSV and its relatives as blocks of text cells."""

from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl

from .. import limits
from .columns import JODIE_FEATURES, usual_columns
from .layout import Layout, single_separated
from .quotes import Quoting
from .table import FAULT, LINE, Report, check_width

_SURPLUS = "surplus"
_CELLS = 4_000_000  # in a block
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?( général)?|sum|summe|gesamt|合计|合計)( \(.*\))?:?\s*$"
_GRAND_TOTAL = r"(?i)^(grand total|total général)"
_FOOTER = r"^(```|\(\d+ rows?( affected)?\))$"


def read_delimited(pieces: Iterable[str], layout: Layout, line: int, report: Report) -> Iterator[pl.DataFrame]:
    """`pieces` start at `line`, with the first row of data."""
    check_width(layout.width)
    quoting = Quoting(single_separated("", layout.separator)[1], layout.width)
    for text, lines in _whole_rows(pieces, layout, quoting, line):
        cells = _split(text, layout, quoting.separator, lines)
        if layout.header:
            cells = _only_data(cells, layout.header, report)
        if cells[_SURPLUS].count():
            fault = pl.when(pl.col(_SURPLUS).is_not_null()).then(pl.lit(f"has more than {layout.width} fields"))
            cells = cells.with_columns(fault.alias(FAULT))
        yield _with_header(cells.drop(_SURPLUS), layout) if layout.header else cells.drop(_SURPLUS)
    report.count("Rows with an unclosed quote, which is kept as text", quoting.strays)


def _whole_rows(pieces: Iterable[str], layout: Layout, quoting: Quoting, line: int) -> Iterator[tuple[str, range]]:
    """Text that is cut between rows, with its lines."""
    rest = ""
    separated = (single_separated(piece, layout.separator)[0] for piece in pieces)
    parts = (part for piece in separated for part in _halved(piece, _CELLS // layout.width))
    for part, count in chain(parts, [("", 0)]):
        text = rest + part
        if '"' in text:
            text, rest = quoting.rewrite(text, line, last=not part or len(rest) > limits.LINE_LENGTH)
            count = text.count("\n")
        if text:
            yield text, range(line, line + count)
        line += count


def _halved(text: str, most: int) -> Iterator[tuple[str, int]]:
    """In parts of at `most` lines, each with their number. Even an empty line becomes a row with every column."""
    if (count := text.count("\n")) <= most:
        yield from [(text, count)] if text else ()
    else:
        middle = text.rfind("\n", 0, len(text) // 2) + 1 or text.index("\n") + 1
        yield from _halved(text[:middle], most)
        yield from _halved(text[middle:], most)


def _split(text: str, layout: Layout, separator: str, lines: range) -> pl.DataFrame:
    """The rows that are not empty, with `LINE` and a spare column that shows overlong ones."""
    names = [*map(str, range(1, layout.width + 1)), _SURPLUS]
    cells = pl.read_csv(
        (separator.join(names) + "\n" + text).encode(),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    place = pl.int_range(pl.len()) + lines.start
    if len(cells) != len(lines):
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        place += breaks.cum_sum() - breaks
    places = cells.select(place.alias(LINE))
    if layout.padded:
        cells = cells.select(pl.all().str.strip_chars(" \t"))
    if layout.padded or '"' in text:
        cells = cells.select(pl.all().replace("", None))
    filled = pl.any_horizontal(pl.col(names[1:]).is_not_null())
    if not cells.select(filled.all()).item():
        return cells.hstack(places).filter(filled | (pl.first().str.strip_chars() != ""))
    return cells.hstack(places)


def _only_data(cells: pl.DataFrame, header: list[str], report: Report) -> pl.DataFrame:
    """Without repeats of the header, as joined exports have them, and without totals and footers."""
    names = cells.drop(_SURPLUS, LINE).columns
    first, *others = map(pl.col, names)
    label = pl.coalesce(names[:3])
    starts = cells["1"].unique()
    labels = starts.filter(starts.str.ends_with(header[0]) | starts.str.contains(f"{_TOTAL}|{_FOOTER}"))
    if labels.is_empty() and not starts.has_nulls():
        return cells
    doubtful = first.is_null() | first.is_in(labels.implode())
    plain = pl.col(names).fill_null("").str.strip_chars('\ufeff" ')
    suspects = cells.filter(doubtful).with_columns(plain.replace("", None))
    repeated = pl.all_horizontal(pl.col(a).fill_null("") == b for a, b in zip(names, header, strict=False))
    row = pl.col(names)
    words = pl.sum_horizontal(row.str.contains(rf"^\D*$|^\D*\pL{{4}}|\d-\d\d-\d|{_TOTAL}"))
    event = pl.all_horizontal(row.is_not_null()) & pl.any_horizontal(row.str.contains(r"^\d{9,}"))
    total = (label.str.contains(_TOTAL) & (words == 1) & ~event) | (
        first.str.contains(_FOOTER) & pl.all_horizontal(True, *(cell.is_null() for cell in others))
    )
    if not usual_columns(header[:1], "title"):  # these words are no ID, so the other cells may hold anything
        total |= first.str.contains(_TOTAL) & first.str.contains(_GRAND_TOTAL)
    for kind, where in ("Repeated headers", repeated), ("Totals and footers", total):
        if len(lines := suspects.filter(where)[LINE]):
            report.count(f"{kind} left out", len(lines), f"line {lines[0]}")
            cells = cells.filter(~pl.col(LINE).is_in(lines.implode()))
    return cells


def _with_header(cells: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    header = layout.header or []
    if header[-1] == JODIE_FEATURES and layout.width >= len(header):
        numbers = cells.columns[len(header) - 1 : layout.width]
        features = pl.concat_arr(pl.col(numbers).cast(pl.Float32, strict=False)).arr.to_list()
        cells = cells.with_columns(features).drop(numbers[1:])
    names: dict[str, str] = {}
    for number, name in enumerate(header[: layout.width], 1):
        names[f"{name}:{number}" if not name or name in names else name] = str(number)
    return cells.rename({number: name for name, number in names.items()})
