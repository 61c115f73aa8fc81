"""A whole store in one file, which any back end can take back.

The file is a signature and a format byte, then frames, then a checksum of all before it. A frame is its kind, its
length, and a blob or a page of the log as MessagePack.
"""

import struct
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from xxhash import xxh3_128

from ..errors import ConflictError, DamagedError, FormatError, InputError, check_format
from ..system.atomic import replacing
from . import records
from .store import PATIENCE, Entry, Store, pages

FORMAT = 1
_SIGNATURE = b"nextedge backup\n"
_FRAME = struct.Struct("<BQ")
_BLOB, _PAGE = b"BP"
_CHECKSUM_BYTES = 16
_RESTORING = "restoring"  # a blob that is there from the start of a restore to its end


class _Blob(NamedTuple):
    name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]  # it becomes the name of a file
    content: bytes


class Contents(NamedTuple):
    entries: int
    blobs: int


def back_up(store: Store, path: Path) -> Contents:
    """All that was acknowledged before the call. The store may be in use."""
    if path.exists() and path.stat().st_size and _format_of(path) is None:
        raise InputError(f"{path} is not a backup, so it is not overwritten")
    checksum, entries, blobs = xxh3_128(), 0, 0
    with replacing(path) as scratch, scratch.open("wb") as file, store.lease("history", PATIENCE):
        scratch.chmod(0o600)

        def write(content: bytes) -> None:
            file.write(content)
            checksum.update(content)

        def write_frame(kind: int, body: object) -> None:
            encoded = msgspec.msgpack.encode(body)
            write(_FRAME.pack(kind, len(encoded)))
            write(encoded)

        write(_SIGNATURE + bytes([FORMAT]))
        until = store.last().offset  # before the blobs are listed, so that they include the model it makes live
        for name in store.names():
            if name != _RESTORING and (content := store.get(name)) is not None:
                write_frame(_BLOB, _Blob(name, bytes(content)))
                blobs += 1
        for page in pages(store, until=until):
            for (offset, _), payload in page:
                records.verify(payload, offset)
            write_frame(_PAGE, page)
            entries += len(page)
        store.rewrite({})  # fails if the lease was lost, and with it the promise that no compaction has run
        file.write(checksum.digest())
    return Contents(entries, blobs)


class Backup:
    """A file that has been checked from end to end."""

    def __init__(self, path: Path) -> None:
        self._path, self._end = path, path.stat().st_size - _CHECKSUM_BYTES
        if (found := _format_of(path)) is None:
            raise InputError(f"{path} is not a backup")
        check_format(path, found, FORMAT)
        try:
            self._check_bytes()
            self.contents = Contents(self._count_entries(), sum(1 for _ in self._frames(_BLOB, _Blob)))
        except DamagedError as error:
            raise FormatError(f"{path} holds a damaged record, at offset {error.offset}: {error.reason}") from error
        except (ValueError, struct.error, msgspec.DecodeError) as error:
            raise FormatError(f"{path} is damaged or incomplete: {error}") from error

    def restore(self, store: Store) -> None:
        """The log appears last and all at once, so that a server on the store sees nothing or everything."""
        _require_empty(store)
        with store.lease("history", PATIENCE):
            _require_empty(store)
            store.put(_RESTORING, b"")
            for leftover in set(store.names()) - {_RESTORING}:
                store.delete(leftover)
            for blob in self._frames(_BLOB, _Blob):
                store.put(*blob)
            store.load(self._frames(_PAGE, list[Entry]))
            store.delete(_RESTORING)

    def _check_bytes(self) -> None:
        checksum = xxh3_128()
        with self._path.open("rb") as file:
            for start in range(0, self._end, 2**20):
                checksum.update(file.read(min(2**20, self._end - start)))
            if file.read() != checksum.digest():
                raise ValueError("its checksum is wrong")

    def _count_entries(self) -> int:
        count = last = 0
        for (offset, stamp), payload in chain.from_iterable(self._frames(_PAGE, list[Entry])):
            if not (last < offset < 2**53 and 0 <= stamp < 2**63 and payload):
                raise ValueError(f"the entry after offset {last} is not valid")
            records.verify(payload, offset)
            count, last = count + 1, offset
        return count

    def _frames[Body](self, wanted: int, body: type[Body]) -> Iterator[Body]:
        with self._path.open("rb") as file:
            file.seek(len(_SIGNATURE) + 1)
            while file.tell() < self._end:
                kind, length = _FRAME.unpack(file.read(_FRAME.size))
                if length > self._end - file.tell():
                    raise ValueError("a frame runs past its end")
                if kind == wanted:
                    yield msgspec.msgpack.decode(file.read(length), type=body)
                else:
                    file.seek(length, 1)


def is_half_restored(store: Store) -> bool:
    return store.get(_RESTORING) is not None and not store.last().offset


def _require_empty(store: Store) -> None:
    if store.last().offset:
        raise ConflictError("store: it is not empty; restore into a new folder, or under a new prefix")


def _format_of(path: Path) -> int | None:
    with path.open("rb") as file:
        start = file.read(len(_SIGNATURE) + 1)
    return start[-1] if start[:-1] == _SIGNATURE else None
