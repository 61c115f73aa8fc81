"""A store's URL: `redis[s]://[[user]:password@]host[:port][,host…][/db][?option=value&…]`.

No message here quotes the URL, since a mistyped one may have its password anywhere.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from msgspec import Meta
from redis.backoff import NoBackoff
from redis.retry import Retry

from ...errors import InputError

_PORT, _SENTINEL_PORT = 6379, 26379
_CONNECT_SECONDS = 2.0


class Host(NamedTuple):
    name: str
    port: int

    def __str__(self) -> str:
        return f"{self.name}:{self.port}"


class UrlOptions(msgspec.Struct, frozen=True):
    prefix: Annotated[str, Meta(pattern=r"^[\w.:-]{1,64}$")] = "nextedge"
    sentinel: str | None = None  # the name by which the hosts, which are then Sentinels, know the primary
    sentinel_password: str | None = None
    replicas: Annotated[int, Meta(ge=0, le=100)] | None = None  # that must acknowledge; by default all that are online
    durability: Literal["checked", "unchecked"] = "checked"
    timeout: Annotated[float, Meta(ge=0.1, le=600)] = 5.0  # seconds
    ssl_ca_certs: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_check_hostname: bool = True


@dataclass(frozen=True)
class Address:
    hosts: list[Host]
    tls: bool
    db: int
    username: str | None
    password: str | None = field(repr=False)
    options: UrlOptions = field(repr=False)

    def __str__(self) -> str:
        return f"Redis at {','.join(map(str, self.hosts))}"

    def transport(self) -> dict[str, Any]:
        """Arguments for a client of any node. It never retries, since a blind retry would write twice."""
        tls = {name: value for name, value in msgspec.structs.asdict(self.options).items() if name.startswith("ssl_")}
        return {
            "protocol": 2,
            "retry": Retry(NoBackoff(), 0),
            "max_connections": 2**16,
            "socket_timeout": self.options.timeout,
            "socket_connect_timeout": min(self.options.timeout, _CONNECT_SECONDS),
            **({"ssl": True, **tls} if self.tls else {}),
        }


def parse_address(url: str) -> Address:
    try:
        parts = urlsplit(url)
        if "@" in parts.path + parts.query or parts.fragment:
            raise InputError("store: percent-encode each @, /, ? and # in the URL's passwords")
        options = _options(dict(parse_qsl(parts.query, keep_blank_values=True)))
        default_port = _SENTINEL_PORT if options.sentinel else _PORT
        hosts = [_host(text, default_port) for text in parts.netloc.rpartition("@")[2].split(",")]
        username, password = (unquote(text) if text else None for text in (parts.username, parts.password))
        return Address(hosts, parts.scheme == "rediss", int(parts.path.strip("/") or 0), username, password, options)
    except ValueError:
        raise InputError("store: write the URL as redis://[[user]:password@]host[:port][/db][?option=value]") from None


def _host(text: str, default_port: int) -> Host:
    parts = urlsplit(f"//{text}")
    if not parts.hostname:
        raise ValueError
    return Host(parts.hostname, parts.port or default_port)


def _options(given: dict[str, str]) -> UrlOptions:
    if not given.keys() <= set(UrlOptions.__struct_fields__):
        raise InputError(f"store: the URL has an unknown option; it may have {', '.join(UrlOptions.__struct_fields__)}")
    try:
        return msgspec.convert(given, UrlOptions, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"store: an option of the URL is wrong: {error}") from None
