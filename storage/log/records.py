"""The records of the log, and their stored form: a format byte, a checksum, then MessagePack.

Format 1 has no checksum. Its records lack some fields, whose defaults mean what it meant.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto
from itertools import chain, compress
from typing import Any, ClassVar, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from ..compute.arrays import Doubles, Floats, Longs, Mask
from ..errors import DamagedError, FormatError
from ..feedback import Role

FORMAT = 2
_CHECKSUM = slice(1, 9)  # of the body, seeded with the format. Later formats keep it, so that damage can be told

Attribute = str | bool | int | float


class Holds(Enum):
    """What a kind of record holds of users, and so what a compaction does to it after an erasure."""

    NO_USER = auto()  # it stays
    DIGESTS = auto()  # only digests of IDs: it stays
    USER_ROWS = auto()  # columns, among them `users` and `times`: the rows of erased users go
    USER_NAMES = auto()  # IDs in any other form: compaction needs a rule for the kind, and fails without one


class _Record(msgspec.Struct, tag=True, omit_defaults=True, frozen=True):
    holds: ClassVar[Holds]

    def __init_subclass__(cls) -> None:
        if "holds" not in vars(cls):  # an inherited one would let a new kind pass without a decision
            raise TypeError(f"{cls.__name__} must declare what it holds of users, as in `holds = Holds.NO_USER`")


class Events(_Record, frozen=True):
    """Events in columns. A column that no row uses is None. A row that has been blanked has a NaN time."""

    holds = Holds.USER_ROWS
    users: list[str]
    items: list[str]
    times: Doubles  # epoch seconds
    keys: Longs | None = None  # digests of event ids; 0 where there is none
    types: list[str] | None = None  # "" where there is none
    values: Floats | None = None  # NaN where there is none
    labels: NDArray[np.int8] | None = None  # -1 where there is none
    features: Floats | None = None  # [rows that have features, length]
    batch: str | None = None  # part of an import, which counts once its `Imported` record follows
    orders: list[str] | None = None  # "" where there is none
    featured: Mask | None = None  # which rows have features; None if all do

    def __len__(self) -> int:
        return len(self.users)

    @property
    def has_features(self) -> Mask:
        return np.full(len(self), self.features is not None) if self.featured is None else self.featured

    def where(self, keep: Mask) -> Events:
        flags = keep.tolist()
        kept: dict[str, Any] = {
            name: list(compress(column, flags)) if isinstance(column, list) else column[keep]
            for name in ABSENT
            if (column := getattr(self, name)) is not None
        }
        if self.features is not None:
            kept |= {"features": self.features[keep[self.has_features]], "featured": self.has_features[keep]}
        return msgspec.structs.replace(self, **kept)

    def blanked(self, rows: Mask, forgotten: Mask | None = None) -> Events:
        """A copy with `rows` emptied. Keys stay, so that retries are still detected, except in rows `forgotten`."""
        columns: dict[str, Any] = {}
        for name, absent in ABSENT.items():
            column, gone = getattr(self, name), forgotten if name == "keys" else rows
            if column is not None and gone is not None:
                columns[name] = column = column.copy()
                for row in np.flatnonzero(gone).tolist():
                    column[row] = absent
        if self.features is not None:
            columns |= {"features": self.features[~rows[self.has_features]], "featured": self.has_features & ~rows}
        return msgspec.structs.replace(self, **columns)


ABSENT: dict[str, Any] = {  # for each column of `Events`, what a row that has no value holds
    **dict.fromkeys(("users", "items", "types", "orders"), ""),
    **{"times": np.nan, "keys": 0, "values": np.nan, "labels": -1},
}
NOTHING = Events([], [], np.zeros(0))


def joined(parts: Sequence[Events]) -> Events:
    """The rows of all `parts`, in order."""
    if len(parts) == 1:
        return parts[0]
    columns: dict[str, Any] = {}
    for name, absent in ABSENT.items():
        pieces = [getattr(part, name) for part in parts]
        if (given := next((piece for piece in pieces if piece is not None), None)) is None:
            continue
        filled = [[absent] * len(part) if piece is None else piece for piece, part in zip(pieces, parts, strict=True)]
        if isinstance(given, list):
            columns[name] = list(chain.from_iterable(filled))
        else:
            columns[name] = np.concatenate([np.asarray(piece, given.dtype) for piece in filled])
    if features := [part.features for part in parts if part.features is not None]:
        columns |= {"features": np.vstack(features), "featured": np.concatenate([part.has_features for part in parts])}
    return Events(**columns)


class Item(msgspec.Struct, omit_defaults=True, frozen=True):
    """An item's metadata. In an update, a field that is None stays as it was."""

    item: str
    title: str | None = None
    categories: list[str] | None = None
    attributes: dict[str, Attribute | list[Attribute] | None] | None = None
    available: bool | None = None  # in stock
    hidden: bool | None = None  # such as a draft, which no change of stock shows
    tags: list[str] | None = None  # only in an update: added to the categories
    embedding: bytes | None = None  # the sender's own vector, as little-endian float32. Empty removes it

    @property
    def shown(self) -> bool:
        return self.available is not False and not self.hidden


