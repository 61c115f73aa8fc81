"""Real Redis servers on loopback, and a proxy that loses their replies."""

import select
import signal
import socket
import subprocess
import threading
from contextlib import suppress

import redis
from harness import eventually, free_port, program
from redis.backoff import NoBackoff
from redis.retry import Retry

DURABLE = {"appendonly": "yes", "appendfsync": "always", "save": '""', "repl_diskless_sync_delay": 0}


class RedisServer:
    """Ready when made, and durable unless told otherwise. Keywords are lines of its configuration file."""

    defaults, flags = DURABLE, ()

    def __init__(self, folder, **settings):
        self.folder, self.port, self._program = folder, free_port(), program("redis-server")
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"redis://{self.host}"
        password = settings.get("requirepass")
        self.client = redis.Redis("127.0.0.1", self.port, password=password, protocol=2, retry=Retry(NoBackoff(), 0))
        settings = {"bind": "127.0.0.1", "port": self.port, "dir": folder, **self.defaults, **settings}
        folder.mkdir(parents=True)
        lines = (f"{name.replace('_', '-')} {value}\n" for name, values in settings.items() for value in _all(values))
        (folder / "redis.conf").write_text("".join(lines))
        self.start()

    def start(self):
        command = [self._program, self.folder / "redis.conf", *self.flags]
        # Python ignores SIGXFSZ. Handing that on makes a limit on file size fail a write, as a full disk does.
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, restore_signals=False)
        eventually(self._answers)

    def _answers(self):
        assert self.process.poll() is None, "redis-server has stopped"
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def follow(self, primary):
        self.client.replicaof("127.0.0.1", primary.port)
        eventually(lambda: primary.has_replica(self))

    def has_replica(self, other):
        info = self.client.info("replication")
        replicas = [line for name, line in info.items() if name.startswith("slave") and isinstance(line, dict)]
        online = any(each["port"] == other.port and each["state"] == "online" for each in replicas)
        return online and other.client.info("replication").get("master_link_status") == "up"

    def files(self):
        """The bytes of all its files."""
        return b"".join(path.read_bytes() for path in self.folder.rglob("*") if path.is_file())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()


def _all(values):
    return values if isinstance(values, list) else [values]


class Sentinel(RedisServer):
    """Watches `primary` under the name "main", with a quorum of one."""

    defaults, flags = {}, ("--sentinel",)

    def __init__(self, folder, primary, **settings):
        rules = [f"monitor main 127.0.0.1 {primary.port} 1", "down-after-milliseconds main 1000"]
        super().__init__(folder, sentinel=[*rules, "failover-timeout main 3000"], **settings)

    def primary_port(self):
        return int(self.client.sentinel_get_master_addr_by_name("main", return_responses=True)[1])

    def can_promote(self, replica):
        known = self.client.sentinel_slaves("main")
        wanted = replica.port, "slave", "ok"
        return any((each["port"], each["flags"], each["master-link-status"]) == wanted for each in known)


class LossyProxy:
    """Passes bytes to and from a port. After `lose_reply(marker)`, a request with those bytes gets none."""

    def __init__(self, port):
        self._target, self._marker, self._meanwhile = port, None, None
        self.lost = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_reply(self, marker, meanwhile=None):
        """`meanwhile` runs once the server has replied, and before the client's connection is cut."""
        self._meanwhile, self._marker = meanwhile, marker

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as server:
            doomed = False
            for end in client, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while content := (source := select.select([client, server], [], [])[0][0]).recv(2**16):
                if source is server and doomed:
                    self.lost += 1
                    return self._meanwhile and self._meanwhile()
                if source is client and (marker := self._marker) and marker in content:
                    doomed, self._marker = True, None
                (server if source is client else client).sendall(content)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
