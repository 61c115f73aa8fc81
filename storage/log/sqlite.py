"""The embedded store: a folder with the log in SQLite and each blob in a file."""

import fcntl
import os
import secrets
import sqlite3
import struct
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from ..errors import ConflictError, FormatError, InputError, UnavailableError, check_format
from ..system.atomic import PARTIAL, replacing
from ..system.filesystems import network_file_system
from . import snapshots
from .store import READ_BYTES, Appended, DivergedError, Entry, Position

FORMAT = 1
_POLL_SECONDS = 0.05
_BUSY_SECONDS = 30
_IDLE_SECONDS = 1.0  # without a write, before a checkpoint
_MARK = struct.Struct("<qq")  # the last offset that was committed, and its complement
# One flipped bit can make SQLite take a payload for text, which must reach the checksum all the same.
_PAGE = "SELECT position, stamp, CAST(ifnull(payload, '') AS BLOB) FROM log WHERE position > ? ORDER BY 1"
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE log (position INTEGER PRIMARY KEY AUTOINCREMENT, stamp INTEGER NOT NULL, payload BLOB NOT NULL);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""


class SqliteStore:
    """Several processes may share the folder. They take turns to write and checkpoint, through a file lock.

    SQLite silently drops all that follows a damaged frame of its write-ahead log. So that log is emptied into the
    database whenever writes pause, and the lock file holds a mark of how far the log has reached.
    """

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self._root, self._blobs = folder, folder / "models"
        if kind := network_file_system(folder):
            raise InputError(f"store: {folder} is on {kind}, where SQLite can lose writes; use a local disk, or Redis")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._blobs.mkdir(exist_ok=True)
        self._turn = os.fdopen(os.open(folder / "write.lock", os.O_RDWR | os.O_CREAT, 0o666), "r+b")
        self._written_at: float | None = 0.0  # None once checkpointed. A killed process may have left some behind
        self._write_lock, self._read_lock = threading.Lock(), threading.Lock()
        with self._writing():
            self._writer = self._connect()
            self._writer.execute("PRAGMA page_size = 16384")
            if self._writer.execute("PRAGMA journal_mode = WAL").fetchone()[0] != "wal":
                raise InputError(f"store: SQLite cannot keep a write-ahead log in {folder}; use a local disk, or Redis")
            found = self._writer.execute("PRAGMA user_version").fetchone()[0]
            if found == 0:
                self._writer.executescript(_SCHEMA)
            else:
                check_format(folder, found, FORMAT)
            self._reader = self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._root / "log.sqlite", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
        return connection

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise UnavailableError(f"the store in {self._root} failed: {error}") from error
        except sqlite3.DatabaseError as error:
            raise FormatError(f"the log in {self._root} is damaged: {error}; restore a backup") from error

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._write_lock, self._failures():
            fcntl.flock(self._turn, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.flock(self._turn, fcntl.LOCK_UN)

    def append(self, payload: bytes) -> Appended:
        stamp = secrets.randbits(63)
        with self._writing():
            previous = _last(self._writer)
            row = self._writer.execute("INSERT INTO log (stamp, payload) VALUES (?, ?)", (stamp, payload)).lastrowid
            self._mark(row or 0)
        return Appended(previous, Position(row or 0, stamp))

    def _mark(self, offset: int) -> None:
        """After a commit. It is not synced, so a power cut may leave it behind the log, but never ahead."""
        self._written_at = time.monotonic()
        with suppress(OSError):
            os.pwrite(self._turn.fileno(), _MARK.pack(offset, ~offset), 0)

    def missing(self) -> range:
        """The offsets that the log has lost from its end, going by its mark and by the folder's snapshot."""
        with self._writing():
            last = _last(self._writer).offset
            marked, complement = _MARK.unpack(os.pread(self._turn.fileno(), _MARK.size, 0).ljust(_MARK.size, b"\0"))
            reached = snapshots.reach(self._root / snapshots.SNAPSHOT, max(last, marked * (marked == ~complement)))
        return range(last + 1, reached + 1)

    def check_integrity(self) -> None:
        """Raises `FormatError` if the database's own structure is damaged."""
        with self._read_lock, self._failures():
            if (verdict := self._reader.execute("PRAGMA integrity_check(1)").fetchall()[0][0]) != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))

    def read(self, after: int, stamp: int | None = None) -> list[Entry]:
        page, size = [], 0
        with self._read_lock, self._failures():
            if after and stamp is not None:
                found = self._reader.execute("SELECT stamp FROM log WHERE position = ?", (after,)).fetchall()
                if found != [(stamp,)]:
                    raise DivergedError
            with closing(self._reader.execute(_PAGE, (after,))) as rows:
                for offset, its_stamp, payload in rows:
                    page.append(Entry(Position(offset, its_stamp), payload))
                    size += len(payload)
                    if size >= READ_BYTES:
                        break
        return page

    def last(self) -> Position:
        with self._read_lock, self._failures():
            return _last(self._reader)

    def wait(self, after: int, seconds: float) -> None:
        if self.last().offset <= after:
            if self._written_at is not None and time.monotonic() - self._written_at > _IDLE_SECONDS:
                with suppress(UnavailableError), self._writing():  # on a full disk, the next write tries again
                    self._checkpoint(0.1)
            time.sleep(min(seconds, _POLL_SECONDS))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._writing():
            with self._writer:
                self._writer.execute("BEGIN")
                yield
            self._mark(_last(self._writer).offset)

    def rewrite(self, payloads: Mapping[int, bytes | None]) -> None:
        with self._transaction():
            for offset, payload in payloads.items():
                if payload is None:
                    self._writer.execute("DELETE FROM log WHERE position = ?", (offset,))
                else:
                    self._writer.execute("UPDATE log SET payload = ? WHERE position = ?", (payload, offset))

    def load(self, log: Iterable[list[Entry]]) -> None:
        with self._transaction():
            if self._writer.execute("SELECT * FROM sqlite_sequence").fetchall():
                raise ConflictError(f"{self._root}: the store is not empty")
            rows = ((*position, payload) for page in log for position, payload in page)
            self._writer.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)

    def scrub(self) -> None:
        """`secure_delete` misses the copies that rebalancing leaves in a page, so the whole file is written afresh."""
        with self._writing():
            # The scratch copy is as large as the log, and the system's temporary folder may be small or read-only.
            folder = str(self._root.resolve()).replace("'", "''")
            self._writer.executescript(f"PRAGMA temp_store_directory = '{folder}'; VACUUM")
            if not self._checkpoint(_BUSY_SECONDS):
                raise UnavailableError("a long read holds the write-ahead log, which still has the old bytes")
            for leftover in self._blobs.glob(f".*.safetensors.*{PARTIAL}"):
                leftover.unlink()

    def _checkpoint(self, seconds: float) -> bool:
        """Empty the write-ahead log, unless a reader holds it for longer than `seconds`. Returns whether it did."""
        self._written_at = None
        self._writer.execute(f"PRAGMA busy_timeout = {round(1_000 * seconds)}")
        try:
            busy, _, _ = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        finally:
            self._writer.execute(f"PRAGMA busy_timeout = {1_000 * _BUSY_SECONDS}")
        self._written_at = time.monotonic() if busy else None
        return not busy

    def put(self, name: str, content: bytes) -> None:
        with self._failures(), replacing(self._blobs / name) as scratch:
            scratch.write_bytes(content)

    def get(self, name: str) -> memoryview | None:
        """In numpy's memory, which has huge pages. Freeing a model held as `bytes` would keep the GIL for 30 ms."""
        with self._failures():
            try:
                return np.fromfile(self._blobs / name, np.uint8).data.toreadonly()
            except FileNotFoundError:
                return None

    def delete(self, name: str) -> None:
        with self._failures():
            (self._blobs / name).unlink(missing_ok=True)

    def names(self) -> list[str]:
        with self._failures():
            return sorted(path.name for path in self._blobs.glob("[!.]*"))

    @contextmanager
    def lease(self, name: str, seconds: float = 0) -> Iterator[None]:
        try:
            held = FileLock(self._root / f"{name}.lock", thread_local=False).acquire(seconds)
        except Timeout:
            raise ConflictError(f"another process holds the {name} lease of {self._root}") from None
        with held:
            yield

    def close(self) -> None:
        with self._read_lock, self._writing():
            self._reader.close()
            with suppress(sqlite3.Error):
                self._checkpoint(1)
            self._writer.close()
        self._turn.close()


def _last(connection: sqlite3.Connection) -> Position:
    rows = connection.execute("SELECT position, stamp FROM log ORDER BY position DESC LIMIT 1").fetchall()
    return Position(*rows[0]) if rows else Position()
