"""The temporal graph: users, items, and the edges between them in columns."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..catalogue.catalogue import SHOWN, Catalogue
from ..compute.arrays import Bytes, Doubles, Floats, Ints, Mask, grown
from ..feedback import NEGATIVE, Meanings, canonical
from ..ids import Ids, digests
from ..log.records import Events
from .merges import Merges


class Edges(NamedTuple):
    """One row for each event, except in `features`. The arrays may be longer than the graph."""

    user: Ints
    item: Ints
    time: Doubles
    type: Ints  # a row of `Graph.types`
    role: Bytes  # that of its type, or negative for a low rating
    value: Floats  # NaN where there is none
    label: NDArray[np.int8]  # -1 where there is none
    order: Ints  # a row of `Graph.orders`
    feature_row: Ints
    features: Floats  # row 0, all zeros, serves every event that has none

    @property
    def columns(self) -> tuple[NDArray[Any], ...]:
        return self[:-1]

    def take(self, rows: Any) -> Edges:
        return Edges._make([*(column[rows] for column in self.columns), self.features])

    def followed_by(self, more: Edges) -> Edges:
        return Edges._make([*map(np.concatenate, zip(self.columns, more.columns, strict=True)), self.features])

    def unstored(self, **given: ArrayLike) -> Edges:
        """Edges like these, for events that are not in the graph. Columns that are not given are blank."""
        blank = {"value": np.nan, "label": -1}
        columns = {
            name: np.full(np.size(given["item"]), given.get(name, blank.get(name, 0)), column.dtype)
            for name, column in zip(self._fields, self.columns, strict=False)
        }
        return self._replace(**columns)


class Label(NamedTuple):
    user: int
    time: float
    label: int


def _no_edges() -> Edges:
    dtypes = np.int32, np.int32, np.float64, np.int32, np.uint8, np.float32, np.int8, np.int32, np.int32
    return Edges._make([*(np.zeros(0, dtype) for dtype in dtypes), np.zeros((1, 0), np.float32)])


@dataclass
class Graph:
    """Edges are only appended. A merge or an erasure changes who owns them, and `in_time_order` makes that final."""

    users: Ids = field(default_factory=Ids)
    items: Ids = field(default_factory=Ids)
    types: Ids = field(default_factory=lambda: Ids([""]))
    orders: Ids = field(default_factory=lambda: Ids([""]))
    meanings: Meanings = field(default_factory=Meanings)
    edges: Edges = field(default_factory=_no_edges)
    size: int = 0
    feature_rows: int = 1  # in use
    left_out: int = 0  # older events, which are in the log but past the cap on edges
    catalogue: Catalogue = field(default_factory=Catalogue)
    labels: list[Label] = field(default_factory=list)
    merged_into: Merges = field(default_factory=Merges)
    visitors: dict[int, list[int]] = field(default_factory=dict)
    gone: set[int] = field(default_factory=set)  # the rows of erased users
    tombstones: dict[int, float] = field(default_factory=dict)  # an erased ID's digest, and when it was erased

    def __post_init__(self) -> None:
        self.type_roles: Bytes = np.zeros(0, np.uint8)  # by row of `types`, and possibly longer
        self._negative_below: Floats = np.zeros(0, np.float32)
        self._spellings: dict[str, list[int]] = {}  # the rows of `types`, by canonical name
        self._look_up_types(0)
        self._index_types(0)

    @property
    def feature_length(self) -> int:
        return int(self.edges.features.shape[1])

    @property
    def user_count(self) -> int:
        return len(self.users) - len(self.merged_into) - len(self.gone)

    @property
    def item_count(self) -> int:
        return len(self.items) - self.catalogue.deleted

    def set_meanings(self, meanings: Meanings) -> None:
        """For past events too."""
        if meanings != self.meanings:
            self.meanings = meanings
            self._look_up_types(0)
            self._assign_roles(slice(self.size))

    def _look_up_types(self, first: int) -> None:
        new, meanings = slice(first, len(self.types)), [self.meanings.of(name) for name in self.types.names[first:]]
        self.type_roles, self._negative_below = grown(self.type_roles, new.stop), grown(self._negative_below, new.stop)
        self.type_roles[new] = [meaning.code() for meaning in meanings]
        self._negative_below[new] = [meaning.negative_below for meaning in meanings]

    def _index_types(self, first: int) -> None:
        for row, name in enumerate(self.types.names[first:], first):
            self._spellings.setdefault(canonical(name), []).append(row)

    def find_types(self, name: str) -> list[int]:
        """The rows of a type, in all the ways that it has been written."""
        return self._spellings.get(canonical(name), [])

    def _assign_roles(self, rows: slice) -> None:
        types, roles = self.edges.type[rows], self.edges.role[rows]
        self.type_roles.take(types, out=roles)
        roles[self.edges.value[rows] < self._negative_below.take(types)] = NEGATIVE

    def set_feature_length(self, length: int) -> None:
        """Takes effect once: a length that is set never changes."""
        if length and not self.feature_length:
            self.edges = self.edges._replace(features=np.zeros((1, length), np.float32))

    def find_user(self, name: str) -> int:
        """The row that holds this user's or merged visitor's history, or -1."""
        return self.merged_into.owner(self.users.find(name))

    def owners(self) -> Ints:
        """For each user row, the row that now owns its edges, or -1 if it was erased."""
        owners = np.arange(len(self.users), dtype=np.int32)
        owners[list(self.merged_into)] = list(self.merged_into.values())
        owners[list(self.gone)] = -1
        return owners

    def intern_items(self, names: list[str]) -> Ints:
        known, rows = len(self.items), self.items.intern(names)
        self.catalogue.reserve(len(self.items))
        if len(self.items) > known:
            self.catalogue.hide_placeholders(self.items)
        return rows

    def add(self, events: Events) -> None:
        rows = slice(self.size, self.size + len(events))
        if rows.stop > len(self.edges.user):
            self.edges = Edges._make(
                [*(grown(column, rows.stop) for column in self.edges.columns), self.edges.features]
            )
        edges, users = self.edges, self.users.intern(events.users)
        if self.merged_into:
            users = np.array(list(map(self.merged_into.owner, users.tolist())), np.int32)
        edges.user[rows] = users
        edges.item[rows] = self.intern_items(events.items)
        edges.time[rows] = events.times
        edges.type[rows] = 0 if events.types is None else self._intern_types(events.types)
        edges.value[rows] = np.nan if events.values is None else events.values
        edges.label[rows] = -1 if events.labels is None else events.labels
        self._assign_roles(rows)
        if events.orders is not None:
            edges.order[rows] = self.orders.intern(events.orders)
        if events.features is not None and events.features.shape[1] == self.feature_length:
            first, self.feature_rows = self.feature_rows, self.feature_rows + len(events.features)
            self.edges = edges._replace(features=grown(edges.features, self.feature_rows))
            self.edges.features[first : self.feature_rows] = events.features
            edges.feature_row[rows][events.has_features] = np.arange(first, self.feature_rows)
        self.size = rows.stop

    def drop_edges(self) -> None:
        """For a reader of the log who needs only the IDs, since the log may be far larger than memory."""
        self.edges.order[: self.size] = self.edges.feature_row[: self.size] = 0
        self.size, self.feature_rows, self.orders = 0, 1, Ids([""])

    def _intern_types(self, names: list[str]) -> Ints:
        known, rows = len(self.types), self.types.intern(names)
        if len(self.types) > known:
            self._look_up_types(known)
            self._index_types(known)
        return rows

    def merge(self, visitor: str, user: str) -> tuple[int, int] | None:
        """Returns the two rows, or None if the visitor already belongs to somebody."""
        source = self.users.find(visitor)
        if visitor == user or source in self.merged_into or source == self.find_user(user) >= 0:
            return None
        source, target = self.users.intern([visitor, user]).tolist()
        self.merged_into.parents[source] = target = self.merged_into.owner(target)
        shorter, longer = sorted((self.visitors.pop(source, []), self.visitors.get(target, [])), key=len)
        longer += [source, *shorter]
        self.visitors[target] = longer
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
            self.merged_into.parents.pop(each, None)
            self.gone.add(each)
        return row

    def add_tombstones(self, keys: list[int], at: float) -> None:
        for key in keys:
            self.tombstones[key] = max(at, self.tombstones.get(key, at))

    def erased_at(self, users: list[str]) -> Doubles:
        """When each of these IDs was last erased, or -1."""
        return np.array([self.tombstones.get(key, -1.0) for key in digests(users).tolist()])

    def predates_erasure(self, users: list[str], times: Doubles) -> Mask:
        """Which of these events date from before their user was erased."""
        return times <= self.erased_at(users)

    def in_time_order(self, max_edges: int | None = None) -> Graph:
        """A graph of the newest `max_edges` edges, stably sorted by time, with nodes numbered as they appear.

        Types are numbered from the commonest down, so that junk cannot crowd out those that matter.
        """
        owners = self.owners()
        order = np.argsort(self.edges.time[: self.size], kind="stable")
        order = order[owners[self.edges.user[order]] >= 0] if self.gone else order
        surplus = max(0, len(order) - max_edges) if max_edges else 0
        edges = self.edges.take(order[surplus:])
        edges.user[:] = owners[edges.user]

        described = np.flatnonzero(self.catalogue.listings["listed"] | (self.catalogue.status != SHOWN))
        users, user_numbers = _renumber(edges.user, np.array([*self.visitors, *self.merged_into]), len(self.users))
        items, item_numbers = _renumber(edges.item, described, len(self.items))
        types, orders = _renumber_by_use(edges.type), _renumber_by_use(edges.order)
        features = edges.features[np.append(0, edges.feature_row[featured := edges.feature_row > 0])]
        edges.feature_row[featured] = np.arange(1, len(features))
        labels = [label._replace(user=int(user_numbers[owners[label.user]])) for label in self.labels]
        return replace(
            self,
            users=self.users.select(users),
            items=self.items.select(items),
            types=self.types.select(types),
            orders=self.orders.select(orders),
            edges=edges._replace(features=features),
            feature_rows=len(features),
            size=len(edges.user),
            left_out=self.left_out + surplus,
            catalogue=self.catalogue.renumbered(items, item_numbers),
            labels=[label for label in labels if label.user >= 0],
            merged_into=Merges({int(user_numbers[a]): int(user_numbers[b]) for a, b in self.merged_into.items()}),
            visitors={int(user_numbers[user]): user_numbers[rows].tolist() for user, rows in self.visitors.items()},
            gone=set(),
        )


def _renumber_by_use(column: Ints) -> Ints:
    """Number the values of a column in place, the commonest first, and 0 as 0. Returns the old value of each."""
    if not column.any():
        return np.zeros(1, np.int32)
    uses = np.bincount(column)[1:]
    kept = np.append(0, 1 + np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]).astype(np.int32)
    numbers = np.zeros(len(uses) + 1, np.int32)
    numbers[kept] = np.arange(len(kept))
    column[:] = numbers[column]
    return kept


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
