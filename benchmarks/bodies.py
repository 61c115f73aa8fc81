"""What costly request bodies take from a server, and from its other callers: `python -m benchmarks.bodies [WORD]`.

Each body gets a new server. The wait is the longest that `/healthz` took meanwhile. Linux only.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from costly_bodies import BAD, FEATURES, LARGE, Costly, memory
from harness import Server


def _loop_seconds(server: Server) -> float:
    """The processor time of the thread that runs the event loop."""
    return int(Path(f"/proc/{server.process.pid}/schedstat").read_text().split()[0]) / 1e9


def _row(name: str, costly: Costly) -> str:
    body, longest = costly.make(), 0.0
    with (
        TemporaryDirectory() as folder,
        Server(folder, api_key="key", features=FEATURES, run_jobs="false") as server,
        closing(HTTPConnection("127.0.0.1", server.port)) as other,
        ThreadPoolExecutor(1) as beside,
    ):
        server.predict(user="warm-up")
        before, seconds = memory(server.process, "VmRSS"), _loop_seconds(server)
        reply = beside.submit(costly.send, server.http, body)
        while not reply.done():
            started = time.perf_counter()
            other.request("GET", "/healthz")
            other.getresponse().read()
            longest = max(longest, time.perf_counter() - started)
            time.sleep(0.005)
        seconds, grown = _loop_seconds(server) - seconds, memory(server.process) - before
    figures = f"{1e3 * longest:,.0f} | {1e3 * seconds:,.0f} | {grown / 2**20:,.0f}"
    return f"| {name} | {reply.result().status_code} | {figures} |"


if __name__ == "__main__":
    print(
        "| Body | Status | Longest wait, ms | Loop's time in all, ms | Peak memory, MiB more |\n|---|--:|--:|--:|--:|"
    )
    for name, costly in (BAD | LARGE).items():
        if all(word in name for word in sys.argv[1:]):
            print(_row(name, costly), flush=True)
