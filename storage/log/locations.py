"""Which back end a store's location means."""

from pathlib import Path

from ..errors import ConflictError, FormatError, InputError
from .backup import is_half_restored
from .sqlite import SqliteStore
from .store import Store
lazy from .redis.store import RedisStore


def open_store(location: str, create: bool = True) -> Store:
    """Refuses a store that is not whole, so that nothing is served from it or written over what is left."""
    store = open_back_end(location, create)
    try:
        if is_half_restored(store):
            raise ConflictError("store: a restore into it has not finished; if it was stopped, run it again")
        if isinstance(store, SqliteStore) and (lost := store.missing()):
            raise FormatError(
                f"the log in {store.folder} ends at offset {lost[0] - 1}, but had reached {lost[-1]}. Its snapshot, "
                "if any, is kept. Restore a backup, or run `nextedge check --repair`"
            )
    except BaseException:
        store.close()
        raise
    return store


def open_back_end(location: str, create: bool = True) -> Store:
    if location.lower().startswith(("redis:", "rediss:")):
        return RedisStore(location, create)
    if "://" in location:
        raise InputError("store: give a folder, or a redis:// or rediss:// URL")
    folder = Path(location).expanduser()
    if not create and not (folder / "log.sqlite").exists():
        raise InputError(f"store: there is no store in {folder}")
    return SqliteStore(folder)
