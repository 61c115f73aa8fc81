"""Servers, a trainer and their store, as processes on loopback."""

import json
import subprocess
from contextlib import ExitStack, closing, suppress

import redis
from harness import NEXTEDGE, Server, environment, eventually
from redises import LossyProxy, RedisServer, Sentinel

from nextedge.storage.log.backup import Backup
from nextedge.storage.log.locations import open_store

TIMEOUT = 2  # seconds; a killed process keeps its leases for twice that


class Trainer:
    def __init__(self, store, log, **settings):
        self._environment, self._log = environment(store=store, auto_train="false", **settings), log
        self.start()

    def start(self):
        with self._log.open("a") as log:
            starts = self.log.count("is following")
            self.process = subprocess.Popen([NEXTEDGE, "trainer"], env=self._environment, stdout=log, stderr=log)
        eventually(lambda: self.process.poll() is not None or self.log.count("is following") > starts)

    @property
    def log(self):
        return self._log.read_text()

    def jobs(self, kind):
        """The process IDs of the jobs of a kind that it has started."""
        return [json.loads(line)["pid"] for line in self.log.splitlines() if f"a {kind} job has started" in line]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Deployment(ExitStack):
    """Starts as a copy of `backup`. `kind` is one of:

    embedded: one server on a folder.
    redis: two servers on one Redis, behind a proxy that can lose replies.
    sentinel: two servers on a primary, its replica and a Sentinel.
    """

    def __init__(self, kind, folder, backup):
        super().__init__()
        self.kind, self.folder, self.nodes = kind, folder, []
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as failed:
            failed.push(self)
            self.location = getattr(self, f"_start_{kind}")()
            self.store = self.enter_context(closing(open_store(self.location)))
            Backup(backup).restore(self.store)
            self.trainer = self.enter_context(Trainer(self.location, folder / "trainer.log"))
            self.servers = [
                self.enter_context(Server(self.location, run_jobs="false", snapshots=folder / f"snapshots-{number}"))
                for number in range(1 if kind == "embedded" else 2)
            ]
            failed.pop_all()

    def _start_embedded(self):
        return str(self.folder / "store")

    def _start_redis(self):
        self.nodes = [self.enter_context(RedisServer(self.folder / "redis"))]
        self.proxy = self.enter_context(LossyProxy(self.nodes[0].port))
        return f"{self.proxy.url}?timeout={TIMEOUT}"

    def _start_sentinel(self):
        self.nodes = [self.enter_context(RedisServer(self.folder / f"redis-{number}")) for number in range(2)]
        self.nodes[1].follow(self.nodes[0])
        self.sentinel = self.enter_context(Sentinel(self.folder / "sentinel", self.nodes[0]))
        return f"{self.sentinel.url}?sentinel=main&replicas=1&timeout={TIMEOUT}"

    def primary_and_replica(self):
        """Once Sentinel is ready to swap them."""

        def settled():
            primary, replica = sorted(self.nodes, key=lambda node: node.port != self.sentinel.primary_port())
            with suppress(redis.ConnectionError):
                return primary.has_replica(replica) and self.sentinel.can_promote(replica) and (primary, replica)

        return eventually(settled)
