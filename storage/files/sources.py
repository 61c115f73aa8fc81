"""Any supported file, folder or pattern as a table. The content decides the format, never the file's name."""

import glob
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import unquote
from zipfile import BadZipFile

import polars as pl
import xxhash

from ..errors import InputError
from . import workbooks
from .cells import Cells
from .columns import is_usual
from .delimited import read_delimited
from .json_lines import read_json_lines
from .layout import find_layout
from .spool import room_on_disk
from .table import FAULT, FILE, LINE, Table
from .text import PIECE, check_encoding, pieces
lazy from .queries import run_query

_PARQUET_CELLS = 1_000_000  # in a block
# "# note", "#note" and "// note" are remarks; "#,user,item" and "#tag bob 1700000000" are rows.
_REMARKS = re.compile(r"(?:\n+|[ \t]*+(?:[%#][ %#].*|// .*|[%#](?!.*\d{9})[^,;|\t\n]*)?\n)*+")
_JSON_LINES = re.compile(r'(?=\s*\{\s*["}\n])|(?:[^\n\t{]*\n){1,5}(?=\{".*\}\n)')  # matches any title above them
_ABOVE = "Lines above the table left out"


@dataclass(frozen=True)
class FileSource:
    """What to read, and how."""

    paths: Sequence[Path]  # files, folders or patterns
    encoding: str = "utf-8"
    query: str | None = None

    @property
    def name(self) -> str:
        return os.fsencode(self.paths[0]).decode(errors="replace") + (
            f" and {len(self.paths) - 1} more" if self.paths[1:] else ""
        )

    def files(self) -> list[Path]:
        return list(dict.fromkeys(file for path in self.paths for file in _files(path)))


Readable = FileSource | Path | str


def read_table(given: Readable) -> Table:
    """Read delimited text, JSON Lines, Parquet or a workbook, gzipped or not. A source with no rows is refused."""
    source = given if isinstance(given, FileSource) else FileSource([Path(given)])
    check_encoding(source.encoding)
    table = Table(source.name)
    if source.query is None:
        digest = xxhash.xxh3_128()
        for path in source.files():
            with _errors_of(path), path.open("rb") as file:
                _add_file(table, path, io.BufferedReader(_Digested(file, digest)), source.encoding)
        table.digest = digest.hexdigest()
    else:
        with TemporaryDirectory() as folder:
            result = run_query(source.query, lambda: _queried(source, table), Path(folder))
            with _errors_of(result):
                _add_blocks(table, "the query's result", "row", _parquet(result))
        table.digest = table.digest or digest_of(source)
    if not len(table):
        raise InputError(f"{source.name if source.query is None else 'the result of --query'} has no rows")
    return table


def digest_of(source: FileSource) -> str:
    """`Table.digest` without reading rows."""
    digest = xxhash.xxh3_128()
    for path in source.files():
        with _errors_of(path), path.open("rb") as file:
            while data := file.read(PIECE):
                digest.update(data)
    return digest.hexdigest()


def _queried(source: FileSource, result: Table) -> Table:
    """The rows that a query reads. Those that could not be split are bad rows of its result."""
    whole = read_table(replace(source, query=None))
    result.report, result.digest = whole.report, whole.digest
    if not any(FAULT in block.columns and block[FAULT].count() for block in whole.spool):
        return whole
    sound = replace(whole)
    for block in whole.blocks():
        sound.add(block.filter(Cells(whole, block).good()))
    return sound


def _files(path: Path) -> list[Path]:
    """A name that exists is never a pattern. In a folder, markers such as `_SUCCESS` and hidden files are left out."""
    if path.is_dir():
        inside = (file for file in sorted(path.rglob("*")) if file.is_file())
        found = [file for file in inside if not any(part[0] in "._" for part in file.relative_to(path).parts)]
    elif os.path.lexists(path) or not re.search(r"[*?[]", str(path)):
        return [path]
    else:
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
        found = [file for match in matches if match.exists() and match.name[:1] != "_" for file in _files(match)]
    if not found:
        raise InputError(f"{path}: there are no files")
    return found


class _Digested(io.RawIOBase):
    """Feeds a digest with what is read, so that a pipe need not be read twice."""

    def __init__(self, file: io.BufferedReader, digest: xxhash.xxh3_128) -> None:
        self._file, self._digest = file, digest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(buffer)
        self._digest.update(buffer[:count])
        return count


