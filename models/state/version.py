"""A model version: weights and static vectors, never live state."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...storage.artifacts.registry import Tensors
from ...storage.compute.arrays import Bytes, aligned
from ..graphnets.history.loading import Networks, load_networks
from ..jodie.cells import Weights, initial_weights
from ..ranking.network import Network, hand_set_network
from ..static_embeddings import StaticEmbeddings, no_static_embeddings

_PARTS: dict[str, Any] = {"jodie": Weights, "statics": StaticEmbeddings, "ranker": Network}


@dataclass(frozen=True)
class Version:
    """The defaults are the untrained version, which serves from the first event."""

    jodie: Weights = field(default_factory=initial_weights)
    statics: StaticEmbeddings = field(default_factory=no_static_embeddings)
    ranker: Network = field(default_factory=hand_set_network)
    types: list[str] = field(default_factory=list)  # the event types that the models tell apart
    until: float = 0.0  # the time of the last event that training saw
    extras: dict[str, Tensors] = field(default_factory=dict)  # optional models, by name

    @property
    def embedded(self) -> bool:
        """Whether CTDNE and JODIE were trained."""
        return len(self.statics.item_digests) > 0

    @cached_property
    def networks(self) -> Networks:
        """The torch models among the extras. If there is one, the first use takes seconds."""
        return load_networks(self.extras)

    def type_slots(self, names: Sequence[str]) -> Bytes:
        return np.array([self.types.index(name) + 1 if name in self.types else 0 for name in names], np.uint8)

    def tensors(self) -> Tensors:
        groups = {part: getattr(self, part)._asdict() for part in _PARTS} | self.extras
        facts = json.dumps({"types": self.types, "until": self.until}).encode()
        tensors = {f"{part}/{name}": tensor for part, group in groups.items() for name, tensor in group.items()}
        return {**tensors, "facts": np.frombuffer(facts, np.uint8)}

    @staticmethod
    def from_tensors(tensors: Tensors) -> "Version":
        groups: dict[str, Tensors] = {}
        for path, tensor in tensors.items():
            part, _, name = path.partition("/")
            groups.setdefault(part, {})[name] = aligned(tensor)
        facts = json.loads(groups.pop("facts")[""].tobytes())
        parts = {part: kind(**groups.pop(part)) for part, kind in _PARTS.items()}
        return Version(**parts, **facts, extras=groups)
