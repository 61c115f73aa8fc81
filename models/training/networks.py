"""Fitting a version's optional networks to the same prefix of the graph as its embeddings.

Each network is imported when it is wanted, since torch_geometric takes seconds to load.
"""

from contextlib import suppress
from dataclasses import replace

from ...storage.compute.arrays import Ints
from ...storage.graph.graph import Graph
from ..graphnets.history.histories import TooFewHistoriesError
from ..graphnets.history.kinds import SEQUENCE, TrainingConfiguration
from ..history import standing, type_slots_of
from ..progress import Progress
from ..state.version import Version
from ..static_embeddings import rows_of
lazy from ..graphnets.history.encoders import Start, fit_encoder
lazy from ..graphnets.history.sequence import fit_sequencer

WINDOW = 1_000_000  # the latest events


class NetworkFitter:
    """A network that the events are too few for is left out: the rest of the version is still worth having.

    Torch has one generator for all threads, so nothing else may draw from it during a call.
    """

    def __init__(
        self,
        graph: Graph,
        configuration: TrainingConfiguration,
        seed: int,
        progress: Progress,
        live: Version | None = None,
    ) -> None:
        self._graph, self._configuration, self._seed, self._progress = graph, configuration, seed, progress
        self._last = live

    def with_encoder(self, version: Version, stop: int) -> Version:
        """Each call goes on from the last, so that a ranker fitted on one's scores can read the next one's."""
        if (kind := self._configuration.encoder) and version.embedded:
            vectors, device, start = version.statics.items[1:], self._configuration.device, None
            if (last := self._last) and kind in last.extras:
                # Rows are in order of digest, so a single new item moves the others.
                start = Start(last.extras[kind], rows_of(last.statics.item_digests, version.statics.item_digests) - 1)
            with suppress(TooFewHistoriesError):
                events = self._events(version, stop)
                encoder = fit_encoder(kind, *events, vectors, device, self._seed, self._progress, start)
                self._last = version = replace(version, extras=version.extras | {kind: encoder.tensors()})
        return version

    def with_sequencer(self, version: Version, stop: int) -> Version:
        if self._configuration.sequence and version.embedded:
            catalogue, device = len(version.statics.item_digests), self._configuration.device
            with suppress(TooFewHistoriesError):
                sequencer = fit_sequencer(*self._events(version, stop), catalogue, device, self._seed, self._progress)
                version = replace(version, extras=version.extras | {SEQUENCE: sequencer.tensors()})
        return version

    def _events(self, version: Version, stop: int) -> tuple[Ints, Ints]:
        """Users, and items as the networks number them."""
        graph, edges = self._graph, self._graph.edges.take(slice(max(0, stop - WINDOW), stop))
        liked = standing(edges, type_slots_of(graph.types.names, version.types))
        rows = rows_of(version.statics.item_digests, graph.items.digests) - 1
        return edges.user[liked], rows[edges.item[liked]]
