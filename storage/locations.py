"""Which back end a store's location means."""

from pathlib import Path

from .errors import InputError
from .sqlite import SqliteStore
from .store import Store


def open_store(location: str, create: bool = True) -> Store:
    if "://" in location:
        raise InputError("store: give a folder")
    folder = Path(location).expanduser()
    if not create and not (folder / "log.sqlite").exists():
        raise InputError(f"store: there is no store in {folder}")
    return SqliteStore(folder)
