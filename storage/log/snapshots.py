"""Snapshots: a tree of dataclasses and arrays in one checksummed file, which is only a cache of the log.

The file holds the arrays, each starting on a cache line, then the tree as MessagePack, then a trailer. Loading maps
the file copy-on-write, so that no array is copied.
"""

import mmap
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.typing import NDArray
from xxhash import xxh3_64, xxh3_64_intdigest

from ..compute.arrays import CACHE_LINE
from ..errors import FormatError
from ..system.atomic import PARTIAL, replacing
from .store import Position

FORMAT = 5
SNAPSHOT = "snapshot.bin"
_TRAILER = struct.Struct("<QQQ")  # where the tree starts, the format, and the checksum of all before the trailer

_FAILURES = OSError, ValueError, struct.error, msgspec.DecodeError


def save(path: Path, tree: object) -> None:
    for leftover in path.parent.glob(f".{path.name}.*{PARTIAL}"):
        leftover.unlink(missing_ok=True)
    checksum = xxh3_64()
    # Syncing this much would hold up the log's own syncs, and the checksum reveals a torn file.
    with replacing(path, durable=False) as scratch, scratch.open("wb") as file:

        def write(content: bytes | memoryview) -> int:
            start = file.tell()
            file.write(content)
            checksum.update(content)
            return start

        def write_array(array: NDArray[Any]) -> tuple[Any, ...]:
            write(bytes(-file.tell() % CACHE_LINE))
            return dtype_to_descr(array.dtype), array.shape, write(array.reshape(-1).view(np.uint8).data)

        start = write(msgspec.msgpack.encode(tree, enc_hook=write_array))
        file.write(_TRAILER.pack(start, FORMAT, checksum.intdigest()))


def load[Tree](path: Path, kind: type[Tree]) -> Tree:
    """Raises `FormatError` unless the file is whole and of this release's format."""

    def read_array(_: type, parts: list[Any]) -> NDArray[Any]:
        fields, shape, start = parts
        described: Any = fields if isinstance(fields, str) else [tuple(field) for field in fields]
        return np.ndarray(shape, descr_to_dtype(described), file.content, start)

    try:
        file = _Mapped(path)
        if file.format != FORMAT or not file.is_whole():
            raise ValueError("its format or checksum is wrong")
        return msgspec.msgpack.decode(file.tree, type=kind, dec_hook=read_array)
    except _FAILURES as error:
        raise FormatError(f"the snapshot {path} cannot be used: {error}") from error


def reach(path: Path, at_least: int) -> int:
    """The offset up to which a whole snapshot of any format holds the log, or `at_least` if that is more."""
    with suppress(*_FAILURES):
        file = _Mapped(path)
        root = msgspec.msgpack.decode(file.tree, type=_Root)
        offset = (root.shared or root).ledger.position.offset
        if offset > at_least and file.is_whole():
            return offset
    return at_least


class _Ledger(msgspec.Struct):
    position: Position = Position()


class _Root(msgspec.Struct):
    """Format 2 has the ledger at its root."""

    ledger: _Ledger = msgspec.field(default_factory=_Ledger)
    shared: _Root | None = None


class _Mapped:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        start, self.format, self._checksum = _TRAILER.unpack(self.content[-_TRAILER.size :])
        self._body = memoryview(self.content)[: -_TRAILER.size]
        self.tree = self._body[start:]

    def is_whole(self) -> bool:
        return bool(self._checksum == xxh3_64_intdigest(self._body))
