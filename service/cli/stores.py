"""How commands get at a store."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from ...models.progress import Progress
from ...storage.log.store import PATIENCE, Store


def opened(location: str | None, create: bool = False) -> AbstractContextManager[Store]:
    """With no location, the store that the settings name."""
    from ...storage.log.locations import open_store
    from ..settings import load_settings

    return closing(open_store(load_settings(store=location).store, create))


@contextmanager
def as_the_only_job(store: Store, progress: Progress) -> Iterator[None]:
    """Waits for any job that a server or a trainer has started."""
    progress("Waiting for other jobs", 0.0)
    with store.lease("jobs", PATIENCE):
        progress("Reading the log", 0.0)
        yield