@contextmanager
def _errors_of(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, BadZipFile, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot read {path}: {reason}") from None
    except MemoryError:
        raise InputError(f"cannot read {path}: there is not enough memory for one block of its rows") from None
    except InputError as error:
        raise InputError(f"{path}, {error}") from None


def _add_file(table: Table, path: Path, stream: Any, encoding: str) -> None:
    if zipped := stream.peek(2).startswith(b"\x1f\x8b"):
        stream = io.BufferedReader(gzip.GzipFile(fileobj=stream))
    start = stream.peek(64)
    if not (start.startswith(workbooks.MAGIC) or (start.startswith(b"PAR1") and b"\0" in start)):
        return _add_text(table, str(path), pieces(stream, encoding))
    with TemporaryDirectory() as folder:
        copy = Path(folder, "copy")  # libraries would take the file's own name for a pattern or a URL
        if zipped or not path.is_file():  # these formats are read from their end
            _copy(stream, copy)
        else:
            copy.symlink_to(path.resolve())
            while stream.read(PIECE):  # for the digest
                pass
        if start.startswith(b"PAR1"):
            _add_blocks(table, str(path), "row", _parquet(copy))
        else:
            _add_workbook(table, path, workbooks.sheets_of(copy, Path(folder)))


def _copy(stream: IO[bytes], path: Path) -> None:
    with path.open("wb", buffering=0) as file:
        while data := stream.read(PIECE):
            with room_on_disk():
                if file.write(data) < len(data):
                    raise OSError(0, "it is full")


def _parquet(path: Path) -> Iterator[pl.DataFrame]:
    rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    width = sum(50 if dtype.is_nested() else 1 for dtype in rows.collect_schema().dtypes())
    yield from rows.with_row_index(LINE, 1).collect_batches(chunk_size=_PARQUET_CELLS // (width + 1) + 1)


def _add_workbook(table: Table, path: Path, sheets: dict[str, Path]) -> None:
    """The sheet with the most usual column names, or else the largest, and every other with the same header."""
    headers = {}
    for name, sheet in sheets.items():
        with sheet.open("rb") as file:
            layout = find_layout(next(pieces(file, "utf-8")), ",")
        headers[name] = layout.header if layout else None
    ranks = {name: (sum(map(is_usual, headers[name] or ())) > 1, sheets[name].stat().st_size) for name in sheets}
    best = max(ranks, key=ranks.__getitem__, default="")
    for name, sheet in sheets.items():
        if name == best or (headers[name] and headers[name] == headers[best]):
            with sheet.open("rb") as file:
                _add_text(table, f"{path}, sheet {name!r}", pieces(file, "utf-8"), ",")
        else:
            table.report.count("Sheets with other columns left out", example=repr(name))


def _add_text(table: Table, name: str, texts: Iterator[str], separator: str | None = None) -> None:
    line = 1
    for text in texts:
        start = remarks.end() if (remarks := _REMARKS.match(text)) else 0
        line += text.count("\n", 0, start)
        if text := text[start:]:
            break
    else:
        return
    if re.match(r"\s*\[\s*\{", text):
        raise InputError(f"line {line}: a JSON array; write one object a line instead, as `jq -c '.[]'` does")
    if found := _JSON_LINES.match(text):
        table.report.count(_ABOVE, titles := found[0].count("\n"))
        rest = chain([text[found.end() :]], texts)
        return _add_blocks(table, name, "line", read_json_lines(rest, line + titles))
    if layout := find_layout(text, separator):
        table.separator = layout.separator
        table.report.count(_ABOVE, layout.titles)
        rows = chain([text.split("\n", layout.skip)[-1]], texts)
        blocks = read_delimited(rows, layout, line + layout.skip, table.report)
        _add_blocks(table, name, "line", blocks, layout.header is not None)


def _add_blocks(table: Table, name: str, unit: str, blocks: Iterable[pl.DataFrame], named: bool = True) -> None:
    """Folders such as `type=view`, as Hive and Spark write them, give a column that the file lacks."""
    if len(table) and named != table.named:
        raise InputError("line 1: some of the files have a header and some have none")
    table.named = named
    table.files.append((name, unit))
    above = Path(name).parent.parts if named and name != table.name else ()
    folders = dict(part.split("=", 1) for part in above if re.match(r"\w+=.", part))
    for block in blocks:
        missing = [
            pl.lit(unquote(value)).replace("__HIVE_DEFAULT_PARTITION__", None).alias(key)
            for key, value in folders.items()
            if key not in block.columns
        ]
        table.add(block.with_columns(*missing, pl.lit(len(table.files) - 1, pl.UInt32).alias(FILE)))
