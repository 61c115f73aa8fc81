"""What a store already holds of a file that is to be imported."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ...storage.compute.arrays import Longs, Rows, grown
from ...storage.files.cells import FLOAT_ID
from ...storage.files.events import EventFile, tidy_types, with_all_columns
from ...storage.files.keys import possible_keys
from ...storage.files.overlap import RowSet, mark_held
from ...storage.files.ratings import RATING
from ...storage.files.spool import Spool
from ...storage.graph.graph import Graph
from ...storage.ids import digests
from ...storage.ledger.ledger import Admitted, Ledger
from ...storage.ledger.replay import Replay
from ...storage.log import records
from ...storage.log.store import Store

_KEY = pl.col("key").reinterpret(signed=False)
_KEY_AND_ITEM = pl.struct("key", "item").hash()


class Holdings:
    """One reading of a store, or of none. The ledger has IDs, the catalogue and settings, but no edges."""

    def __init__(self, store: Store | None, file: EventFile | None = None) -> None:
        self.ledger, self._events, self._typed = Ledger(), Spool(), True
        self.used = np.zeros(0, np.bool_)  # which of the graph's items have events
        if store is None:
            return
        replay, graph = Replay(store), self.ledger.graph
        # An import that has no name gave its rows other types than they get now, such as none to a return.
        imports = replay.settings().imports
        self._typed = not (file and any(each.digest == file.digest and not each.name for each in imports))
        for _, record, change in replay.into(self.ledger, redated=False):
            if isinstance(record, records.Events) and isinstance(change, Admitted) and graph.size:
                self.used = grown(self.used, len(graph.items))
                self.used[graph.edges.item[: graph.size]] = True
                if file:
                    self._keep(file, None if record.keys is None else record.keys[change.rows])
                graph.drop_edges()

    @property
    def graph(self) -> Graph:
        return self.ledger.graph

    def float_ids(self, field: str) -> pl.Series:
        names = pl.Series((self.graph.items if field == "item" else self.graph.users).names, dtype=pl.String)
        return names.filter(names.str.contains(FLOAT_ID))

    def listed_items(self) -> pl.Series:
        return pl.Series([self.graph.items.names[row] for row in self.graph.catalogue.metadata], dtype=pl.String)

    def used_items(self) -> pl.Series:
        return pl.Series(self.graph.items.names, dtype=pl.String).gather(np.flatnonzero(self.used))

    def _keep(self, file: EventFile, keys: Longs | None) -> None:
        """Set aside the edges now in the graph that could be rows of the file."""
        edges, size = self.graph.edges, self.graph.size
        columns: dict[str, Rows] = {"user": edges.user, "item": edges.item, "timestamp": edges.time, "type": edges.type}
        frame = pl.DataFrame({name: column[:size].copy() for name, column in columns.items()}).with_columns(
            value=pl.Series(edges.value[:size].copy(), nan_to_null=True),
            key=pl.lit(0, pl.Int64) if keys is None else pl.Series(keys),
        )
        within = pl.col("timestamp").is_between(file.summary.since - 1, file.summary.until + 1)
        if len(frame := frame.filter(within | ((pl.col("key") != 0) & ("id" in file.mapping)))):
            self._events.add(frame)

    def held(self, file: EventFile) -> RowSet:
        """The rows that are stored, one for one. Two events that both have an id are matched by it and their item."""
        held, has_ids = RowSet(len(file)), "id" in file.mapping
        if has_ids:
            self._mark_by_id(file, held)
        if self._events.rows or file.exports > 1:
            mark_held(held, self._by_content(file, held), len(file), self._stored(has_ids), once=False)
        return held

    def taken(self, file: EventFile) -> RowSet:
        """The rows whose key a stored event or an earlier row has."""
        taken = RowSet(len(file))
        rows = (block.select("row", "export", hash=_KEY) for block in _with_ids(file))
        mark_held(taken, rows, len(file), self._stored_keys(), once=True)
        return taken

    def _mark_by_id(self, file: EventFile, held: RowSet) -> None:
        rows = (block.select("row", "export", hash=_KEY_AND_ITEM) for block in _with_ids(file))
        mark_held(held, rows, len(file), (), once=True)
        if not self._events.rows:
            return
        items = pl.Series(self.graph.items.names, dtype=pl.String)
        stored = (frame.with_columns(item=items[frame["item"]]).select(_KEY_AND_ITEM) for frame in self._events)
        possible = possible_keys(file.mapping["id"], _with_ids(file), len(file))
        rows = (frame.select("row", "export", hash=_KEY_AND_ITEM, distinct=True) for frame in possible)
        mark_held(held, rows, 4 * len(file), map(pl.DataFrame.to_series, stored), once=False)
        if not self._typed:  # that import took all rows with one id for one event
            keyed = (block.with_columns(key=digests(block["id"].to_list())) for block in _with_ids(file))
            rows = (block.select("row", "export", hash=_KEY) for block in keyed)
            mark_held(held, rows, len(file), self._stored_keys(), once=True)

    def _stored_keys(self) -> Iterator[pl.Series]:
        return (frame.select(_KEY).to_series() for frame in self._events)

    def _stored(self, without_ids: bool) -> Iterator[pl.Series]:
        graph, owners = self.graph, self.graph.owners()
        users, items, types = (pl.Series(ids.names, dtype=pl.String) for ids in (graph.users, graph.items, graph.types))
        for frame in self._events:
            frame = frame.with_columns(user=owners[frame["user"].to_numpy()])
            frame = frame.filter(pl.col("user") >= 0, pl.col("key") == 0 if without_ids else True)
            named = {
                "user": users[frame["user"]],
                "item": items[frame["item"]],
                "type": tidy_types(types)[frame["type"]],
            }
            yield self._hashes(frame.with_columns(**named))

    def _by_content(self, file: EventFile, held: RowSet) -> Iterator[pl.DataFrame]:
        names, merged = self.graph.users.names, self.graph.merged_into
        visitors, users = (
            pl.Series([names[row] for row in rows], dtype=pl.String) for rows in (merged, merged.values())
        )
        for start, block in file.placed_blocks():
            block = with_all_columns(block).with_columns(pl.col("user").replace(visitors, users), row=_rows(start))
            rows = block.select("row", "export", hash=self._hashes(block), distinct=pl.col("id").is_not_null())
            yield rows.filter(~held.mask(start, len(block)))

    def _hashes(self, events: pl.DataFrame) -> pl.Series:
        kind = pl.col("type").fill_null("").replace(RATING, "") if self._typed else pl.lit("")
        value = pl.col("value").replace(0, None) if self._typed else pl.lit(0)  # 0 may be read as unrated
        moment = (pl.col("timestamp") * 1e6).round()
        return events.select(pl.struct("user", "item", time=moment, type=kind, value=value).hash()).to_series()


def _with_ids(file: EventFile) -> Iterator[pl.DataFrame]:
    for start, block in file.placed_blocks() if "id" in file.mapping else ():
        if len(block := block.with_columns(row=_rows(start)).drop_nulls("id")):
            yield block


def _rows(start: int) -> pl.Expr:
    return pl.int_range(pl.len(), dtype=pl.Int64) + start
