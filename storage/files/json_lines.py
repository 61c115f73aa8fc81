"""JSON Lines as columns of text, so that a column may mix `7` and `"007"` and lose neither."""

import re
from itertools import islice
from typing import Any

import msgspec
import polars as pl

_BATCH = 20_000  # rows held as Python objects at a time
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def read_json_lines(text: str) -> tuple[pl.DataFrame, pl.Series, pl.Series, pl.DataFrame]:
    """The `frame`, `lines`, `faults` and `non_text` of a Table. A value that is no string is kept as its JSON."""
    numbered = enumerate((match[1] for match in re.finditer(r"(.*)\n?", text)), 1)
    filled = ((number, line) for number, line in numbered if line.strip())
    places, cells, non_text = [], [], []
    while batch := list(islice(filled, _BATCH)):
        numbers, lines = zip(*batch, strict=True)
        rows, faults = zip(*map(_parse, lines), strict=True)
        places.append(pl.DataFrame([pl.Series("line", numbers), pl.Series("fault", faults, pl.String)]))
        keys = dict.fromkeys(key for row in rows for key in row) or {"": None}
        columns = {key: [row.get(key) for row in rows] for key in keys}
        cells.append(pl.DataFrame({key: _text(values) for key, values in columns.items()}))
        non_text.append(pl.DataFrame({key: _non_text(values) for key, values in columns.items()}))
    place = pl.concat(places)
    return pl.concat(cells, how="diagonal"), place["line"], place["fault"], pl.concat(non_text, how="diagonal")


def _parse(line: str) -> tuple[dict[str, Any], str | None]:
    try:
        return _decode(line), None
    except (msgspec.DecodeError, RecursionError) as error:
        return {}, f"not a JSON object: {error}"


def _text(values: list[Any]) -> pl.Series:
    cells = [value if value is None or type(value) is str else msgspec.json.encode(value).decode() for value in values]
    return pl.Series(cells, dtype=pl.String).replace("", None)


def _non_text(values: list[Any]) -> list[bool]:
    return [value is not None and type(value) not in (str, int) for value in values]
