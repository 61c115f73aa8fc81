"""The store on Redis.

A stream holds the order of the log, as entries whose IDs are `offset-stamp`. The payloads are in a hash by offset,
because a stream's entries cannot be changed and keep their bytes when they are deleted.
"""

import secrets
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

from redis import ResponseError

from ...errors import FormatError, InputError, UnavailableError, check_format
from ..store import READ_BYTES, Appended, DivergedError, Entry, Position
from .address import parse_address
from .link import RedisLink
from .scrubbing import scrub_node

FORMAT = 1
CHUNK_BYTES = 2**20  # of a blob, so that none holds up other clients
_READ = files(__package__).joinpath("read.lua").read_bytes()
_LAST_STAMP = 2**64 - 1


class RedisStore:
    def __init__(self, url: str, create: bool = True) -> None:
        self.folder: Path | None = None
        self._link = RedisLink(parse_address(url))
        self._keys, self._address = self._link.keys, self._link.address
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def _ask(self, *command: object) -> Any:
        return self._link.read(lambda client: client.execute_command(*command))  # type: ignore[no-untyped-call]

    def _open(self, create: bool) -> None:
        found, offset = self._ask("HMGET", self._keys["meta"], "format", "offset")
        if found is None and not (create or offset):
            raise InputError(f"store: {self._address} has no store with the prefix {self._address.options.prefix}")
        if found is None:
            self._link.write("create", FORMAT)
        else:
            check_format(self._address, int(found), FORMAT)

    def append(self, payload: bytes) -> Appended:
        return Appended(*map(_position, self._link.write("append", secrets.randbits(63), payload)))

    def read(self, after: int, stamp: int | None = None) -> list[Entry]:
        expected = stamp if after and stamp is not None else ""
        page = self._ask("EVAL", _READ, 2, self._keys["log"], self._keys["payloads"], after, expected, READ_BYTES)
        if page is None:
            raise DivergedError
        return list(map(Entry, map(_position, page[::2]), page[1::2], strict=True))

    def last(self) -> Position:
        newest = self._ask("XREVRANGE", self._keys["log"], "+", "-", "COUNT", 1)
        return _position(newest[0][0]) if newest else Position()

    def wait(self, after: int, seconds: float) -> None:
        milliseconds = max(1, round(1_000 * min(seconds, self._address.options.timeout / 2)))
        self._ask("XREAD", "COUNT", 1, "BLOCK", milliseconds, "STREAMS", self._keys["log"], f"{after}-{_LAST_STAMP}")

    def rewrite(self, payloads: Mapping[int, bytes | None]) -> None:
        self._link.write("rewrite", *(part for offset, new in payloads.items() for part in (offset, new or b"")))

    def load(self, log: Iterable[list[Entry]]) -> None:
        self._link.write("sweep")
        try:
            for page in log:
                self._link.write("stage", *(part for at, payload in page for part in (b"%d-%d" % at, payload)))
            self._link.write("adopt")
        finally:
            with suppress(UnavailableError):
                self._link.write("sweep")

    def scrub(self) -> None:
        self._link.write("sweep")
        # A hosted Redis refuses these commands, along with the one that shows its durability.
        refusals = [ResponseError] if self._address.options.durability == "unchecked" else []
        with self._link.failures(" to write its files afresh"), suppress(*refusals):
            primary = self._link.topology.primary()
            for client in primary.client, *map(self._link.topology.client, primary.replicas):
                scrub_node(client)

    def put(self, name: str, content: bytes) -> None:
        upload, view = secrets.token_hex(8), memoryview(content)
        chunks = [view[start : start + CHUNK_BYTES] for start in range(0, len(view) or 1, CHUNK_BYTES)]
        for index, chunk in enumerate(chunks):
            self._link.write("upload" if index + 1 < len(chunks) else "publish", name, upload, index, chunk)

    def get(self, name: str) -> bytes | None:
        tried = None
        while (listing := self._ask("HGET", self._keys["blobs"], name)) is not None:
            if listing == tried:
                raise FormatError(f"{name} is damaged: {self._address} lacks a part of it")
            upload, count = listing.decode().split("/")
            chunks = [self._ask("HGET", self._keys["chunks"], f"{name}/{upload}/{n}") for n in range(int(count))]
            if None not in chunks:
                return b"".join(chunks)
            tried = listing  # it has probably been replaced meanwhile
        return None

    def delete(self, name: str) -> None:
        self._link.write("delete", name)

    def names(self) -> list[str]:
        return sorted(name.decode() for name in self._ask("HKEYS", self._keys["blobs"]))

    def lease(self, name: str, seconds: float = 0) -> AbstractContextManager[None]:
        return self._link.lease(name, seconds)

    def close(self) -> None:
        self._link.close()


def _position(stream_id: bytes) -> Position:
    offset, stamp = stream_id.split(b"-")
    return Position(int(offset), int(stamp))
