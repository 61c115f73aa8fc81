"""The state that is held once and outlives versions: the graph, the catalogue, its content and the signals."""

from dataclasses import dataclass, field

import msgspec

from ...storage.compute.arrays import Ints, extended
from ...storage.ledger.ledger import Change, Described, Erased, Ledger, Merged
from ...storage.log.records import Items, Record
from ...storage.log.store import Position
from ..content.index import SETTLED, Content
from ..jodie.state import NO_MERGES
from ..jodie.vectors import NOBODY
from ..signals.signals import Signals

_ITEM_SLICE = 128


def slices_of(record: Record) -> list[Record]:
    """The parts in which a record is applied, so that a server can answer requests between them."""
    if not isinstance(record, Items) or record.batch or len(record.items) <= _ITEM_SLICE:
        return [record]
    starts = range(0, len(record.items), _ITEM_SLICE)
    return [msgspec.structs.replace(record, items=record.items[start : start + _ITEM_SLICE]) for start in starts]


@dataclass
class SharedState:
    """The signals cover a prefix of the graph's edges, which `advance` extends. Queries see no further."""

    ledger: Ledger = field(default_factory=Ledger)
    signals: Signals = field(default_factory=Signals)
    # The merges and erasures since the last rebuild, which each version follows in its own time. A row holds the number
    # of edges before it, the user who goes, and the user who takes them in, or NOBODY.
    merges: Ints = field(default_factory=NO_MERGES.copy)
    content: Content = field(default_factory=Content)

    def __post_init__(self) -> None:
        if self.content.new_from != SETTLED:
            self.content.read(self.ledger.graph.catalogue)

    def apply(self, position: Position, record: Record) -> Change:
        """Take in one of the `slices_of` a record. Its events wait for `advance`; all else takes effect at once."""
        graph = self.ledger.graph
        if isinstance(record, Items) and not record.batch:
            self.content.new_from = len(graph.items)
        match change := self.ledger.apply(position, record):
            case Described(items):
                self.content.update(graph.catalogue, items)
            case Merged(visitor, user):
                self.advance(graph.size)
                self.signals.merge(graph, visitor, user)
                self.merges = extended(self.merges, [(graph.size, visitor, user)])
            case Erased(users) if users:
                self.advance(graph.size)
                for user in users:
                    self.signals.erase(user)
                self.merges = extended(self.merges, [(graph.size, user, NOBODY) for user in users])
        return change

    def advance(self, stop: int) -> None:
        self.content.reserve(len(self.ledger.graph.items))
        self.signals.reserve(self.ledger.graph)
        self.signals.advance(self.ledger.graph, stop)

    def counts_context_of(self, types: list[str]) -> bool:
        """Whether the signals are those that a version with these learned types would have counted."""
        meanings = self.ledger.graph.meanings
        return all(meanings.of(name).role != "context" for name in {*types} ^ {*self.signals.learned_types})
