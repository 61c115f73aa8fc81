"""Loading a file into a store. Its parts count only once the closing record is in the log: all or nothing."""

import secrets
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from ...models.progress import Progress
from ...storage import records
from ...storage.errors import ConflictError, InputError
from ...storage.files.events import EventFile
from ...storage.files.items import ItemFile
from ...storage.ids import digests
from ...storage.records import Events, Imported, Item, Items, Record
from ...storage.replay import settings_of
from ...storage.store import PATIENCE, Appended, Store

_ROWS = 16_384  # in a part


class AlreadyImportedError(ConflictError):
    pass


def parts_of(file: EventFile, batch: str | None = None) -> Iterator[Events]:
    rows = max(256, _ROWS * 8 // (8 + file.features.shape[1]))
    for start in range(0, len(file.frame), rows):
        frame = file.frame.slice(start, rows)
        given = {name for name in frame.columns if frame[name].null_count() < len(frame)}
        yield Events(
            frame["user"].to_list(),
            frame["item"].to_list(),
            frame["timestamp"].to_numpy(),
            digests(frame["id"].fill_null("").to_list()) * frame["id"].is_not_null().to_numpy()
            if "id" in given
            else None,
            frame["type"].fill_null("").to_list() if "type" in given else None,
            frame["value"].fill_null(np.nan).to_numpy() if "value" in given else None,
            frame["label"].fill_null(-1).to_numpy() if "label" in given else None,
            file.features[start : start + rows] if file.features.shape[1] else None,
            batch,
        )


def import_events(store: Store, file: EventFile, progress: Progress) -> int:
    """Returns the offset of the closing record."""
    batch, features = secrets.token_hex(8), file.features.shape[1]
    with store.lease("history", PATIENCE):
        past = settings_of(store)
        if any(each.digest == file.digest for each in past.imports):
            raise AlreadyImportedError("this file has been imported before, so nothing was added")
        if features and (length := past.graph.feature_length) not in (0, features):
            raise InputError(f"features: the file has {features} for each event, and the store takes {length}")
        return _append(store, parts_of(file, batch), len(file.frame), Imported(batch, file.digest, features), progress)


def import_items(store: Store, file: ItemFile, progress: Progress) -> int:
    batch, rows = secrets.token_hex(8), file.items
    parts = (Items([Item(**row) for row in rows[start : start + 2_048]], batch) for start in range(0, len(rows), 2_048))
    with store.lease("history", PATIENCE):
        return _append(store, parts, len(rows), Imported(batch), progress)


def _append(store: Store, parts: Iterator[Events | Items], rows: int, closing: Record, progress: Progress) -> int:
    """One part is encoded while the one before it is being synced."""
    done = 0
    with ThreadPoolExecutor(1) as writer:
        writing: Future[Appended] | None = None
        for part in parts:
            payload = records.encode(part)
            if writing:
                writing.result()
            writing, done = writer.submit(store.append, payload), done + len(part.items)
            progress("Importing", done / rows)
        if writing:
            writing.result()
    return store.append(records.encode(closing)).position.offset
