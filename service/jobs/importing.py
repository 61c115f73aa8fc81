"""Loading a file into a store. Its parts count only once the closing record is in the log: all or nothing."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from ...models.progress import Progress
from ...storage import limits
from ...storage.catalogue.catalogue import merged_attributes
from ...storage.errors import InputError, NextedgeError, NotFoundError
from ...storage.files.events import COLUMNS, EventFile, feature_length
from ...storage.files.items import ItemFile
from ...storage.files.keys import keys_to_store
from ...storage.files.sources import FileSource, digest_of
from ...storage.graph.visitors import check_merge
from ...storage.ledger.replay import settings_of
from ...storage.log import records
from ...storage.log.records import Events, Imported, Items, Merge, Record
from ...storage.log.store import PATIENCE, Appended, Store
from .holdings import Holdings

_EVENTS, _ITEMS, _ITEM_BYTES = 16_384, 2_048, 4 * 2**20  # in a part


def history_of(store: Store | None) -> AbstractContextManager[None]:
    """Keeps compactions and other imports away, from the comparison with the store to the closing record."""
    return store.lease("history", PATIENCE) if store else nullcontext()


class EventImport:
    """What importing a file would add. The caller holds `history_of` the store from here to the end of `run`."""

    def __init__(self, store: Store | None, file: EventFile) -> None:
        self.file, self.holdings = file, Holdings(store, file)
        graph = self.holdings.graph
        if (given := file.feature_length) and (length := graph.feature_length) not in (0, given):
            raise InputError(f"features: the file has {given} for each event, and the store takes {length}")
        self._left_out = self.holdings.held(file)
        self.held, self._taken = len(self._left_out), self.holdings.taken(file)
        for start, block in file.placed_blocks() if graph.tombstones else ():
            erased = graph.predates_erasure(block["user"].to_list(), block["timestamp"].to_numpy())
            self._left_out.add(start + np.flatnonzero(erased))
        self.erased = len(self._left_out) - self.held
        self.rows = len(file) - len(self._left_out)
        self.refused_links: Counter[str] = Counter()  # by the reason
        self.links = list(self._new_links())

    def _new_links(self) -> Iterator[tuple[str, str, float]]:
        graph, links = self.holdings.graph, self.file.links
        doubtful = links["visitor"].is_duplicated() | links["visitor"].is_in(links["user"].implode())
        if doubtful.any():
            reason = "it is seen with several users, or is also a user's ID"
            self.refused_links[reason] = links["visitor"].filter(doubtful).n_unique()
        for visitor, user, at in links.filter(~doubtful).iter_rows():
            try:
                if not graph.predates_erasure([visitor, user], np.full(2, at)).any() and check_merge(
                    graph, visitor, user
                ):
                    graph.merge(visitor, user)
                    yield visitor, user, at
            except NextedgeError as error:
                self.refused_links[str(error).partition(": ")[2]] += 1

    def new_events(self) -> Iterator[pl.DataFrame]:
        for start, block in self.file.placed_blocks():
            block = block.with_columns(taken=self._taken.mask(start, len(block)))
            yield block if self.rows == len(self.file) else block.filter(~self._left_out.mask(start, len(block)))

    def older_than(self, horizon: float) -> int:
        return sum(int((block["timestamp"] < horizon).sum()) for block in self.new_events())

    def run(self, store: Store, progress: Progress) -> int:
        """Returns the offset of the closing record."""
        file, batch = self.file, secrets.token_hex(8)
        events = (part for block in self.new_events() for part in parts_of(block, batch))
        merges = (Merge(*link, batch) for link in self.links)
        below = file.ratings.negative_below or None
        closing = Imported(batch, file.digest, file.feature_length, below, file.name, self.rows, time.time())
        return _append(store, chain(events, merges), self.rows + len(self.links), closing, progress)


def parts_of(events: pl.DataFrame, batch: str | None = None) -> Iterator[Events]:
    """From a block of an `EventFile`, or the whole."""
    if "key" in events.columns:
        events = events.with_columns(key=keys_to_store(events))
    for part in events.iter_slices(max(256, _EVENTS * 8 // (8 + feature_length(events)))):
        given = {column.name: column for column in part if column.count()}
        fields: dict[str, Any] = {"keys": part["key"].to_numpy()} if "id" in given else {}
        for name, (dtype, field) in COLUMNS.items():
            if field and name in given:
                column = given[name].fill_null(records.ABSENT[field])
                fields[field] = column.to_list() if dtype == pl.String else column.to_numpy()
        if (features := given.get("features")) is not None:
            fields["features"] = features.drop_nulls().to_numpy()
            fields["featured"] = features.is_not_null().to_numpy() if features.has_nulls() else None
        yield Events(**fields, batch=batch)


class ItemImport:
    """A catalogue that fits the store. The caller holds `history_of` the store from here to the end of `run`."""

    def __init__(self, store: Store | None, file: ItemFile) -> None:
        self.file, self.holdings = file, Holdings(store)
        graph = self.holdings.graph
        for item in file if graph.catalogue.metadata and "attributes" in file.mapping else ():
            if len(merged_attributes(graph.catalogue.get(graph.items.find(item.item)), item)) > limits.ATTRIBUTES:
                raise InputError(
                    f"item {item.item!r} would have over {limits.ATTRIBUTES} attributes with those that it has: "
                    "leave columns out with --query, or remove attributes with PATCH /v1/items"
                )

    def run(self, store: Store, progress: Progress) -> int:
        """Returns the offset of the closing record."""
        file, batch, items = self.file, secrets.token_hex(8), iter(self.file)
        count = min(_ITEMS, _ITEM_BYTES * len(file) // file.encoded.size + 1)
        at = time.time() if self.holdings.graph.catalogue.metadata else 0.0  # a first catalogue is not all new
        parts = (Items(part, batch, True, at) for part in iter(lambda: list(islice(items, count)), []))
        closing = Imported(batch, file.digest, name=file.name, rows=len(file), at=time.time(), catalogue=True)
        return _append(store, parts, len(file), closing, progress)


def imports_of(store: Store, source: FileSource, catalogue: bool) -> list[Imported]:
    """Every import in force of these bytes or, if the file is gone, the last of its name. Raises if there is none.

    With `catalogue`, only those as a catalogue count. Without it, they count only if there is none as events.
    """
    imports = [each for each in settings_of(store).imports if each.catalogue or not catalogue]
    named = [each for each in imports if each.name == source.name]
    try:
        digest = digest_of(source)
    except InputError:
        found = named[-1:]
    else:
        found = [each for each in imports if each.digest == digest]
    if found:
        return [each for each in found if not each.catalogue] or found
    changed = "it has changed since it was imported; move it away to undo the last import of that name"
    absent = "the store holds no import of it" + (" as a catalogue" if catalogue else "")
    raise NotFoundError(f"nothing to undo for {source.name}: {changed if named else absent}")


def undo_imports(store: Store, imports: list[Imported]) -> int:
    """Returns the offset of the last record."""
    return max(store.append(records.encode(records.UndoImport(each.batch))).position.offset for each in imports)


def _append(
    store: Store, parts: Iterable[Events | Items | Merge], rows: int, closing: Record, progress: Progress
) -> int:
    """One part is encoded while the one before it is being synced."""
    done = 0
    with ThreadPoolExecutor(1) as writer:
        writing: Future[Appended] | None = None
        for part in parts:
            payload = records.encode(part)
            if writing:
                writing.result()
            writing = writer.submit(store.append, payload)
            done += 1 if isinstance(part, Merge) else len(part.items)
            progress("Importing", done / rows)
        if writing:
            writing.result()
    return store.append(records.encode(closing)).position.offset
