"""Everything that moves with the stream, under one model version."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ...storage.graph.graph import Graph
from ...storage.ledger.ledger import Change, Erased, Ledger, Merged
from ...storage.log.records import Record
from ...storage.log.store import Position
from ..jodie.state import JodieState
from ..signals.counts import Signals
from .version import Version

_WORTH_A_THREAD = 800  # edges


@dataclass
class State:
    """Signals and dynamics cover a prefix of the graph's edges, which `advance` extends. Queries see no further.

    States under different versions may share a ledger and signals, if they advance together. The signals then count
    the context types of the state that advances first.
    """

    ledger: Ledger = field(default_factory=Ledger)
    version: Version = field(default_factory=Version)
    model: str | None = None  # the version's name
    signals: Signals = field(default_factory=Signals)
    jodie: JodieState = field(default_factory=JodieState)

    @property
    def graph(self) -> Graph:
        return self.ledger.graph

    @property
    def events(self) -> int:
        return self.graph.left_out + self.graph.size - self.signals.erased

    def apply(self, position: Position, record: Record) -> Change:
        """Take in a record. Its events wait for `advance`; all else takes effect at once."""
        change = self.ledger.apply(position, record)
        match change:
            case Merged(visitor, user):
                self.advance()
                self.signals.merge(self.graph, visitor, user)
                self.jodie.merge(visitor, user)
            case Erased(users) if users:
                self.advance()
                for user in users:
                    self.signals.erase(user)
                    self.jodie.erase(user)
        return change

    def advance(self, stop: int | None = None) -> None:
        """Apply edges up to `stop`, or all. The result does not depend on where earlier calls stopped."""
        graph = self.graph
        stop = graph.size if stop is None else stop
        self.signals.reserve(graph)
        self.jodie.reserve(graph, self.version)
        slots = self.jodie.vectors.type_slots
        if stop - self.signals.applied < _WORTH_A_THREAD:
            self.signals.advance(graph, slots, stop)
            self.jodie.advance(graph.edges, self.version.jodie, stop)
        else:
            with ThreadPoolExecutor(1) as pool:
                counting = pool.submit(self.signals.advance, graph, slots, stop)
                self.jodie.advance(graph.edges, self.version.jodie, stop)
                counting.result()
