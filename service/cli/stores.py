"""How commands open a store, and how they run a job on it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing

from ...models.progress import Progress
from ...storage.log.store import PATIENCE, Store
from ..engine.reload import wait_until_served
from .console import progress_bars
lazy from ...storage.log.locations import open_store
lazy from ..settings import Settings


def opened(settings: Settings, create: bool = False) -> AbstractContextManager[Store]:
    return closing(open_store(settings.store, create))


def run_job[Result](
    settings: Settings, job: Callable[[Store, Progress], Result], offset_of: Callable[[Result], int] | None = None
) -> Result:
    """Run `job` once no other job is running. Then wait until a server on the folder has reached `offset_of` it."""
    with opened(settings) as store, progress_bars() as progress:
        progress("Waiting for other jobs", 0.0)
        with store.lease("jobs", PATIENCE):
            progress("Reading the log", 0.0)
            result = job(store, progress)
        if offset_of:
            wait_until_served(store, offset_of(result))
    return result
