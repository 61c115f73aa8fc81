"""The rule `max_per`: at most so many items of one category, or with one value of an attribute."""

import numpy as np

from ...storage.catalogue.catalogue import Catalogue, Selection
from ...storage.catalogue.terms import Condition
from ...storage.log.records import Attribute, Item

_EVERYWHERE = 0.99  # a category that holds this share of the items to choose from is not capped
_KEPT = 50_000  # items

Group = tuple[str, Attribute]


class Caps(dict[int, frozenset[Group]]):
    """Each item's capped groups, found when first asked for. It serves one edition of the catalogue."""

    def __init__(self, most: dict[str, int], catalogue: Catalogue, selection: Selection | None) -> None:
        self.most, self._catalogue, self._selection = most, catalogue, selection
        self._everywhere: dict[str, bool] = {}

    def __missing__(self, row: int) -> frozenset[Group]:
        if len(self) >= _KEPT:
            self.clear()
        item, groups = self._catalogue.get(row) or Item(""), list[Group]()
        for name in self.most:
            values = (item.attributes or {}).get(name)
            if name == "category" and item.categories:
                values = [category for category in item.categories if not self._is_everywhere(category)]
            groups += [
                (name, value) for value in (values if isinstance(values, list) else [values]) if value is not None
            ]
        return self.setdefault(row, frozenset(groups))

    def _is_everywhere(self, category: str) -> bool:
        if category not in self._everywhere:
            catalogue, mask = self._catalogue, self._selection.mask if self._selection else True
            members = np.zeros(len(catalogue.listings), np.bool_)
            members[catalogue.terms.items_meeting(Condition(None, (category,)))] = True
            choices = np.count_nonzero((catalogue.listings["topics"] > 0) & mask)
            self._everywhere[category] = bool(np.count_nonzero(members & mask) >= _EVERYWHERE * choices)
        return self._everywhere[category]

    def without(self, full: set[Group], selection: Selection | None) -> Selection:
        """`selection`, less the items of these groups."""
        mask = np.ones(len(self._catalogue.listings), np.bool_)
        for name, value in full:
            mask[self._catalogue.terms.items_meeting(Condition(None if name == "category" else name, (value,)))] = False
        return selection.narrowed(mask) if selection else Selection(mask, None)


class Places:
    """The items that one list has taken, and the groups that have no room left in it."""

    def __init__(self, caps: Caps | None) -> None:
        self._caps, self._counts = caps, dict[Group, int]()
        self._items, self._full = set[int](), set[Group]()

    def has_room_for(self, item: int) -> bool:
        return item not in self._items and (self._caps is None or self._full.isdisjoint(self._caps[item]))

    def take(self, item: int) -> None:
        self._items.add(item)
        if self._caps is not None:
            for group in self._caps[item]:
                self._counts[group] = count = self._counts.get(group, 0) + 1
                if count >= self._caps.most[group[0]]:
                    self._full.add(group)

    def still_open(self, selection: Selection | None) -> Selection | None:
        return self._caps.without(self._full, selection) if self._caps is not None and self._full else selection
