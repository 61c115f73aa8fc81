"""Reading requests' bodies, within limits on each and on all of them together."""

import asyncio
import zlib
from contextlib import suppress

from starlette.types import Receive

from ...storage import limits
from ...storage.errors import BusyError, InputError
from .access import Headers
from .replies import RefusalError

BYTES_IN_FLIGHT = 16 * limits.BODY_BYTES
_SECONDS = 60


class Bodies:
    def __init__(self) -> None:
        self._in_flight = 0

    async def read(self, headers: Headers, body: bytearray, receive: Receive) -> bytes:
        """The content, decompressed. What it puts in `body` counts as in flight until that is released."""
        _check_size(int(headers.get(b"content-length", 0)))
        more = True
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS):
                while more and (message := await receive())["type"] == "http.request":
                    self._hold(len(message["body"]))
                    body += message["body"]
                    more = message.get("more_body", False)
                    _check_size(len(body))
        if more:
            raise RefusalError(408, "incomplete_body", "body: it did not arrive whole")
        if headers.get(b"content-encoding") != b"gzip":
            return bytes(body)
        try:
            content = zlib.decompressobj(wbits=31).decompress(body, limits.BODY_BYTES + 1)
        except zlib.error:
            raise InputError("body: it is not valid gzip") from None
        _check_size(len(content))
        self._hold(len(content) - len(body))
        body[:] = content
        return content

    def release(self, body: bytearray) -> None:
        self._in_flight -= len(body)

    def _hold(self, size: int) -> None:
        if self._in_flight + size > BYTES_IN_FLIGHT:
            raise BusyError("too many large requests are in progress; nothing was stored")
        self._in_flight += size


def _check_size(size: int) -> None:
    if size > limits.BODY_BYTES:
        raise RefusalError(413, "too_large", f"body: the limit is {limits.BODY_BYTES:,} bytes")
