"""Which back end a store's location means."""

from pathlib import Path

from .backup import is_half_restored
from .errors import ConflictError, InputError
from .sqlite import SqliteStore
from .store import Store


def open_store(location: str, create: bool = True) -> Store:
    store = open_back_end(location, create)
    if is_half_restored(store):
        store.close()
        raise ConflictError("store: a restore into it has not finished; if it was stopped, run it again")
    return store


def open_back_end(location: str, create: bool = True) -> Store:
    if location.lower().startswith(("redis:", "rediss:")):
        from .redis.store import RedisStore

        return RedisStore(location, create)
    if "://" in location:
        raise InputError("store: give a folder, or a redis:// or rediss:// URL")
    folder = Path(location).expanduser()
    if not create and not (folder / "log.sqlite").exists():
        raise InputError(f"store: there is no store in {folder}")
    return SqliteStore(folder)
