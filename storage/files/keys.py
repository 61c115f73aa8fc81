"""The keys by which a store knows a file's events again. Rows may share an id, as the lines of an order do.

An event's `key` is made of its `id` and its place in a list of items, and is null without an id. Two rows are one
event if they have the same key and item.
"""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from ..compute.arrays import Longs
from ..ids import digests
from ..log.event_ids import entry_id, line_id, segment_id
from .columns import plain
from .overlap import SHARE_ROWS
from .spool import Spool


def keys_of(column: str, ids: pl.Series, places: pl.Series) -> pl.Series:
    """`column` is the name of the file's column of ids."""
    return _digests(segment_id if plain(column) == "messageid" else entry_id, ids, places)


def keys_to_store(events: pl.DataFrame) -> Longs:
    """As `Events.keys` has them. `taken` marks the rows whose key another item has; by default, one of these rows."""
    taken = pl.col("taken") if "taken" in events.columns else pl.col("item") != pl.col("item").first().over("key")
    rows = events.select(taken & pl.col("key").is_not_null()).to_series().arg_true()
    lines = _digests(line_id, events["id"][rows], events["item"][rows])
    return events["key"].clone().scatter(rows, lines).fill_null(0).to_numpy()


def possible_keys(column: str, blocks: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """`row`, `export`, `item` and `key` for each key under which a store may hold one of at most `size` rows.

    The event may have come alone under the plain id, in a list, or as a line in any order.
    """
    shares = Spool()
    for block in blocks:
        shares.scatter(block["row", "export", "id", "item", "key"], block["id"].hash() % (4 * size // SHARE_ROWS + 1))
    for share in shares.keys:
        rows = pl.concat(shares.frames(share)).with_columns(first=pl.col("row").min().over("id", "item"))
        ids, lines = rows["id"], rows.select(pl.col("first").rank("dense").over("id") - 1).to_series()
        zeros = lines * 0
        keys = rows["key"], keys_of(column, ids, lines), keys_of(column, ids, zeros), _digests(entry_id, ids, zeros)
        found = [rows.select("row", "export", "item", key=key) for key in (*keys, _digests(line_id, ids, rows["item"]))]
        yield pl.concat(found).unique(["row", "key"]).sort("row")


def _digests(name: Callable[..., str], ids: pl.Series, parts: pl.Series) -> pl.Series:
    names = list(map(name, ids.fill_null("").to_list(), parts.to_list(), strict=True))
    return pl.Series("key", digests(names)).set(ids.is_null(), None)
