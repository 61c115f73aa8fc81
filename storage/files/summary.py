"""What a file of events holds, counted block by block in bounded memory."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

_EXACT = 2**20  # distinct values that are counted exactly
MOST_TYPES = 10_000  # that are counted


class Distinct:
    """Counts distinct values by keeping their smallest hashes, which are also a fair sample of them."""

    def __init__(self) -> None:
        self.hashes = np.zeros(0, np.uint64)  # ascending

    def add(self, values: pl.Series) -> None:
        new, kept = values.unique().hash().sort().to_numpy(), self.hashes
        places = kept.searchsorted(new)
        unknown = (places < _EXACT) & (kept[places.clip(max=len(kept) - 1)] != new if len(kept) else True)
        self.hashes = np.insert(kept, places[unknown], new[unknown])[:_EXACT]

    def __len__(self) -> int:
        if len(self.hashes) < _EXACT:
            return len(self.hashes)
        return round(_EXACT * 2.0**64 / float(self.hashes[-1]))

    def __str__(self) -> str:
        return f"{len(self):,}" if len(self.hashes) < _EXACT else f"about {round(len(self), -4):,}"

    def share_among(self, names: pl.Series) -> float:
        return float(np.isin(self.hashes, names.hash().to_numpy()).mean())


@dataclass
class Summary:
    first: list[dict[str, object]] = field(default_factory=list)  # three events, in the file's order
    since: float = math.inf
    until: float = -math.inf
    users: Distinct = field(default_factory=Distinct)
    items: Distinct = field(default_factory=Distinct)
    types: Counter[str] = field(default_factory=Counter)  # "" counts events with no type

    def add(self, events: pl.DataFrame) -> None:
        self.first += events.head(3 - len(self.first)).to_dicts()
        times = events["timestamp"].to_numpy()
        self.since, self.until = min(self.since, float(times.min())), max(self.until, float(times.max()))
        self.users.add(events["user"])
        self.items.add(events["item"])
        self._count_types(events)

    def amend(self, change: Callable[[pl.DataFrame], pl.DataFrame], changed: Iterable[pl.DataFrame]) -> None:
        """After a `change` to the types and values of all events, which has given the blocks `changed`."""
        self.first = change(pl.DataFrame(self.first, schema_overrides={"type": pl.String})).to_dicts()
        self.types.clear()
        for events in changed:
            self._count_types(events)

    def _count_types(self, events: pl.DataFrame) -> None:
        if "type" not in events.columns:
            self.types[""] += len(events)
        elif len(self.types) < MOST_TYPES:
            self.types.update(dict(events["type"].fill_null("").value_counts(sort=True).head(MOST_TYPES).rows()))
