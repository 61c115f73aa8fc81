"""A note in the store of how long the process that runs its jobs keeps events, so that an import can say so."""

import msgspec

from ..log.store import Store

_NAME = "retention.json"


class _Note(msgspec.Struct):
    days: float
    format: int = 1


def announce_retention(store: Store, days: float | None) -> None:
    if days != announced_retention(store):
        store.put(_NAME, msgspec.json.encode(_Note(days))) if days else store.delete(_NAME)


def announced_retention(store: Store) -> float | None:
    """In days. None if events are kept for ever."""
    try:
        return msgspec.json.decode(store.get(_NAME) or b"", type=_Note).days
    except msgspec.DecodeError:
        return None
