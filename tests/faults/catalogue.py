"""The faults. Each strikes while writers write, checks its own promise, and leaves every process running again."""

import os
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import httpx
import numpy as np
import psutil
from harness import NEXTEDGE, environment, eventually, run
from streams import START, write_csv

from nextedge.storage.artifacts.registry import Registry
from nextedge.storage.errors import ConflictError
from nextedge.storage.log import records
from nextedge.storage.log.store import entries

from .writers import edges_of


class Faults:
    def __init__(self, deployment, writers, random, outage_seconds):
        self._deployment, self._writers, self._random = deployment, writers, random
        self._store, self._servers, self._outage_seconds = deployment.store, deployment.servers, outage_seconds

    def kill_server(self):
        server = self._random.choice(self._servers)
        server.kill()
        server.start()

    def kill_trainer(self):
        """Either the trainer or its job, in mid-training. The run that was asked for must still happen."""
        trainer, server = self._deployment.trainer, self._servers[0]
        job = server.post("/v1/train")["job"]

        def state():
            return status["state"] if (status := server.get("/v1/train"))["job"] == job else None

        eventually(lambda: state() == "running")
        self._dawdle(1)
        if self._random.random() < 0.5:
            os.kill(trainer.jobs("train")[-1], signal.SIGKILL)
        else:
            trainer.kill()
            trainer.start()
        eventually(lambda: state() in ("succeeded", "rejected") or time.sleep(0.5), 600)

    def kill_redis(self):
        node = self._random.choice(self._deployment.nodes)
        node.kill()
        node.start()

    def drop_reply(self):
        proxy = self._deployment.proxy
        for expected in range(proxy.lost + 1, proxy.lost + 4):
            proxy.lose_reply(b"\r\nappend\r\n")
            eventually(lambda expected=expected: proxy.lost == expected)

    def redis_away(self):
        """It either hangs or is gone. Meanwhile reads are served, and writes are refused."""
        (node,), hangs = self._deployment.nodes, self._random.random() < 0.5
        node.process.send_signal(signal.SIGSTOP) if hangs else node.kill()
        back_at = time.monotonic() + self._outage_seconds
        for server in self._servers:
            assert server.predict(user="writer-0")
        assert self._servers[0].http.post("/v1/events", json={"user": "away", "item": "away"}).status_code == 503
        time.sleep(max(0.0, back_at - time.monotonic()))
        node.process.send_signal(signal.SIGCONT) if hangs else node.start()

    def fail_over(self):
        primary, replica = self._deployment.primary_and_replica()
        primary.kill()
        eventually(lambda: self._deployment.sentinel.primary_port() == replica.port)
        primary.start()
        primary.follow(replica)

    def fail_over_from_a_hang(self):
        """The old primary wakes up still thinking that it is one, and takes writes that are then thrown away."""
        primary, replica = self._deployment.primary_and_replica()
        primary.process.send_signal(signal.SIGSTOP)
        eventually(lambda: self._deployment.sentinel.primary_port() == replica.port)
        primary.process.send_signal(signal.SIGCONT)
        self._dawdle(2)
        primary.follow(replica)

    def fill_disk(self):
        """The process that writes the log can grow no file past a limit, which falls in the middle of some write."""
        holder = (self._deployment.nodes or self._servers)[0]
        growing = self._deployment.folder.glob("redis/*/*.incr.aof" if self._deployment.nodes else "store/*-wal")
        size = max(path.stat().st_size for path in growing) if self._deployment.nodes else 0
        limit, unlimited = size + self._random.randrange(2_000 if size else 100_000), resource.RLIM_INFINITY
        resource.prlimit(holder.process.pid, resource.RLIMIT_FSIZE, (limit, unlimited))
        server = self._servers[0]
        eventually(lambda: server.http.post("/v1/events", json={"user": "full", "item": "full"}).status_code == 503)
        assert server.predict(user="writer-0")
        if self._deployment.nodes:
            holder.process.wait(60)  # Redis exits rather than acknowledge what it could not sync
            holder.start()
        else:
            resource.prlimit(holder.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))

    def corrupt_snapshot(self):
        server = self._random.choice(self._servers)
        server.stop()
        for path in server.settings["snapshots"].glob("snapshot.bin"):
            path.write_bytes(self._damaged(path.read_bytes()))
        server.start()

    def corrupt_model(self):
        """A server that cannot load the live model serves without one, and it cannot be activated."""
        server = self._random.choice(self._servers)
        live = server.get("/v1/status")["model"]
        whole = bytes(self._store.get(f"{live}.safetensors"))
        self._store.put(f"{live}.safetensors", self._damaged(whole))
        server.kill()
        (server.settings["snapshots"] / "snapshot.bin").unlink(missing_ok=True)
        server.start()
        reply = server.get("/v1/predict", user="writer-0")
        assert reply["items"] and reply["model"] is None
        assert server.http.post("/v1/models/activate", json={"version": live}).status_code == 409
        self._store.put(f"{live}.safetensors", whole)
        server.post("/v1/models/activate", {"version": live})

    def kill_in_swap(self):
        server, version = self._random.choice(self._servers), self._random.choice(Registry(self._store).versions())
        before = self._store.last().offset
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self._try, self._random.choice(self._servers), "POST", "/v1/models/activate", version=version)
            self._await_record(before, lambda record: isinstance(record, records.Activate))
            self._dawdle(0.05)
            server.kill()
        server.start()
        eventually(lambda: all(each.get("/v1/status")["model"] == version for each in self._servers))

    def kill_in_compaction(self):
        """The erased user must be gone at once, and from the log after the next compaction."""
        user, server = f"erased-{self._random.getrandbits(32)}", self._random.choice(self._servers)
        with self._store.lease("jobs", 600):  # or the trainer would get there first
            for _ in range(3):
                server.post("/v1/events", [{"user": user, "item": "thing-0"}] * 3)
            offset = server.call("DELETE", "/v1/users", user=user)["offset"]
            self._deployment.trainer.kill()
        with self._command("compact") as process:
            while process.poll() is None and not self._is_held("history"):
                time.sleep(0.005)
            self._dawdle(0.15)
        assert not any(edges_of(each, user, offset) for each in self._servers)
        with self._command("compact") as process:
            assert process.wait() == 0
        assert not any(user.encode() in payload for _, payload in entries(self._store))
        self._deployment.trainer.start()

    def kill_in_import(self):
        """All of the file counts, or none of it."""
        user, rows = f"imported-{self._random.getrandbits(32)}", 17_000
        history = [{"user": user, "item": f"thing-{n % 30}", "timestamp": START - rows + n} for n in range(rows)]
        before = self._store.last().offset
        with self._command("import", write_csv(self._deployment.folder / "history.csv", history)):
            self._await_record(before, lambda record: getattr(record, "batch", None))
            self._dawdle(0.005)
        self._writers.wait_for_all()
        for server in self._servers:
            eventually(lambda server=server: not server.get("/v1/status")["rebuilding"])
            assert len(edges_of(server, user)) in (0, rows)
        self._servers[0].call("DELETE", "/v1/users", user=user)  # so that the graph stays small

    def damage_record(self):
        """A bit flips in a record of no writer's. It is named, set aside, and never served."""
        user, server = f"flipped-{self._random.getrandbits(32)}", self._random.choice(self._servers)
        with self._store.lease("jobs", 600):  # a compaction would stop at the damage
            event = records.Events([user], ["thing-0"], np.full(1, time.time()))
            offset = self._store.append(payload := records.encode(event)).position.offset
            assert all(edges_of(each, user, offset) for each in self._servers)
            at, bit = self._random.randrange(len(payload)), 1 << self._random.randrange(8)
            self._store.rewrite({offset: payload[:at] + bytes([payload[at] ^ bit]) + payload[at + 1 :]})
            settings = {"store": self._deployment.location, "snapshots": server.settings["snapshots"]}
            assert f"offset {offset} is damaged" in run("check", check=False, **settings).stdout
            run("check", "--repair", "--aside", self._deployment.folder / user, **settings)
        eventually(lambda: not any(edges_of(each, user) for each in self._servers))

    def kill_in_undo(self):
        """Events are deleted, a merge is undone or an import is. Each holds once its record is in the log."""
        name, server = f"undone-{self._random.getrandbits(32)}", self._random.choice(self._servers)
        user, history = f"owner-{name[7:]}", [{"user": name, "item": "thing-0", "timestamp": START + n} for n in (1, 2)]
        way, before = self._random.choice(["events", "merge", "import"]), self._store.last().offset
        if way == "import":
            run("import", file := write_csv(self._deployment.folder / name, history), store=self._deployment.location)
            undo = partial(run, "import", file, "--undo", store=self._deployment.location)
        else:
            server.post("/v1/events", history)
            server.post("/v1/users/merge", {"visitor": name, "user": user})
            path = f"/v1/events?user={user}" if way == "events" else f"/v1/users/merge?visitor={name}"
            undo = partial(self._try, server, "DELETE", path)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(undo)
            self._await_record(before, lambda record: isinstance(record, records.Retraction))
            self._dawdle(0.05)
            server.kill()
            server.start()
        self._writers.wait_for_all()

        def undone(each):
            return (len(edges_of(each, name)), edges_of(each, user)) == (2 if way == "merge" else 0, [])

        eventually(lambda: all(map(undone, self._servers)))

    def cap_memory(self):
        """A flood of new items meets a cap. What is refused is not stored, and reads go on."""
        user, server = f"flood-{self._random.getrandbits(32)}", self._random.choice(self._servers)
        pid, unlimited, stored = server.process.pid, resource.RLIM_INFINITY, 0
        cap = psutil.Process(pid).memory_info().data + self._random.randrange(130, 220) * 2**20
        resource.prlimit(pid, resource.RLIMIT_DATA, (cap, unlimited))
        while True:
            flood = [{"user": user, "item": f"{user}-{stored + n}"} for n in range(2_000)]
            if not (reply := server.http.post("/v1/events", json=flood)).is_success:
                break
            stored += len(flood)
        assert reply.json()["code"] == "out_of_memory" and server.predict(user="writer-0")
        assert server.call("DELETE", "/v1/events", user=user)["deleted"] == stored
        resource.prlimit(pid, resource.RLIMIT_DATA, (unlimited, unlimited))

    def _dawdle(self, most):
        time.sleep(self._random.uniform(0, most))

    def _damaged(self, content):
        at = self._random.randrange(len(content) // 2, len(content))
        return content[:at] + self._random.choice([b"", bytes([content[at] ^ 1]) + content[at + 1 :]])

    @contextmanager
    def _command(self, *arguments):
        """It is killed at the end of the block."""
        settings, quiet = environment(store=self._deployment.location), subprocess.DEVNULL
        with subprocess.Popen([NEXTEDGE, *arguments], env=settings, stdout=quiet, stderr=quiet) as process:
            try:
                yield process
            finally:
                process.kill()

    def _is_held(self, lease):
        with suppress(ConflictError), self._store.lease(lease):
            return False
        return True

    def _await_record(self, after, wanted):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            for (after, _), payload in self._store.read(after):  # noqa: B007, B020
                if wanted(records.decode(payload)):
                    return
            time.sleep(0.002)
        raise AssertionError("the record never came")

    @staticmethod
    def _try(server, method, path, **body):
        with suppress(httpx.TransportError):
            server.http.request(method, path, json=body or None)
