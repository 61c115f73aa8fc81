"""Which user each merged visitor belongs to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field


@dataclass(eq=False)
class Merges(Mapping[int, int]):
    """From a visitor's row to its user's, in the order of merging.

    It is a union-find forest, so merging a user into another does not touch the visitors that it already has.
    """

    parents: dict[int, int] = field(default_factory=dict)

    def __getitem__(self, visitor: int) -> int:
        parents, path = self.parents, []
        row = parents[visitor]
        while row in parents:
            path.append(visitor)
            visitor, row = row, parents[row]
        parents.update(dict.fromkeys(path, row))
        return row

    def __iter__(self) -> Iterator[int]:
        return iter(self.parents)

    def __reversed__(self) -> Iterator[int]:
        return reversed(self.parents)

    def __len__(self) -> int:
        return len(self.parents)

    def __contains__(self, visitor: object) -> bool:
        return visitor in self.parents

    def owner(self, row: int) -> int:
        """The row itself, unless it is a merged visitor's."""
        return self[row] if row in self.parents else row
