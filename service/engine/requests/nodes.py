"""How a request names one user or item."""

from pydantic import model_validator

from ....storage.errors import InputError, NotFoundError
from ....storage.graph.graph import Graph
from .fields import Id, Offset, Strict


class Node(Strict):
    user: Id | None = None
    item: Id | None = None
    min_offset: Offset = 0

    @model_validator(mode="after")
    def _is_one(self) -> Node:
        if (self.user is None) == (self.item is None):
            raise InputError("user, item: give one of the two")
        return self

    def find(self, graph: Graph) -> int:
        """The node's row, or -1 if it is unknown, erased or deleted."""
        if self.user is not None:
            return graph.find_user(self.user)
        row = graph.items.find(self.item or "")
        return -1 if row < 0 or not graph.catalogue.present(row) else row

    def row(self, graph: Graph) -> int:
        if (row := self.find(graph)) < 0:
            kind = "item" if self.user is None else "user"
            raise NotFoundError(f"{kind}: there is no such {kind}")
        return row
