"""Reading requests' bodies, within limits on each and on all of them together."""

import asyncio
import zlib
from collections.abc import Callable

from starlette.types import Receive

from ....storage import limits
from ....storage.errors import BusyError, InputError
from ...engine.pacing import paced
from ..access import Headers
from ..replies import RefusalError

BYTES_IN_FLIGHT = 16 * limits.BODY_BYTES
UNCHECKED_BYTES = 2**20  # of a body that is read to find its key: twice the largest batch of Segment's libraries
UNCHECKED_IN_FLIGHT = 32 * UNCHECKED_BYTES
_SECONDS = 60
_PACKED_STEP = 2**11  # bytes, which unpack to at most 2 MiB


class Bodies:
    """Reads the bodies of callers who have shown a key, or need none. Past `BYTES_IN_FLIGHT`, more are refused."""

    def __init__(self) -> None:
        self._in_flight = 0

    async def read(self, headers: Headers, receive: Receive) -> bytes:
        held = 0

        def resize(size: int) -> None:
            nonlocal held
            if size > limits.BODY_BYTES:
                raise RefusalError(413, "too_large", f"body: the limit is {limits.BODY_BYTES:,} bytes")
            self.hold(size - held)
            held = size

        try:
            return await _read(headers, receive, asyncio.timeout(_SECONDS), limits.BODY_BYTES, resize)
        finally:
            self.release(held)

    def hold(self, size: int) -> None:
        if self._in_flight + size > BYTES_IN_FLIGHT:
            raise BusyError("too many large requests are in progress; nothing was stored")
        self._in_flight += size

    def release(self, size: int) -> None:
        self._in_flight -= size


class UncheckedBodies:
    """Reads the bodies that hold their own key, and so come before it is checked.

    Anybody can send these and leave them unfinished. So they have their own budget, and the oldest are dropped.
    """

    def __init__(self) -> None:
        self._sizes: dict[asyncio.Timeout, int] = {}  # oldest first
        self._in_flight = 0

    async def read(self, headers: Headers, receive: Receive) -> bytes:
        deadline = asyncio.timeout(_SECONDS)

        def resize(size: int) -> None:
            if size > UNCHECKED_BYTES:
                message = f"with a body of over {UNCHECKED_BYTES:,} bytes, send the key as Authorization: Bearer KEY"
                raise RefusalError(401, "unauthorized", message)
            self._in_flight += size - self._sizes.get(deadline, 0)
            self._sizes[deadline] = size
            while self._in_flight > UNCHECKED_IN_FLIGHT:
                self._release(oldest := next(iter(self._sizes)))
                if not oldest.expired():
                    oldest.reschedule(0)

        try:
            return await _read(headers, receive, deadline, UNCHECKED_BYTES, resize)
        finally:
            self._release(deadline)

    def _release(self, deadline: asyncio.Timeout) -> None:
        self._in_flight -= self._sizes.pop(deadline, 0)


async def _read(
    headers: Headers, receive: Receive, deadline: asyncio.Timeout, largest: int, resize: Callable[[int], None]
) -> bytes:
    """The content, unpacked. `resize` is told its size as it grows, and refuses any over `largest`."""
    if (declared := int(headers.get(b"content-length", 0))) > largest:
        resize(declared)
    body = bytearray()
    try:
        async with deadline:
            while (message := await receive())["type"] == "http.request":
                resize(len(body) + len(message["body"]))
                body += message["body"]
                if not message.get("more_body"):
                    if headers.get(b"content-encoding") == b"gzip":
                        body = await _unpack(body, largest, resize)
                    return bytes(body)
    except TimeoutError:
        pass
    raise RefusalError(408, "incomplete_body", "body: it did not arrive whole")


async def _unpack(packed: bytearray, largest: int, resize: Callable[[int], None]) -> bytearray:
    unpacker, content = zlib.decompressobj(wbits=31), bytearray()
    async for start in paced(range(0, len(packed), _PACKED_STEP)):
        try:
            content += unpacker.decompress(packed[start : start + _PACKED_STEP], largest + 1 - len(content))
        except zlib.error:
            raise InputError("body: it is not valid gzip") from None
        resize(max(len(content), len(packed)))
        if unpacker.eof:
            break
    return content
