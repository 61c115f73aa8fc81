"""Where the table starts in delimited text. DuckDB's sniffer finds the separator and says whether there is a header."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

from ..errors import InputError
from .columns import JODIE_FEATURES

_SAMPLE_LINES = 200
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')
_NUMERIC = re.compile(r"[-\d.\s]*")
_EPOCH = re.compile(r"\d{9,}(\.\d+)?")
# "# note" and "#note" are remarks; "#,user,item" and "#tag bob 1700000000" are rows.
_REMARKS = re.compile(r"(?:[ \t]*(?:[%#][ %#].*|[%#](?!.*\d{9})[^,;|\t\n]*)?\n)*")


@dataclass(frozen=True)
class Layout:
    separator: str  # a space stands for any run of spaces and tabs
    header: list[str] | None
    skip: int  # lines above the first row of data
    width: int  # fields in a row
    padded: bool  # the writer put spaces around the fields


class _Row(NamedTuple):
    cells: list[str]
    start: int  # lines above it
    end: int

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def reach(self) -> int:
        """Its length without empty cells at the end."""
        return max(number for number, cell in enumerate(self.cells, 1) if cell.strip())


def single_spaced(text: str) -> str:
    """Each run of blanks outside quotes as one space, and none at either end of a line."""
    if "\t" in text or "  " in text:
        text = re.sub(r'("[^"\n]*")|[ \t]{2,}|\t', lambda match: match[1] or " ", text)
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def find_layout(text: str) -> Layout | None:
    """None if the text holds no rows."""
    remarks = _REMARKS.match(text)
    start = remarks.end() if remarks else 0
    above = text.count("\n", 0, start)
    sample = "".join(line[0] for line in islice(re.compile(r".*\n?").finditer(text, start), _SAMPLE_LINES))
    if "\0" in sample:
        line = above + sample.count("\n", 0, sample.index("\0")) + 1
        raise InputError(f"line {line}: not UTF-8 text, for it has a NUL byte; save the file as UTF-8 CSV")
    if not sample.strip():
        return None
    separator, rows = _split(sample)
    if not rows:
        return None
    top, named = _top(rows)
    first, body = rows[top], rows[top + named :]
    header = [cell.strip() for cell in first.cells] if named else None
    width = mode(len(row.cells) for row in body or [first])
    if header and header[-1] != JODIE_FEATURES:
        width = len(header)
    padded = any(cell != cell.strip() for cell in first.cells[1:] if cell.strip())
    return Layout(separator, header, above + (first.end if named else first.start), width, padded)


def _split(sample: str) -> tuple[str, list[_Row]]:
    separator = _find_separator(sample)
    rows = _rows(sample, separator)
    # DuckDB never proposes a space, and some edge lists mix spaces with a tab.
    blank_separated = _rows(single_spaced(sample), " ")
    width = _usual_reach(rows)
    mixed = separator == "\t" and width == 2 and _NUMERIC.fullmatch(sample)
    if (width == 1 or mixed) and _usual_reach(blank_separated) > width:
        return " ", blank_separated
    return separator, rows


def _rows(sample: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(sample), delimiter=separator)
    rows: list[_Row] = []
    try:
        for cells in reader:
            rows.append(_Row(cells, rows[-1].end if rows else 0, reader.line_num))
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
    return [row for row in rows if row.filled]


def _usual_reach(rows: Sequence[_Row]) -> int:
    return mode(row.reach for row in reversed(rows)) if rows else 0


def _top(rows: list[_Row]) -> tuple[int, bool]:
    """The index of the first row below any title, and whether that row is a header."""
    reach, width = _usual_reach(rows), mode(len(row.cells) for row in reversed(rows))
    tabular = [index for index, row in enumerate(rows) if row.filled >= min(2, reach)] or [0]
    if rows[tabular[0]].cells[-1].strip() == JODIE_FEATURES:
        return tabular[0], True
    full = next((index for index in tabular if reach <= rows[index].reach <= width), tabular[0])
    # A row of another length is a title only above a header. Above data it may be a bad row, and must be reported.
    if full != tabular[0] and rows[tabular[0]].reach != reach and _has_header(rows[full:]):
        return full, True
    return tabular[0], _has_header(rows[tabular[0] :])


def _has_header(rows: list[_Row]) -> bool:
    # The sniffer sees a header in the ID 007 above integers, and in any row once a bad time makes all columns text.
    if _NUMERIC.fullmatch("".join(rows[0].cells)) or any(_EPOCH.fullmatch(cell) for cell in rows[0].cells):
        return False
    sample = io.StringIO()
    width = rows[0].reach
    cells = ([cell.strip() for cell in row.cells[:width]] + [""] * (width - len(row.cells)) for row in rows)
    csv.writer(sample, lineterminator="\n").writerows(cells)
    return _sniff(sample.getvalue(), """quote='"', escape='"', delim=',', skip=0""")[1]


def _find_separator(sample: str) -> str:
    # Quoted fields hold no evidence, and a stray or unclosed quote would stop the sniffer.
    return _sniff(_QUOTED.sub("x", sample), "quote='', escape=''")[0]


def _sniff(sample: str, options: str) -> tuple[str, bool]:
    """The separator, and whether the first row is a header."""
    query = f"select Delimiter, HasHeader from sniff_csv(?, comment='', null_padding=true, {options})"
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with TemporaryDirectory() as folder, duckdb.connect(config={**offline, "threads": 1}) as connection:
        path = Path(folder, "sample.csv")
        path.write_text(sample, encoding="utf-8")
        try:
            [(separator, named)] = connection.execute(query, [str(path)]).fetchall()
        except duckdb.Error:
            raise InputError("first lines: no separator splits them into columns") from None
    return separator, named
