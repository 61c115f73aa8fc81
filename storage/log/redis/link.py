"""Talking to whichever node is the primary: each write is applied once, fenced, and acknowledged by the replicas."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import Any

from redis import Redis, RedisError
from redis.exceptions import AuthenticationError, OutOfMemoryError

from ...errors import ConflictError, InputError, NextedgeError, UnavailableError
from .address import Address
from .topology import Primary, Topology

_WRITE = files(__package__).joinpath("write.lua").read_bytes()
_KEYS = "meta", "log", "payloads", "blobs", "chunks", "leases", "staged-log", "staged-payloads"
_GROWING = {"append", "stage", "upload", "publish"}  # the others must work when memory is full, so as to free some
_IN_DOUBT = ", so the write may or may not be stored"
_SURVEY_SECONDS = 1.0
_PAUSE_SECONDS = 0.05

Argument = bytes | memoryview | str | int


class RedisLink:
    def __init__(self, address: Address) -> None:
        self.address, self.topology = address, Topology(address)
        # The braces put all keys in one slot of a Cluster, as a script needs.
        self.keys = {name: f"{{{address.options.prefix}}}:{name}" for name in _KEYS}
        self._receipt = f"{{{address.options.prefix}}}:receipt:{secrets.token_hex(8)}"
        self._lease_seconds = 2 * address.options.timeout
        self._leases: dict[str, str] = {}  # name: token
        self._writes, self._turn, self._closed = 0, threading.RLock(), threading.Event()
        self._primary: Primary | None = None
        self._insist(lambda primary: primary.client.ping())  # it may be starting along with us
        if risk := self._insist(lambda primary: primary.risk):
            self.topology.close()
            raise InputError(f"store: {address} could lose acknowledged data: {risk}; or add ?durability=unchecked")
        for seconds, chore in (_SURVEY_SECONDS, self._survey), (self._lease_seconds / 5, self._renew):
            threading.Thread(target=self._repeat, args=(seconds, chore), daemon=True).start()

    @contextmanager
    def failures(self, remark: str = "") -> Iterator[None]:
        try:
            yield
        except (RedisError, OSError) as error:
            self._primary = None
            raise UnavailableError(f"{self.address} failed{remark}: {error}") from error

    def primary(self) -> Primary:
        return self._primary or self._survey()

    def read[Result](self, look: Callable[[Redis], Result]) -> Result:
        """Tries twice, as the first try may only find out that its connection is dead."""
        with suppress(UnavailableError), self.failures():
            return look(self.primary().client)
        with self.failures():
            return look(self.primary().client)

    def write(self, operation: str, *arguments: Argument) -> list[bytes]:
        """Run an operation of write.lua, and return the words of its reply."""
        with self._turn:
            self._writes += 1
            flags = b"" if operation in _GROWING else b" flags=allow-oom"
            keys = *self.keys.values(), self._receipt
            fences = " ".join(f"{name} {token}" for name, token in self._leases.items())
            header = operation, self._writes, fences, round(1_000 * self._lease_seconds)
            script = b"#!lua%s\n%s" % (flags, _WRITE), len(keys), *keys, *header, *arguments
            outcome, *words = self._insist(lambda primary: self._send(primary, script), _IN_DOUBT).split()
        if outcome == b"lost":
            raise UnavailableError(f"the {words[0].decode()} lease was lost, to a failover or to another process")
        if outcome == b"conflict":
            raise ConflictError(f"{self.address}: {b' '.join(words).decode()}")
        return words

    def _insist[Result](self, attempt: Callable[[Primary], Result], remark: str = "") -> Result:
        """Try until it succeeds, for `timeout` seconds from the first failure."""
        deadline = None
        while True:
            try:
                with self.failures(remark):
                    return attempt(self.primary())
            except UnavailableError as error:
                deadline = deadline or time.monotonic() + self.address.options.timeout
                if time.monotonic() >= deadline or isinstance(error.__cause__, AuthenticationError | OutOfMemoryError):
                    raise
                time.sleep(_PAUSE_SECONDS)

    def _send(self, primary: Primary, script: tuple[Argument, ...]) -> bytes:
        if primary.risk:
            raise RedisError(f"it could lose acknowledged data: {primary.risk}")
        options = self.address.options
        needed = len(primary.replicas) if options.replicas is None else options.replicas
        commands: Any = primary.client.pipeline(transaction=False)  # WAIT covers only its own connection's writes
        commands.execute_command("EVAL", *script)
        if needed:
            wait = ("WAITAOF", 0) if primary.waits_for_disk else ("WAIT",)
            commands.execute_command(*wait, needed, round(500 * options.timeout))
        replies = commands.execute(raise_on_error=False)  # its own errors would quote the command
        for reply in replies:
            if isinstance(reply, RedisError):
                raise reply
        if needed and (count := replies[1][1] if primary.waits_for_disk else replies[1]) < needed:
            hint = " (one without `appendonly yes` never does)" if primary.waits_for_disk else ""
            raise RedisError(f"only {count} of {needed} replicas have acknowledged{hint}")
        return bytes(replies[0])

    @contextmanager
    def lease(self, name: str, seconds: float) -> Iterator[None]:
        token, deadline = secrets.token_hex(8), time.monotonic() + seconds
        while True:
            try:
                with self._turn:
                    self.write("acquire", name, token)
                    self._leases[name] = token
                break
            except ConflictError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_PAUSE_SECONDS)
        try:
            yield
        finally:
            with self._turn, suppress(UnavailableError):  # then it runs out by itself
                del self._leases[name]
                self.write("release", name, token)

    def _renew(self) -> None:
        if self._leases:
            self.write("touch")

    def _survey(self) -> Primary:
        """A primary that has been replaced may go on answering, and replicas and settings change."""
        self._primary = primary = self.topology.primary()
        return primary

    def _repeat(self, seconds: float, chore: Callable[[], object]) -> None:
        while not self._closed.wait(seconds):
            # A ValueError comes from a connection that `close` has shut meanwhile.
            with suppress(RedisError, OSError, NextedgeError, ValueError):
                chore()

    def close(self) -> None:
        self._closed.set()
        self.topology.close()
