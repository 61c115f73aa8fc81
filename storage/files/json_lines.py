"""JSON Lines as blocks of text cells, so that a column may mix `7` and `"007"` and lose neither."""

from ast import literal_eval
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import polars as pl
from pydantic_core import from_json

from .table import FAULT, LINE, NOT_TEXT, check_width

_ROWS = 5_000  # in a block
_LONGEST_LITERAL = 2**16


def read_json_lines(pieces: Iterable[str], line: int) -> Iterator[pl.DataFrame]:
    """`pieces` start at `line`. A value that is no string is kept as its JSON."""
    for piece in pieces:
        filled = ((number, text) for number, text in enumerate(piece.split("\n"), line) if text.strip())
        while batch := list(islice(filled, _ROWS)):
            numbers, texts = zip(*batch, strict=True)
            rows, faults = zip(*map(_parse, texts), strict=True)
            keys = dict.fromkeys(key for row in rows for key in row)
            check_width(len(keys))
            cells = [column for key in keys for column in columns_of(key, [row.get(key) for row in rows])]
            yield pl.DataFrame([pl.Series(LINE, numbers), pl.Series(FAULT, faults, pl.String), *cells])
        line += piece.count("\n")


def _parse(text: str) -> tuple[dict[str, Any], str | None]:
    try:
        row = from_json(text)  # it takes the NaN that Python and pandas write
    except ValueError as error:
        return {}, f"not a JSON object: {str(error).partition(' at line')[0]}"
    return (row, None) if isinstance(row, dict) else ({}, "not a JSON object")


def columns_of(name: str, values: list[Any]) -> list[pl.Series]:
    """The values as text and, if some could not be IDs, a column that says which."""
    cells = pl.Series(name, [value if type(value) is str else _text(value) for value in values], pl.String)
    columns = [cells.replace("", None)]
    if set(map(type, values)) - {str, int, type(None)}:
        columns.append(pl.Series(NOT_TEXT + name, [not _could_be_id(value) for value in values]))
    return columns


def _text(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return msgspec.json.encode(value).decode() if isinstance(value, bool | list | dict) else str(value)


def _could_be_id(value: Any) -> bool:
    if type(value) is float:
        return value != value or (value.is_integer() and abs(value) < 2**53)
    return not isinstance(value, bool | list | dict)


def parsed(cell: Any) -> Any:
    """The list or object that a cell spells, or else the cell."""
    try:
        return from_json(cell) if isinstance(cell, str) and cell.startswith(("[", "{")) else cell
    except ValueError:
        return cell


def listed(cell: Any) -> Any:
    """As `parsed`, and also a list as Python prints it, which is how pandas saves one."""
    found = parsed(cell)
    if isinstance(found, str) and found.startswith(("['", '["', "[[")) and len(found) < _LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return literal_eval(found)
    return found
