"""The temporal graph: users, items, and the edges between them in columns."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import limits
from .arrays import Bytes, Doubles, Floats, Ints, Mask, grown
from .catalogue import SHOWN, Catalogue
from .ids import Ids, digests
from .records import Events, Role

TARGET, CONTEXT, NEGATIVE = range(3)
_ROLES = {"target": TARGET, "context": CONTEXT, "negative": NEGATIVE}


class Edges(NamedTuple):
    """One row for each event. The arrays may be longer than the graph."""

    user: Ints
    item: Ints
    time: Doubles
    type: Bytes  # a row of `Graph.types`
    value: Floats  # NaN where there is none
    label: NDArray[np.int8]  # -1 where there is none
    features: Floats  # [rows, length]

    def take(self, rows: Any) -> "Edges":
        columns: tuple[NDArray[Any], ...] = self
        return Edges._make(column[rows] for column in columns)

    def followed_by(self, more: "Edges") -> "Edges":
        columns: list[Any] = list(zip(self, more, strict=True))
        return Edges._make(map(np.concatenate, columns))


class Label(NamedTuple):
    user: int
    time: float
    label: int


def _no_edges() -> Edges:
    columns = (np.zeros(0, dtype) for dtype in (np.int32, np.int32, np.float64, np.uint8, np.float32, np.int8))
    return Edges._make([*columns, np.zeros((0, 0), np.float32)])


@dataclass
class Graph:
    """Edges are only appended. A merge or an erasure changes who owns them, and `in_time_order` makes that final."""

    users: Ids = field(default_factory=Ids)
    items: Ids = field(default_factory=Ids)
    types: Ids = field(default_factory=lambda: Ids([""]))
    roles: dict[str, Role] = field(default_factory=lambda: {"dislike": "negative"})
    edges: Edges = field(default_factory=_no_edges)
    size: int = 0
    left_out: int = 0  # older events, which are in the log but past the cap on edges
    catalogue: Catalogue = field(default_factory=Catalogue)
    labels: list[Label] = field(default_factory=list)
    merged_into: dict[int, int] = field(default_factory=dict)
    visitors: dict[int, list[int]] = field(default_factory=dict)
    gone: set[int] = field(default_factory=set)  # the rows of erased users
    tombstones: dict[int, float] = field(default_factory=dict)  # an erased ID's digest, and when it was erased

    def __post_init__(self) -> None:
        self.type_roles = np.zeros(limits.EVENT_TYPES, np.uint8)
        self.set_roles(self.roles)

    @property
    def feature_length(self) -> int:
        return int(self.edges.features.shape[1])

    @property
    def user_count(self) -> int:
        return len(self.users) - len(self.merged_into) - len(self.gone)

    @property
    def item_count(self) -> int:
        return len(self.items) - self.catalogue.deleted

    def set_roles(self, roles: dict[str, Role]) -> None:
        self.roles = roles
        self.type_roles[: len(self.types)] = [_ROLES[roles.get(name, "target")] for name in self.types.names]
        self.negative_types = sum(1 << int(row) for row in np.flatnonzero(self.type_roles == NEGATIVE))  # as bits

    def set_feature_length(self, length: int) -> None:
        """Takes effect once: a length that is set never changes."""
        if length and not self.feature_length:
            self.edges = self.edges._replace(features=np.zeros((len(self.edges.user), length), np.float32))

    def find_user(self, name: str) -> int:
        """The row that holds this user's or merged visitor's history, or -1."""
        row = self.users.find(name)
        return self.merged_into.get(row, row)

    def owners(self) -> Ints:
        """For each user row, the row that now owns its edges, or -1 if it was erased."""
        owners = np.arange(len(self.users), dtype=np.int32)
        owners[list(self.merged_into)] = list(self.merged_into.values())
        owners[list(self.gone)] = -1
        return owners

    def intern_items(self, names: list[str]) -> Ints:
        rows = self.items.intern(names)
        self.catalogue.reserve(len(self.items))
        return rows

    def add(self, events: Events) -> None:
        rows = slice(self.size, self.size + len(events))
        if rows.stop > len(self.edges.user):
            self.edges = Edges._make(grown(column, rows.stop) for column in self.edges)
        edges, users = self.edges, self.users.intern(events.users)
        if self.merged_into:
            users = np.array([self.merged_into.get(user, user) for user in users.tolist()], np.int32)
        edges.user[rows] = users
        edges.item[rows] = self.intern_items(events.items)
        edges.time[rows] = events.times
        edges.type[rows] = 0 if events.types is None else self._intern_types(events.types)
        edges.value[rows] = np.nan if events.values is None else events.values
        edges.label[rows] = -1 if events.labels is None else events.labels
        if events.features is not None and events.features.shape[1] == self.feature_length:
            edges.features[rows] = events.features
        self.size = rows.stop

    def _intern_types(self, names: list[str]) -> Ints:
        new = [name for name in dict.fromkeys(names) if self.types.find(name) < 0]
        if new:
            self.types.intern(new[: limits.EVENT_TYPES - len(self.types)])
            self.set_roles(self.roles)
            # Writers check the limit, but two of them can pass it together, and a record must always apply.
            names = [name if self.types.find(name) >= 0 else "" for name in names]
        return self.types.intern(names)

    def merge(self, visitor: str, user: str) -> tuple[int, int] | None:
        """Returns the two rows, or None if the visitor already belongs to somebody."""
        source = self.users.find(visitor)
        if visitor == user or source in self.merged_into or source == self.find_user(user) >= 0:
            return None
        source, target = self.users.intern([visitor, user]).tolist()
        target = self.merged_into.get(target, target)
        moved = [source, *self.visitors.pop(source, [])]
        self.visitors.setdefault(target, []).extend(moved)
        self.merged_into.update(dict.fromkeys(moved, target))
        return source, target

    def names_of(self, user: str) -> list[str]:
        """Every ID by which this person is known."""
        row = self.find_user(user)
        return [self.users.names[each] for each in (row, *self.visitors.get(row, []))] if row >= 0 else [user]

    def erase(self, user: str) -> int:
        """Forget a user and the visitors merged into them. Returns the row that held their history, or -1."""
        row = self.find_user(user)
        for each in (row, *self.visitors.pop(row, [])) if row >= 0 else ():
            self.users.forget(each)
            self.merged_into.pop(each, None)
            self.gone.add(each)
        return row

    def bury(self, keys: list[int], at: float) -> None:
        for key in keys:
            self.tombstones[key] = max(at, self.tombstones.get(key, at))

    def buried(self, users: list[str], times: Doubles) -> Mask:
        """Which of these events date from before their user was erased."""
        return times <= np.array([self.tombstones.get(key, -1.0) for key in digests(users).tolist()])

    def in_time_order(self, max_edges: int | None = None) -> "Graph":
        """A graph of the newest `max_edges` edges, stably sorted by time, with nodes numbered as they appear."""
        owners = self.owners()
        order = np.argsort(self.edges.time[: self.size], kind="stable")
        order = order[owners[self.edges.user[order]] >= 0] if self.gone else order
        surplus = max(0, len(order) - max_edges) if max_edges else 0
        edges = self.edges.take(order[surplus:])
        edges.user[:] = owners[edges.user]

        described = np.flatnonzero(self.catalogue.listings["listed"] | (self.catalogue.status != SHOWN))
        users, user_numbers = _renumber(edges.user, np.array([*self.visitors, *self.merged_into]), len(self.users))
        items, item_numbers = _renumber(edges.item, described, len(self.items))
        labels = [label._replace(user=int(user_numbers[owners[label.user]])) for label in self.labels]
        return replace(
            self,
            users=self.users.select(users),
            items=self.items.select(items),
            edges=edges,
            size=len(edges.user),
            left_out=self.left_out + surplus,
            catalogue=self.catalogue.renumbered(items, item_numbers),
            labels=[label for label in labels if label.user >= 0],
            merged_into={int(user_numbers[a]): int(user_numbers[b]) for a, b in self.merged_into.items()},
            visitors={int(user_numbers[user]): user_numbers[rows].tolist() for user, rows in self.visitors.items()},
            gone=set(),
        )


def _renumber(column: Ints, also: NDArray[np.intp], count: int) -> tuple[Ints, Ints]:
    """Number nodes in place by first appearance in `column`, then in `also`.

    Returns the old row of each new one, and the new row of each old one: -1 for those dropped, and at index -1.
    """
    appearances = np.concatenate([column, also.astype(np.int32)])
    first = np.full(count, len(appearances), np.int32)
    np.minimum.at(first, appearances, np.arange(len(appearances), dtype=np.int32))
    kept = appearances[np.sort(first[first < len(appearances)])]
    numbers = np.full(count + 1, -1, np.int32)
    numbers[kept] = np.arange(len(kept))
    column[:] = numbers[column]
    return kept, numbers
