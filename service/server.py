"""Running the API on a socket."""

import gc
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import uvicorn

from ..storage import records
from ..storage.errors import ConflictError, InputError
from ..storage.ledger import settings_of
from ..storage.locations import open_store
from ..storage.store import Store, entries
from .api.access import Access, is_loopback
from .api.app import create_app
from .logs import log, start_logging
from .settings import Settings


@contextmanager
def listening(settings: Settings) -> Iterator[socket.socket]:
    if Access(settings).keyless and not is_loopback(settings.host):
        raise InputError(f"host: set NEXTEDGE_API_KEY before serving on {settings.host}, which others can reach")
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    with socket.create_server((settings.host, settings.port), family=family, backlog=4_096) as listener:
        yield listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def serve(settings: Settings, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM, after which requests in progress are finished and a snapshot is written."""
    start_logging(settings.log_level)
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
            backlog=4_096,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=20,
        )
        sys.setswitchinterval(0.0001)  # a rebuild on another thread must not keep requests waiting for the GIL
        gc.freeze()
        gc.set_threshold(20_000)  # a batch of events is thousands of short-lived objects, none in a cycle
        log.info("listening on %s", url_of(listener))
        uvicorn.Server(config).run([listener])


def _declare(store: Store, settings: Settings) -> None:
    """Put in the log the settings that all servers must share, where they differ from what it says."""
    if not (settings.event_types or settings.features or settings.max_edges):
        return
    ledger = settings_of(entries(store))
    length = ledger.graph.feature_length
    if settings.features and length not in (0, settings.features):
        raise InputError(f"features: this store takes {length} for each event, and that cannot change")
    change = records.Schema(
        None if settings.event_types.items() <= ledger.graph.roles.items() else settings.event_types,
        settings.features if not length else None,
        settings.max_edges if settings.max_edges != ledger.max_edges else None,
    )
    if change.roles or change.features or change.max_edges:
        store.append(records.encode(change))
