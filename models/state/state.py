"""What a query reads: the shared state, and what one version adds to it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from ...storage.compute.arrays import Floats, Ints
from ...storage.graph.graph import Edges, Graph
from ...storage.ledger.ledger import Ledger
from ..content.index import Postings
from ..jodie.cells import initial_weights
from ..jodie.prediction import project
from ..jodie.state import JodieState
from ..signals.signals import Signals
from .shared import SharedState
from .version import Version

WARM_UP = 1_000_000  # the edges before its activation that a version reads
_WORTH_A_THREAD = 800  # edges


@dataclass
class State:
    """Any number of these, each under its own version, may have the same `shared`.

    A version's own part is JODIE's vectors and what it learns on line. They depend only on the shared state, the
    version and `live_from`.
    """

    shared: SharedState = field(default_factory=SharedState)
    version: Version = field(default_factory=Version)
    live_from: int = 0  # the number of edges that there were at the version's activation
    model: str | None = None  # the version's name
    trained_events: int = 0  # how many had been admitted when its training read the log
    jodie: JodieState = field(default_factory=lambda: JodieState.starting_at(initial_weights()))

    def __post_init__(self) -> None:
        if not self.jodie.items and not self.jodie.users:  # otherwise it is from a snapshot
            first = max(0, self.live_from - WARM_UP)
            self.jodie = JodieState.starting_at(self.version.jodie, first, self.shared.merges)

    @staticmethod
    def of(ledger: Ledger, version: Version | None = None, live_from: int = 0) -> State:
        """A state with signals of its own, which has applied none of the ledger's edges yet."""
        version = version or Version()
        return State(SharedState(ledger, Signals(version.types)), version, live_from)

    @property
    def ledger(self) -> Ledger:
        return self.shared.ledger

    @property
    def graph(self) -> Graph:
        return self.shared.ledger.graph

    @property
    def signals(self) -> Signals:
        return self.shared.signals

    @property
    def postings(self) -> Postings:
        return self.shared.content.postings

    @property
    def events(self) -> int:
        return self.graph.left_out + self.graph.size - self.signals.erased

    @property
    def untrained_events(self) -> int:
        return self.ledger.admissions.total - self.trained_events

    def advance(self, stop: int | None = None) -> None:
        """Apply edges up to `stop`, or all. The result does not depend on where earlier calls stopped."""
        stop = self.graph.size if stop is None else stop
        if stop - self.signals.applied < _WORTH_A_THREAD:
            self.shared.advance(stop)
            self.advance_jodie(stop)
        else:
            with ThreadPoolExecutor(1) as pool:
                counting = pool.submit(self.shared.advance, stop)
                self.advance_jodie(stop)
                counting.result()

    def advance_jodie(self, stop: int) -> None:
        """It only reads the shared state, so it may run on one thread while another adds to that."""
        merges, trained = self.shared.merges, self.version.trained  # read first, so that their users are reserved
        self.jodie.reserve(self.graph, trained, self._first_vectors)
        self.jodie.advance(trained, self.live_from, self.graph.edges, stop, merges)

    def _first_vectors(self, rows: slice) -> Floats:
        """What their content gives items that training has not seen. It ends before any whose content is being read."""
        content, terms = self.shared.content, self.version.terms
        count = max(0, min(rows.stop, content.new_from) - rows.start)
        vectors = np.zeros((count, self.version.jodie.width), np.float32)
        if terms and len(openings := content.openings[rows][: len(vectors)]):
            vectors[: len(openings)] = terms.of_items(openings)
        return vectors

    def user_vectors(self, users: Ints) -> Floats:
        """JODIE's vectors [users, dimensions]. That of a user who was last active before the warm-up is folded in."""
        return self.jodie.of_users(self.version.jodie, self.graph.edges, self.signals.by_user, users)

    def user_vector(self, user: int, then: Edges | None = None) -> Floats:
        """[1, dimensions], for a user or for -1, after the events `then` that are not stored. It is only to be read."""
        if (vector := self.jodie.kept(user)) is None:
            vector = self.user_vectors(np.array([user], np.int32))
        if then is not None:
            self.jodie.fold_in(self.version.jodie, then, vector := vector.copy(), self.last_time(user))
        return vector

    def projected_user(self, user: int, at: float) -> Floats:
        """Where JODIE expects the user's vector to be at a time."""
        project(self.version.jodie, vector := self.user_vector(user).copy(), np.array([at - self.last_time(user)]))
        return vector[0]

    def last_time(self, user: int) -> float:
        """That of a user's latest event, or 0."""
        if user < 0 or not len(history := self.signals.by_user.of(user)):
            return 0.0
        return float(self.graph.edges.time[history[-1]])
