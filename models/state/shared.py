"""The state that is held once and outlives versions: the graph, the catalogue and the signals."""

from dataclasses import dataclass, field

from ...storage.compute.arrays import Ints, extended
from ...storage.ledger.ledger import Change, Erased, Ledger, Merged
from ...storage.log.records import Record
from ...storage.log.store import Position
from ..jodie.state import NO_MERGES, NOBODY
from ..signals.signals import Signals


@dataclass
class SharedState:
    """The signals cover a prefix of the graph's edges, which `advance` extends. Queries see no further."""

    ledger: Ledger = field(default_factory=Ledger)
    signals: Signals = field(default_factory=Signals)
    # The merges and erasures since the last rebuild, which each version follows in its own time. A row holds the number
    # of edges before it, the user who goes, and the user who takes them in, or NOBODY.
    merges: Ints = field(default_factory=NO_MERGES.copy)

    def apply(self, position: Position, record: Record) -> Change:
        """Take in a record. Its events wait for `advance`; all else takes effect at once."""
        change, graph = self.ledger.apply(position, record), self.ledger.graph
        match change:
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
        self.signals.reserve(self.ledger.graph)
        self.signals.advance(self.ledger.graph, stop)

    def counts_context_of(self, types: list[str]) -> bool:
        """Whether the signals are those that a version with these learned types would have counted."""
        meanings = self.ledger.graph.meanings
        return all(meanings.of(name).role != "context" for name in {*types} ^ {*self.signals.learned_types})
