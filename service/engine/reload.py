"""How a command that has changed a folder waits for the server on that folder to show the change."""

import time
from contextlib import suppress

from ...storage.errors import ConflictError
from ...storage.log.store import Store

_NOTE = "served"


def announce(store: Store, offset: int) -> None:
    if store.folder:
        with suppress(OSError):
            (store.folder / _NOTE).write_text(f"{offset}\n")


def wait_until_served(store: Store, offset: int, seconds: float = 600) -> None:
    """Returns once the record at `offset` is in effect, and at once if no server has the folder."""
    deadline = time.monotonic() + seconds
    while store.folder and time.monotonic() < deadline:
        with suppress(ConflictError), store.lease("serve"):
            return
        with suppress(OSError, ValueError):
            if int((store.folder / _NOTE).read_text()) >= offset:
                return
        time.sleep(0.02)
