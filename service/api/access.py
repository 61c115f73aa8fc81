"""The rights that routes need, and the keys that grant them."""

import base64
import binascii
import hashlib
import hmac
from contextlib import suppress
from ipaddress import ip_address
from typing import Literal

from ...storage.errors import InputError
from ..settings import Settings
from .bodies.parsing import find_field, parse_json
from .replies import RefusalError

Right = Literal["public", "ingest", "read", "admin"]
Headers = dict[bytes, bytes]


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def presented_key(headers: Headers) -> bytes:
    """From `Authorization: Bearer`, `X-API-Key`, or the user name of basic authentication, as Segment sends it."""
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(binascii.Error):
            return base64.b64decode(credentials).removesuffix(b":")
    return credentials.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")


async def key_in_body(body: bytes) -> bytes:
    """Segment's `writeKey`. The rest of the body is not parsed."""
    with suppress(InputError):
        if (span := await find_field(body, "writeKey")) and body.startswith(b'"', span[0]):
            key: str = parse_json(body[slice(*span)])
            return key.encode(errors="replace")
    return b""


class Access:
    def __init__(self, settings: Settings) -> None:
        given = {"admin": settings.api_key, "ingest": settings.ingest_key, "read": settings.read_key}
        # Digests have one length, so that comparing them says nothing about a key's.
        self._keys = {right: _digest(key.get_secret_value().encode()) for right, key in given.items() if key}
        self._origins = {origin.encode() for origin in settings.cors_origins}
        self._local_host = b"localhost"

    @property
    def keyless(self) -> bool:
        return not self._keys

    def check_key(self, right: Right, key: bytes) -> None:
        if right == "public" or self.keyless:
            return
        digest = _digest(key)
        held = [name for name, known in self._keys.items() if hmac.compare_digest(digest, known)]
        if not held:
            raise RefusalError(401, "unauthorized", "send a valid API key, as Authorization: Bearer KEY")
        if right not in held and "admin" not in held:
            raise RefusalError(403, "forbidden", f"this route needs the {right} key")

    def check_local(self, method: str, headers: Headers) -> None:
        """Without a key, any page open in a browser on this machine could reach the server. Keep them out."""
        host = headers.get(b"host", b"")
        if host != self._local_host:
            name = host.decode("latin-1")
            if not is_loopback(name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]):
                raise RefusalError(403, "forbidden_host", "Host: with no API key set, only localhost is served")
            self._local_host = host
        if method not in ("GET", "HEAD"):
            origin = headers.get(b"origin")
            if origin in self._origins or b"*" in self._origins:
                return
            foreign = origin is not None and origin.partition(b"://")[2] != host
            if foreign or headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site"):
                raise RefusalError(
                    403, "forbidden_origin", "Origin: other sites may not write; see NEXTEDGE_CORS_ORIGINS"
                )


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
