"""Where the table starts in delimited text, and what separates its fields."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from typing import NamedTuple

lazy import duckdb

from ..errors import InputError
from .columns import JODIE_FEATURES, is_usual
from .text import ADVICE
lazy from .queries import connect

_SAMPLE_LINES, _SAMPLE_LENGTH = 200, 2**16
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')
_NUMBER = re.compile(r"[-\d.\s]+")
_TIME = re.compile(r"\d{9,}(\.\d+)?$|\d{4}-\d\d-\d\d[ T]\d")


@dataclass(frozen=True)
class Layout:
    separator: str  # a space stands for any run of spaces and tabs
    header: list[str] | None
    skip: int  # lines above the first row of data
    titles: int  # those of them that are neither empty nor the header
    width: int  # fields in a row
    padded: bool  # the writer put spaces around the fields


class _Row(NamedTuple):
    cells: list[str]
    start: int  # lines above it
    end: int

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def reach(self) -> int:
        """Its length without empty cells at the end."""
        return max(number for number, cell in enumerate(self.cells, 1) if cell.strip())


def single_separated(text: str, separator: str) -> tuple[str, str]:
    """The text with one character between fields, as parsers need it, and that character."""
    if separator == "::":
        return text.replace("::", "\x1e"), "\x1e"
    if separator == " ":
        if "\t" in text or "  " in text:
            text = re.sub(r'("[^"\n]*")|[ \t]{2,}|\t', lambda match: match[1] or " ", text)
        text = text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")
    return text, separator


def find_layout(text: str, separator: str | None = None) -> Layout | None:
    """From the start of a file. None if that holds no rows."""
    sample = (
        "\n".join(text[: text.find("\n", _SAMPLE_LENGTH)][: 16 * _SAMPLE_LENGTH].split("\n")[:_SAMPLE_LINES]) + "\n"
    )
    if "\0" in sample[: sample.index("\n")] or 10 * sample.count("\0") > len(sample):
        raise InputError(f"line 1: not UTF-8 text, for it has NUL bytes; if it is text, {ADVICE}")
    if not sample.strip():
        return None
    separator = separator or _find_separator(sample)
    rows = _rows(sample, separator)
    if not rows:
        return None
    top, named = _top(rows)
    first, body = rows[top], rows[top + named :]
    header = [cell.strip() for cell in first.cells] if named else None
    width = mode(len(row.cells) for row in body or [first])
    if header and header[-1] != JODIE_FEATURES:
        width = len(header)
    padded = any(cell != cell.strip() for cell in first.cells[1:] if cell.strip())
    return Layout(separator, header, first.end if named else first.start, top, width, padded)


def _find_separator(sample: str) -> str:
    """The one between usual column names, or else DuckDB's choice, or one that it never proposes: `::` and blanks."""
    lines = sample.strip().split("\n")
    for line, separator in product(lines[:10], ",\t;|"):
        if _usual_names(line.split(separator)) > 1:
            return separator
    if "::" in lines[0] and all(line.partition("::")[0].isalnum() for line in lines[1:] if line):
        return "::"
    separator = _sniff(_QUOTED.sub("x", sample), "quote=''")[0]  # a stray quote would stop the sniffer
    reach, spaced = _usual_reach(_rows(sample, separator)), _usual_reach(_rows(sample, " "))
    return " " if spaced > reach and (reach == 1 or _NUMBER.fullmatch(sample)) else separator


def _rows(sample: str, separator: str) -> list[_Row]:
    sample, separator = single_separated(sample, separator)
    if separator == "\t":  # quotes there are often only text, and hardly ever protect a tab
        sample = re.sub(r'(?m)(?<![^\t\n])"(?![^\t\n]*"(\t|$))', "", sample)
    reader = csv.reader(io.StringIO(sample[: csv.field_size_limit()]), delimiter=separator)
    rows: list[_Row] = []
    for cells in reader:
        rows.append(_Row(cells, rows[-1].end if rows else 0, reader.line_num))
    return [row for row in rows if row.filled]


def _usual_reach(rows: Sequence[_Row]) -> int:
    return mode(row.reach for row in reversed(rows)) if rows else 0


def _top(rows: list[_Row]) -> tuple[int, bool]:
    """The index of the first row below any title, and whether that row is a header."""
    for index, row in enumerate(rows):
        if len(row.filled) > 2 and any(map(_TIME.match, row.filled)):
            break
        if _usual_names(row.filled) > 1 and _heads(rows, index):
            return index, True
    reach, width = _usual_reach(rows), mode(len(row.cells) for row in reversed(rows))
    tabular = [index for index, row in enumerate(rows) if len(row.filled) >= min(2, reach)] or [0]
    full = next((index for index in tabular if reach <= rows[index].reach <= width), tabular[0])
    # A row of another length is a title only above a header. Above data it may be a bad row, and must be reported.
    if full != tabular[0] and rows[tabular[0]].reach != reach and _has_header(rows[full:]):
        return full, True
    return tabular[0], _has_header(rows[tabular[0] :])


def _usual_names(cells: list[str]) -> int:
    """How many of them usually name columns. A row with a number has none, and single letters may be IDs."""
    if any(_NUMBER.fullmatch(cell.strip()) or _TIME.match(cell) for cell in cells):
        return 0
    return sum(len(cell) > 1 and is_usual(cell) for cell in cells)


def _heads(rows: list[_Row], index: int) -> bool:
    """Whether a row with usual names is the header: not a row of groups above it, nor a repeat far below another."""
    named = [_usual_names(row.filled) for row in rows[index : index + 2]]
    return named[0] == max(named) and sum(row.reach >= rows[index].reach for row in rows[:index]) < 10


def _has_header(rows: list[_Row]) -> bool:
    """For a first row with unusual names. Numbers and times name no columns."""
    if all(map(_NUMBER.fullmatch, rows[0].filled)) or any(map(_TIME.match, rows[0].filled)):
        return False
    sample = io.StringIO()
    width = rows[0].reach
    cells = ([cell.strip() for cell in row.cells[:width]] + [""] * (width - len(row.cells)) for row in rows)
    csv.writer(sample, lineterminator="\n").writerows(cells)
    return _sniff(sample.getvalue(), """quote='"', escape='"', delim=',', skip=0""")[1]


def _sniff(sample: str, options: str) -> tuple[str, bool]:
    """The separator, and whether the first row is a header."""

    query = f"select Delimiter, HasHeader from sniff_csv(?, comment='', null_padding=true, {options})"
    with TemporaryDirectory() as folder, connect(folder) as connection:
        path = Path(folder, "sample.csv")
        path.write_text(sample, encoding="utf-8")
        try:
            [(separator, named)] = connection.execute(query, [str(path)]).fetchall()
        except duckdb.Error:
            raise InputError("first lines: no separator splits them into columns") from None
    return separator, named
