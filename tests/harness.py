"""Real `nextedge` processes on loopback, for tests."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import pytest

NEXTEDGE = str(Path(sys.executable).with_name("nextedge"))


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NEXTEDGE_")}
    return inherited | {f"NEXTEDGE_{name.upper()}": str(value) for name, value in settings.items()}


def run(*arguments, check=True, **settings):
    """Run a command to its end. Keywords are NEXTEDGE_* settings."""
    command = [NEXTEDGE, *map(str, arguments)]
    done = subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=400)
    assert not check or done.returncode == 0, done.stderr
    return done


def program(name):
    """The path of a program that the test cannot do without."""
    if path := shutil.which(name):
        return path
    stop = pytest.fail if os.environ.get("NEXTEDGE_TESTS_REQUIRE_PROGRAMS") else pytest.skip
    return stop(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(look, seconds=240):
    """The first true result of `look()`."""
    deadline = time.monotonic() + seconds
    while not (result := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


class Server:
    """`nextedge serve` on a store, ready when made. Keywords are NEXTEDGE_* settings; auto-training is off."""

    def __init__(self, store, **settings):
        self.store, self.port = store, settings.pop("port", None) or free_port()
        self.settings = {"auto_train": "false", "store": store, "port": self.port, **settings}
        self.url = f"http://127.0.0.1:{self.port}"
        key = settings.get("api_key")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.start()

    def start(self, until=lambda reply: reply.status_code == 200):
        """Returns when the reply of /readyz meets `until`."""
        env = environment(**self.settings)
        self.process = subprocess.Popen([NEXTEDGE, "serve"], env=env, stdout=self._log, stderr=self._log)
        try:
            eventually(lambda: self._is_ready(until))
        except BaseException:
            self.kill()
            raise

    def _is_ready(self, until):
        assert self.process.poll() is None, self.log
        try:
            return until(self.http.get("/readyz"))
        except httpx.TransportError:
            return False

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()
        self._log.close()

    def call(self, method, path, body=None, **query):
        """The JSON of a reply that must be a success."""
        reply = self.http.request(method, path, json=body, params=query)
        assert reply.is_success, reply.text
        return reply.json()

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def post(self, path, body=None, **query):
        return self.call("POST", path, body, **query)

    def predict(self, **body):
        return [entry["item"] for entry in self.post("/v1/predict", body)["items"]]

    def train(self):
        """Ask for a training run, and return its status once it has ended."""
        job = self.post("/v1/train")["job"]

        def ended():
            status = self.get("/v1/train")
            return status if status["job"] == job and status["state"] not in ("queued", "running") else None

        return eventually(ended)
