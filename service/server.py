"""Running the API on a socket."""

import asyncio
import gc
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

import uvicorn

from ..storage.errors import ConflictError, InputError
from ..storage.ledger.replay import settings_of
from ..storage.log import records
from ..storage.log.locations import open_store
from ..storage.log.store import Store
from .api.access import Access, is_loopback
from .api.app import create_app
from .logs import log, start_logging
from .settings import Settings

_BACKLOG = 4_096  # connections


class _Server(uvicorn.Server):
    """uvloop accepts one connection in each turn, and under load turns are long.

    New callers would wait unseen in the kernel, and be reset once it is full, where they should get an answer or a 503.
    """

    def __init__(self, config: uvicorn.Config, listener: socket.socket) -> None:
        super().__init__(config)
        self._listener = listener

    async def on_tick(self, counter: int) -> bool:
        waiting: list[socket.socket] = []
        with suppress(OSError):  # there are no more, or no file descriptors for them
            while len(waiting) < _BACKLOG:
                waiting.append(self._listener.accept()[0])
        http: Any = self.config.http_protocol_class
        protocol = partial(http, self.config, self.server_state, self.lifespan.state)
        connect = asyncio.get_running_loop().connect_accepted_socket
        await asyncio.gather(*(connect(protocol, each) for each in waiting), return_exceptions=True)
        return await super().on_tick(counter)


@contextmanager
def listening(settings: Settings) -> Iterator[socket.socket]:
    if Access(settings).keyless and not is_loopback(settings.host):
        raise InputError(f"host: set NEXTEDGE_API_KEY before serving on {settings.host}, which others can reach")
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    with socket.create_server((settings.host, settings.port), family=family, backlog=_BACKLOG) as listener:
        yield listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(settings: Settings, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM, after which requests in progress are finished and a snapshot is written."""
    start_logging(settings.log_level)
    # uvicorn raises the signal again once it has stopped, which by default would end the process with the store open.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with closing(open_store(settings.store)) as store, ExitStack() as stack:
        if store.folder:
            try:
                stack.enter_context(store.lease("serve", 1))
            except ConflictError:
                raise ConflictError(f"another server is running on {store.folder}; use Redis for several") from None
        _declare(store, settings)
        config = uvicorn.Config(
            create_app(store, settings),
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            backlog=_BACKLOG,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=20,
        )
        sys.setswitchinterval(0.0001)  # a rebuild on another thread must not keep requests waiting for the GIL
        gc.freeze()
        log.info("listening on %s", url_of(listener))
        _Server(config, listener).run([listener])


def _declare(store: Store, settings: Settings) -> None:
    """Put in the log the settings that all servers must share, where they differ from what it says."""
    if not (settings.event_types or settings.features or settings.max_edges):
        return
    ledger = settings_of(store)
    length = ledger.graph.feature_length
    if settings.features and length not in (0, settings.features):
        raise InputError(f"features: this store takes {length} for each event, and that cannot change")
    change = records.Schema(
        None if settings.event_types.items() <= ledger.graph.meanings.roles.items() else settings.event_types,
        settings.features if not length else None,
        settings.max_edges if settings.max_edges != ledger.max_edges else None,
    )
    if change.roles or change.features or change.max_edges:
        store.append(records.encode(change))
