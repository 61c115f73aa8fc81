"""The records of the log, and their stored form: a format byte, then MessagePack."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from .arrays import Doubles, Floats, Longs, Mask
from .errors import FormatError, check_format

FORMAT = 1

Role = Literal["target", "context", "negative"]
Attribute = str | bool | int | float


class _Record(msgspec.Struct, tag=True, omit_defaults=True, frozen=True):
    pass


class Events(_Record, frozen=True):
    """Events in columns. A column that no row uses is None. A row that compaction has blanked has a NaN time."""

    users: list[str]
    items: list[str]
    times: Doubles  # epoch seconds
    keys: Longs | None = None  # digests of event ids; 0 where there is none
    types: list[str] | None = None  # "" where there is none
    values: Floats | None = None  # NaN where there is none
    labels: NDArray[np.int8] | None = None  # -1 where there is none
    features: Floats | None = None  # [rows, length]
    batch: str | None = None  # part of an import, which counts once its `Imported` record follows

    def __len__(self) -> int:
        return len(self.users)

    def where(self, keep: Mask) -> "Events":
        flags = keep.tolist()
        columns = {name: getattr(self, name) for name in ("users", "items", "times", *_ABSENT)}
        kept = {
            name: list(compress(column, flags)) if isinstance(column, list) else column[keep]
            for name, column in columns.items()
            if column is not None
        }
        return msgspec.structs.replace(self, **kept)

    def blanked(self, rows: Mask) -> "Events":
        """Without the content of `rows`. Their keys stay, so that a retry is still known as a duplicate."""
        columns: dict[str, Any] = {}
        for name, absent in {**_ABSENT, "users": "", "items": "", "times": np.nan}.items():
            if name != "keys" and (column := getattr(self, name)) is not None:
                columns[name] = column = column.copy()
                for row in np.flatnonzero(rows).tolist():
                    column[row] = absent
        return msgspec.structs.replace(self, **columns)


_ABSENT: dict[str, Any] = {"keys": 0, "types": "", "values": np.nan, "labels": -1, "features": 0.0}


def joined(parts: Sequence[Events]) -> Events:
    """The rows of all `parts`, in order."""
    if len(parts) == 1:
        return parts[0]
    columns: dict[str, Any] = {}
    for name in ("users", "items", "times", *_ABSENT):
        pieces = [getattr(part, name) for part in parts]
        given = next((piece for piece in pieces if piece is not None), None)
        if isinstance(given, list):
            filled = (piece or [""] * len(part) for piece, part in zip(pieces, parts, strict=True))
            columns[name] = list(chain.from_iterable(filled))
        elif given is not None:
            columns[name] = np.concatenate(
                [
                    np.full((len(part), *given.shape[1:]), _ABSENT[name], given.dtype) if piece is None else piece
                    for piece, part in zip(pieces, parts, strict=True)
                ]
            )
    return Events(**columns)


class Item(msgspec.Struct, omit_defaults=True, frozen=True):
    """An item's metadata. In an update, a field that is None stays as it was."""

    item: str
    title: str | None = None
    categories: list[str] | None = None
    attributes: dict[str, Attribute] | None = None
    available: bool | None = None


class Items(_Record, frozen=True):
    items: list[Item]
    batch: str | None = None


class DeleteItem(_Record, frozen=True):
    item: str


class Labels(_Record, frozen=True):
    """State changes (1), or their absence (0), reported apart from any event."""

    users: list[str]
    times: list[float]
    labels: list[int]


class Merge(_Record, frozen=True):
    visitor: str
    user: str
    at: float


class Erase(_Record, frozen=True):
    """Compaction replaces `user` with the digests of that ID and of the visitors merged into it."""

    at: float
    user: str | None = None
    digests: list[int] = []


class TrainingRequested(_Record, frozen=True):
    job: str


class TrainingEnded(_Record, frozen=True):
    """A run, whatever its outcome, has covered the log up to `offset`, of which `events` were new to it."""

    offset: int
    events: int
    at: float


class Rebuild(_Record, frozen=True):
    """The base of records after which state is built afresh, with all earlier events in order of time."""


class Schema(Rebuild, frozen=True):
    """Settings that all servers of a store must share. A field that is None stays as it was."""

    roles: dict[str, Role] | None = None
    features: int | None = None
    max_edges: int | None = None


class Imported(Rebuild, frozen=True):
    batch: str
    digest: str | None = None  # of an event file's bytes
    features: int = 0


class Activate(Rebuild, frozen=True):
    version: str


class Compacted(Rebuild, frozen=True):
    offset: int  # the log is clean up to here
    at: float
    horizon: float  # and holds no older event


Record = (
    Events
    | Items
    | DeleteItem
    | Labels
    | Merge
    | Erase
    | TrainingRequested
    | TrainingEnded
    | Schema
    | Imported
    | Activate
    | Compacted
)

_REBUILDS = {kind.__name__ for kind in Rebuild.__subclasses__()}
_encoder = msgspec.msgpack.Encoder(enc_hook=lambda array: (array.dtype.str, array.shape, array.tobytes()))
_decoder = msgspec.msgpack.Decoder(Record, dec_hook=lambda _, parts: parts and _array(*parts))


def _array(dtype: str, shape: list[int], content: bytes) -> NDArray[Any]:
    return np.frombuffer(content, dtype).reshape(shape).copy()


class _Tagged(msgspec.Struct):
    type: str


def is_rebuild(payload: bytes) -> bool:
    """Far cheaper than decoding the whole record."""
    try:
        return msgspec.msgpack.decode(memoryview(payload)[1:], type=_Tagged).type in _REBUILDS
    except msgspec.DecodeError:
        return False  # `decode` will say what is wrong with it


def encode(record: Record) -> bytes:
    return bytes([FORMAT]) + _encoder.encode(record)


def decode(payload: bytes) -> Record:
    check_format("a record of the log", payload[0], FORMAT)
    try:
        record: Record = _decoder.decode(memoryview(payload)[1:])
    except (msgspec.DecodeError, ValueError) as error:
        raise FormatError(f"the log holds a damaged record: {error}") from error
    return record
