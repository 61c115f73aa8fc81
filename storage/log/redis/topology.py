"""Finding the one Redis node that holds a store's keys, and whether it can be trusted with them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from redis import Redis, RedisError, ResponseError, Sentinel
from redis.crc import key_slot

from ...errors import InputError
from .address import Address, Host

_OLDEST = (7, 0)
_WAITAOF_SINCE = (7, 2)
_DURABLE = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}


class Primary(NamedTuple):
    client: Redis
    replicas: list[Host]  # those that are online
    waits_for_disk: bool  # whether a replica acknowledges a write once it is on its disk, or already in its memory
    risk: str | None  # how it could lose acknowledged data


class Topology:
    """A standalone server, a primary that Sentinels name, or the owner of the store's slot in a Cluster."""

    def __init__(self, address: Address) -> None:
        self._address, self._transport = address, address.transport()
        self._clients: dict[Host, Redis] = {}
        self._cluster_nodes: list[Host] = []
        self._sentinels: Any = None
        if address.options.sentinel:
            arguments = {**self._transport, "password": address.options.sentinel_password}
            self._sentinels = Sentinel(address.hosts, sentinel_kwargs=arguments)

    def client(self, host: Host) -> Redis:
        if host not in self._clients:
            address = self._address
            client = Redis(*host, address.db, address.password, username=address.username, **self._transport)
            self._clients.setdefault(host, client)
        return self._clients[host]

    def primary(self) -> Primary:
        client = self.client(self._locate())
        info = client.info("server", "replication")
        version = tuple(int(part) for part in str(info["redis_version"]).split(".")[:2])
        if version < _OLDEST:
            raise InputError(f"store: {self._address} is version {info['redis_version']}; 7.0 or later is needed")
        if info["role"] != "master":
            raise RedisError("it is a replica, not the primary")
        # `connected_slaves` also counts those that are connecting or leaving, which have no line.
        replicas = [line for name, line in info.items() if re.fullmatch(r"slave\d+", name)]
        online = [Host(replica["ip"], replica["port"]) for replica in replicas if replica["state"] == "online"]
        checked = self._address.options.durability == "checked"
        # WAITAOF never counts a replica that has no append-only file, which is usual on hosted services.
        return Primary(client, online, checked and version >= _WAITAOF_SINCE, _risk(client) if checked else None)

    def _locate(self) -> Host:
        if self._sentinels:
            return Host(*self._sentinels.discover_master(self._address.options.sentinel))
        *others, last = dict.fromkeys(self._cluster_nodes + self._address.hosts)
        for host in others:
            with suppress(RedisError):
                return self._ask(host)
        return self._ask(last)

    def _ask(self, host: Host) -> Host:
        """Which node has the store, as far as `host` knows."""
        info = self.client(host).info("server")
        mode = info.get("redis_mode") or info.get("server_mode")
        if mode == "cluster":
            self._cluster_nodes = list(self._slot_holders(host))
            if not self._cluster_nodes:
                raise RedisError("no node of the cluster serves the store's slot")
            return self._cluster_nodes[0]
        if mode == "sentinel" or len(self._address.hosts) > 1:
            raise InputError("store: give one server, nodes of a Cluster, or Sentinels with ?sentinel=NAME")
        return host

    def _slot_holders(self, host: Host) -> Iterator[Host]:
        """The primary first, then its replicas."""
        slot = key_slot(self._address.options.prefix.encode())
        for first, last, *nodes in self.client(host).execute_command("CLUSTER", "SLOTS"):  # type: ignore[no-untyped-call]
            if first <= slot <= last:
                yield from (Host(name.decode() if name else host.name, port) for name, port, *_ in nodes)

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()
        if self._sentinels:
            self._sentinels.close()


def _risk(client: Redis) -> str | None:
    try:
        found = client.config_get(*_DURABLE)
    except ResponseError:
        needed = ", ".join(f"{name} {value}" for name, value in _DURABLE.items())
        return f"it refuses CONFIG GET, so nothing shows that it has {needed}"
    wrong = [
        f"{name} {value} (it is {found.get(name)})" for name, value in _DURABLE.items() if found.get(name) != value
    ]
    return f"set {', '.join(wrong)}" if wrong else None