class Items(_Record, frozen=True):
    holds = Holds.NO_USER
    items: list[Item]
    batch: str | None = None
    merge: bool = False  # attributes are merged by name and None removes one, where otherwise all are replaced
    at: float = 0.0  # when those that are new were listed; 0 if that is unknown


class DeleteItem(_Record, frozen=True):
    holds = Holds.NO_USER
    item: str


class SetScenario(_Record, frozen=True):
    holds = Holds.NO_USER
    name: str
    definition: bytes | None  # JSON, as the API takes it. None deletes the scenario


class Labels(_Record, frozen=True):
    """State changes (1), or their absence (0), reported apart from any event."""

    holds = Holds.USER_ROWS
    users: list[str]
    times: list[float]
    labels: list[int]


class Merge(_Record, frozen=True):
    holds = Holds.USER_NAMES
    visitor: str
    user: str
    at: float
    batch: str | None = None


class Erase(_Record, frozen=True):
    """`digests` are of the user's ID and of the visitors merged into it. Compaction leaves only those."""

    holds = Holds.USER_NAMES
    at: float
    user: str | None = None
    digests: list[int] = []


class TrainingRequested(_Record, frozen=True):
    holds = Holds.NO_USER
    job: str


class TrainingEnded(_Record, frozen=True):
    """A training run has ended, with any outcome. It read the log up to `offset`, and found `events` new events."""

    holds = Holds.NO_USER
    offset: int
    events: int
    at: float


class Activate(_Record, frozen=True):
    """Makes a version the default. A training run's is void if a rollback came after the last entry that it read."""

    holds = Holds.NO_USER
    version: str
    at: float = 0.0
    rollback: bool = False
    trained_to: int | None = None  # that entry's offset; None unless it is a run's
    alongside: list[str] | None = None  # the other versions that are to be live; None keeps them as they are


class Rebuild(_Record, frozen=True):
    """The base of records after which state is built afresh, with all earlier events in order of time."""

    holds = Holds.NO_USER


class Schema(Rebuild, frozen=True):
    """Settings that all servers of a store must share. A field that is None stays as it was."""

    holds = Holds.NO_USER
    roles: dict[str, Role] | None = None
    features: int | None = None
    max_edges: int | None = None
    negative_below: dict[str, float] | None = None


class Imported(Rebuild, frozen=True):
    holds = Holds.NO_USER
    batch: str
    digest: str | None = None  # of the file's bytes
    features: int = 0
    negative_below: dict[str, float] | None = None  # by the rating scales that the file showed
    name: str = ""
    rows: int = 0
    at: float = 0.0
    catalogue: bool = False  # or else events


class Reorder(Rebuild, frozen=True):
    """Enough events have come late that putting them in order of time is worth a rebuild."""

    holds = Holds.NO_USER


