"""Any supported file as a table. The content decides the format, never the file's name."""

import gzip
import io
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import xxhash

from ..errors import InputError
from .delimited import read_delimited
from .json_lines import read_json_lines


@dataclass(frozen=True)
class Table:
    """The rows of a file. Cells of text formats are strings as written, and null where empty; Parquet keeps its types.

    Without a header (`named` is false) the columns are called "1", "2" and so on.
    """

    path: Path
    digest: str  # of the file's bytes, in hex
    frame: pl.DataFrame
    named: bool = True
    lines: pl.Series | None = None  # where each row starts, from 1; None for Parquet
    faults: pl.Series | None = None  # why a row could not be split into cells; null for sound rows
    non_text: pl.DataFrame = field(default_factory=pl.DataFrame)  # JSON cells that were neither string nor integer

    def locate(self, row: int) -> str:
        """Where a user finds `frame[row]`, such as "line 12"."""
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"


def read_table(path: Path | str) -> Table:
    """Read delimited text, JSON Lines or Parquet, gzipped or not. A file with no rows is refused."""
    path = Path(path)
    try:
        table = _parse(path, path.read_bytes())
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot read {path}: {reason}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8 CSV") from None
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    if table.frame.is_empty():
        raise InputError(f"{path} has no rows")
    return table


def _parse(path: Path, data: bytes) -> Table:
    # Libraries get bytes, never the path, which they would take for a pattern or a URL.
    digest = xxhash.xxh3_128_hexdigest(data)
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    if data.startswith(b"PAR1") and b"\0" in data:
        return Table(path, digest, pl.read_parquet(data))
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    del data
    if re.match(r"\s*\[\s*\{", text):
        raise InputError("line 1: a JSON array; write one object a line instead, as `jq -c '.[]'` does")
    if re.match(r'\s*\{\s*["}\n]', text):
        frame, lines, faults, non_text = read_json_lines(text)
        return Table(path, digest, frame, True, lines, faults, non_text)
    frame, named, lines, faults = read_delimited(text)
    return Table(path, digest, frame, named, lines, faults)
