"""The embedded store: a folder with the log in SQLite and each blob in a file."""

import fcntl
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from .atomic import PARTIAL, replacing
from .errors import ConflictError, FormatError, UnavailableError, check_format
from .store import READ_BYTES, Appended, DivergedError, Entry, Position

FORMAT = 1
_POLL_SECONDS = 0.05
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE log (position INTEGER PRIMARY KEY AUTOINCREMENT, stamp INTEGER NOT NULL, payload BLOB NOT NULL);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""


class SqliteStore:
    """Several processes may share the folder. They take turns to write and checkpoint, through a file lock."""

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self._root, self._blobs = folder, folder / "models"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._blobs.mkdir(exist_ok=True)
        self._turn = (folder / "write.lock").open("ab")
        self._write_lock, self._read_lock = threading.Lock(), threading.Lock()
        with self._writing():
            self._writer = self._connect()
            self._writer.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = WAL")
            found = self._writer.execute("PRAGMA user_version").fetchone()[0]
            if found == 0:
                self._writer.executescript(_SCHEMA)
            else:
                check_format(folder, found, FORMAT)
            self._reader = self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._root / "log.sqlite", 30, isolation_level=None, check_same_thread=False)
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        return connection

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise UnavailableError(f"the store in {self._root} failed: {error}") from error
        except sqlite3.DatabaseError as error:
            raise FormatError(f"the log in {self._root} is damaged: {error}") from error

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
        return Appended(previous, Position(row or 0, stamp))

    def read(self, after: int, stamp: int | None = None) -> list[Entry]:
        page, size = [], 0
        with self._read_lock, self._failures():
            if after and stamp is not None:
                found = self._reader.execute("SELECT stamp FROM log WHERE position = ?", (after,)).fetchall()
                if found != [(stamp,)]:
                    raise DivergedError
            with closing(self._reader.execute("SELECT * FROM log WHERE position > ? ORDER BY 1", (after,))) as rows:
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
            time.sleep(min(seconds, _POLL_SECONDS))

    def rewrite(self, payloads: Mapping[int, bytes | None]) -> None:
        with self._writing(), self._writer:
            self._writer.execute("BEGIN")
            for offset, payload in payloads.items():
                if payload is None:
                    self._writer.execute("DELETE FROM log WHERE position = ?", (offset,))
                else:
                    self._writer.execute("UPDATE log SET payload = ? WHERE position = ?", (payload, offset))

    def load(self, log: Iterable[list[Entry]]) -> None:
        with self._writing(), self._writer:
            self._writer.execute("BEGIN")
            if self._writer.execute("SELECT * FROM sqlite_sequence").fetchall():
                raise ConflictError(f"{self._root}: the store is not empty")
            rows = ((*position, payload) for page in log for position, payload in page)
            self._writer.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)

    def scrub(self) -> None:
        with self._writing():
            busy, _, _ = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if busy:
                raise UnavailableError("a long read holds the write-ahead log, which still has the old bytes")
            for leftover in self._blobs.glob(f".*.safetensors.*{PARTIAL}"):
                leftover.unlink()

    def put(self, name: str, content: bytes) -> None:
        with self._failures(), replacing(self._blobs / name) as scratch:
            scratch.write_bytes(content)

    def get(self, name: str) -> bytes | None:
        with self._failures():
            try:
                return (self._blobs / name).read_bytes()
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
        lock = FileLock(self._root / f"{name}.lock", thread_local=False)
        try:
            lock.acquire(seconds)
        except Timeout:
            raise ConflictError(f"another process holds the {name} lease of {self._root}") from None
        try:
            yield
        finally:
            lock.release()

    def close(self) -> None:
        with self._read_lock, self._writing():
            self._reader.close()
            self._writer.close()
        self._turn.close()


def _last(connection: sqlite3.Connection) -> Position:
    rows = connection.execute("SELECT position, stamp FROM log ORDER BY position DESC LIMIT 1").fetchall()
    return Position(*rows[0]) if rows else Position()