class ClockWentBack(Rebuild, frozen=True):
    """A server's time when it found events dated in the future, or found that those dates have come."""

    holds = Holds.NO_USER
    at: float


class Retraction(Rebuild, frozen=True):
    """The base of records that take earlier ones back. They stay in the log for good."""

    holds = Holds.DIGESTS


class DeleteEvents(Retraction, frozen=True):
    """The earlier events that meet every condition. An empty list is no condition."""

    holds = Holds.DIGESTS
    users: list[int] = []
    items: list[int] = []
    types: list[int] = []
    since: float = 0.0
    until: float = math.inf


class UndoMerge(Retraction, frozen=True):
    holds = Holds.DIGESTS
    visitor: int
    after: float  # merges up to this time were of somebody who had that ID and was erased


class UndoImport(Retraction, frozen=True):
    holds = Holds.NO_USER
    batch: str


class Compacted(Rebuild, frozen=True):
    holds = Holds.NO_USER
    offset: int  # the log is clean up to here
    at: float
    horizon: float  # and holds no older event


Record = (
    Events
    | Items
    | DeleteItem
    | SetScenario
    | Labels
    | Merge
    | Erase
    | TrainingRequested
    | TrainingEnded
    | Schema
    | Imported
    | Activate
    | Compacted
    | Reorder
    | ClockWentBack
    | DeleteEvents
    | UndoMerge
    | UndoImport
)

_SETTINGS = {kind.__name__ for kind in get_args(Record) if issubclass(kind, Rebuild | Activate)}
_encoder = msgspec.msgpack.Encoder(enc_hook=lambda array: (array.dtype.str, array.shape, array.tobytes()))
_decoder = msgspec.msgpack.Decoder(Record, dec_hook=lambda _, parts: parts and _array(*parts))


def _array(dtype: str, shape: list[int], content: bytes) -> NDArray[Any]:
    return np.frombuffer(content, dtype).reshape(shape).copy()


class _Tagged(msgspec.Struct):
    type: str


_tag_decoder = msgspec.msgpack.Decoder(_Tagged)


def batch_of(record: Record) -> str | None:
    """The ID of the import that a record is a part of, if any."""
    return record.batch if isinstance(record, Events | Items | Merge) else None


def has_checksum(payload: bytes) -> bool:
    """Every format has one, except format 1."""
    return payload[:1] != b"\x01"


def _body(payload: bytes) -> memoryview:
    return memoryview(payload)[_CHECKSUM.stop if has_checksum(payload) else 1 :]


def kind_of(payload: bytes) -> str | None:
    """The name of a record's class, if that can be read. Far cheaper than decoding it, and nothing is checked."""
    try:
        return _tag_decoder.decode(_body(payload)).type
    except msgspec.DecodeError, ValueError:
        return None


def is_setting(payload: bytes) -> bool:
    """Whether it is a rebuild record or an activation."""
    return kind_of(payload) in _SETTINGS


def encode(record: Record) -> bytes:
    body = _encoder.encode(record)
    return b"".join((bytes([FORMAT]), xxh3_64_digest(body, FORMAT), body))


def verify(payload: bytes, offset: int) -> None:
    """Raises as `decode` would, but decodes only a record that has no checksum."""
    if not has_checksum(payload):
        decode(payload, offset)
    elif not payload or payload[_CHECKSUM] != xxh3_64_digest(_body(payload), payload[0]):
        raise DamagedError(offset, "its checksum is wrong")
    elif payload[0] > FORMAT:
        raise FormatError(f"the record at offset {offset} is in format {payload[0]}; this release reads up to {FORMAT}")


def decode(payload: bytes, offset: int = 0) -> Record:
    """`offset` is for the message, should the record be damaged."""
    if has_checksum(payload):
        verify(payload, offset)
    try:
        record: Record = _decoder.decode(_body(payload))
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise DamagedError(offset, str(error)) from error
    return record
