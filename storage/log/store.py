"""What every back end provides: an ordered log, named blobs, and leases."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from ..errors import UnavailableError

READ_BYTES = 2**20
PATIENCE = 3_600  # seconds to wait for somebody else's long work, such as an import or a training run


class Position(NamedTuple):
    """An entry's place in the log. `stamp` is random, so that it tells apart entries that took the same offset."""

    offset: int = 0
    stamp: int = 0


class Entry(NamedTuple):
    position: Position
    payload: bytes


class Appended(NamedTuple):
    previous: Position
    position: Position


class DivergedError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("the log no longer holds the entry that was reached: it was rewound, replaced or compacted")


class Store(Protocol):
    """Methods block, may be called from any thread, and raise `UnavailableError` when the back end fails."""

    folder: Path | None
    """Where snapshots go unless a setting says otherwise."""

    def append(self, payload: bytes) -> Appended:
        """Add one entry, exactly once, and return when it is durable. Offsets count up from 1."""

    def read(self, after: int, stamp: int | None = None) -> list[Entry]:
        """The next entries, about `READ_BYTES` of them. With `stamp`, check that the entry at `after` has it."""

    def last(self) -> Position:
        """The position of the newest entry."""

    def wait(self, after: int, seconds: float) -> None:
        """Return once there may be an entry past `after`, and after `seconds` at the latest.

        A back end does its idle work here.
        """

    def rewrite(self, payloads: Mapping[int, bytes | None]) -> None:
        """Atomically replace the payloads at these offsets, or with None remove the entries. Stamps stay."""

    def load(self, log: Iterable[list[Entry]]) -> None:
        """Atomically fill the log with these pages, at their positions. Raises `ConflictError` unless it is new."""

    def scrub(self) -> None:
        """Remove from disk the bytes of all that was rewritten or deleted."""

    def put(self, name: str, content: bytes) -> None:
        """Store a blob, atomically and durably."""

    def get(self, name: str) -> bytes | memoryview | None: ...

    def delete(self, name: str) -> None: ...

    def names(self) -> list[str]:
        """The names of all blobs."""

    def lease(self, name: str, seconds: float = 0) -> AbstractContextManager[None]:
        """Hold `name` against all other holders, waiting up to `seconds` before raising `ConflictError`.

        A lease ends soon after its process. Should it be lost, this object's writes fail until the block is left.
        """

    def close(self) -> None: ...


def pages(store: Store, after: int = 0, until: int | None = None) -> Iterator[list[Entry]]:
    """The entries with offsets in (`after`, `until`]. `until` defaults to the end of the log as it is now.

    Ends with `DivergedError` if the log was rewound meanwhile, since the pages could then be of two histories.
    """
    end = store.last()
    until = end.offset if until is None else until
    while after < until and (page := store.read(after)):
        after = page[-1].position.offset
        yield page if after <= until else [entry for entry in page if entry.position.offset <= until]
    store.read(*end)


def entries(store: Store, after: int = 0, until: int | None = None) -> Iterator[Entry]:
    for page in pages(store, after, until):
        yield from page
