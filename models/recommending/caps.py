"""The rule `max_per`: at most so many items of one category, or with one value of an attribute."""

import numpy as np

from ...storage.catalogue.catalogue import Catalogue, Selection
from ...storage.catalogue.terms import Condition
from ...storage.log.records import Attribute, Item

_EVERYWHERE = 0.99  # a category that holds this share of the items to choose from is not capped
_KEPT = 50_000  # items

Group = tuple[str, Attribute]


class Caps:
    """For one edition of the catalogue. An item counts towards each of its categories and values."""

    def __init__(self, most: dict[str, int], catalogue: Catalogue, selection: Selection | None) -> None:
        self.most, self._catalogue, self._selection = most, catalogue, selection
        self._groups: dict[int, list[Group]] = {}
        self._everywhere: dict[str, bool] = {}

    def groups(self, item: int) -> list[Group]:
        if (groups := self._groups.get(item)) is None:
            if len(self._groups) >= _KEPT:
                self._groups.clear()
            groups = self._groups[item] = self._find_groups(self._catalogue.get(item) or Item(""))
        return groups

    def _find_groups(self, item: Item) -> list[Group]:
        groups: list[Group] = []
        for name in self.most:
            values = (item.attributes or {}).get(name)
            if name == "category" and item.categories:
                values = [category for category in item.categories if not self._is_everywhere(category)]
            groups += [
                (name, value) for value in (values if isinstance(values, list) else [values]) if value is not None
            ]
        return list(dict.fromkeys(groups))

    def _is_everywhere(self, category: str) -> bool:
        if category not in self._everywhere:
            catalogue, mask = self._catalogue, self._selection.mask if self._selection else True
            members = np.zeros(len(catalogue.listings), np.bool_)
            members[catalogue.terms.items_meeting(Condition(None, (category,)))] = True
            choices = np.count_nonzero((catalogue.listings["topics"] > 0) & mask)
            self._everywhere[category] = bool(np.count_nonzero(members & mask) >= _EVERYWHERE * choices)
        return self._everywhere[category]

    def admit(self, item: int, counts: dict[Group, int], anyway: bool = False) -> bool:
        """Whether a list with these `counts` has room for the item. If so, it is counted."""
        groups = self.groups(item)
        for group in () if anyway else groups:
            if counts.get(group, 0) >= self.most[group[0]]:
                return False
        for group in groups:
            counts[group] = counts.get(group, 0) + 1
        return True

    def without_full(self, selection: Selection | None, counts: dict[Group, int]) -> Selection | None:
        """`selection`, less the items of the groups that have no room left."""
        mask = np.ones(len(self._catalogue.listings), np.bool_)
        for name, value in (group for group, count in counts.items() if count >= self.most[group[0]]):
            members = self._catalogue.terms.items_meeting(Condition(None if name == "category" else name, (value,)))
            mask[members] = False
        return selection.narrowed(mask) if selection else Selection(mask, None)
