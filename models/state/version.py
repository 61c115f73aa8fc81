"""A model version: weights and static vectors, never live state."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from ...storage.artifacts.registry import Tensors
from ...storage.compute.arrays import Floats, aligned, read_only
from ..content.term_vectors import TermVectors
from ..graphnets.history.kinds import ENCODERS
from ..graphnets.history.loading import Networks, load_networks
from ..jodie.cells import Weights, initial_weights
from ..jodie.clusters import Clusters, no_clusters
from ..jodie.conduct import Conduct
from ..jodie.state import Trained
from ..static_embeddings import StaticEmbeddings, no_static_embeddings
from .upgrades import upgrade


class RankerWeights(NamedTuple):
    """A linear term beside two hidden layers. Each layer is [inputs + 1, outputs], with its bias last."""

    features: list[str]  # the names of its inputs
    scaling: Floats  # [features, 4]: the lowest and highest value seen in training, the mean, and 1 / deviation
    first: Floats
    second: Floats
    output: Floats  # one weight for each feature, then for each unit of both layers


class Lineage(NamedTuple):
    """What tells a later run whether it can go on from a version."""

    likes: int = 0  # that the log held up to the version's `until`
    ranker_likes: int = 0  # that the last run from scratch read, which fitted the ranker
    ranker_until: float = 0.0  # that run's `until`
    premises: str = ""  # a digest of what else that run went by


@dataclass(frozen=True)
class Version:
    """The defaults are the untrained version, which serves from the first event."""

    jodie: Weights = field(default_factory=initial_weights)
    statics: StaticEmbeddings = field(default_factory=no_static_embeddings)
    ranker: RankerWeights | None = None  # without one, a hand-set scorer serves
    types: list[str] = field(default_factory=list)  # the event types that the models tell apart
    until: float = 0.0  # the time of the last event that training saw
    extras: dict[str, Tensors] = field(default_factory=dict)  # optional models, by name
    goals: dict[str, RankerWeights] = field(default_factory=dict)  # rankers for one event type, by its canonical name
    terms: TermVectors | None = None
    conduct: Conduct = field(default_factory=Conduct)
    clusters: Clusters = field(default_factory=no_clusters)
    lineage: Lineage = field(default_factory=Lineage)
    # The rankers that read the embeddings if those in use do not, and the other way round. By goal, or "" for none.
    spares: dict[str, RankerWeights] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Those of a stored version are read-only, and kernels must meet one type wherever a version came from.
        object.__setattr__(self, "statics", StaticEmbeddings._make(map(read_only, self.statics)))

    @property
    def embedded(self) -> bool:
        """Whether CTDNE and JODIE were trained."""
        return len(self.statics.item_digests) > 0

    @property
    def ranks_by_embeddings(self) -> bool:
        """Training leaves them out of the ranking where they make it worse."""
        return self.embedded and self.conduct.places > 0

    @cached_property
    def trained(self) -> Trained:
        return Trained(self.jodie, self.statics, self.conduct, self.types, self.until)

    @cached_property
    def networks(self) -> Networks:
        """The torch models among the extras. If there is one, the first use takes seconds."""
        return load_networks(self.extras)

    def tensors(self) -> Tensors:
        rankers = {f"goal {number}": goal for number, goal in enumerate(self.goals.values())}
        rankers |= {f"spare {number}": spare for number, spare in enumerate(self.spares.values())}
        rankers |= {"ranker": self.ranker} if self.ranker else {}
        groups = {part: ranker._asdict() for part, ranker in rankers.items()}
        features = {part: group.pop("features") for part, group in groups.items()}
        facts = {"types": self.types, "until": self.until, "goals": [*self.goals], "features": features}
        facts |= {"conduct": self.conduct, "lineage": self.lineage, "spares": [*self.spares]}
        groups |= {part: getattr(self, part)._asdict() for part in ("jodie", "statics", "clusters")} | self.extras
        groups |= {"terms": self.terms._asdict()} if self.terms else {}
        tensors = {f"{part}/{name}": tensor for part, group in groups.items() for name, tensor in group.items()}
        return {**tensors, "facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)}

    @staticmethod
    def from_tensors(tensors: Tensors) -> Version:
        """The tables that grow with the users and items are not copied."""
        groups: dict[str, Tensors] = {}
        for path, tensor in tensors.items():
            part, _, name = path.partition("/")
            groups.setdefault(part, {})[name] = tensor
        upgrade(groups, facts := json.loads(groups.pop("facts")[""].tobytes()))
        for part in groups.keys() - {"statics", *ENCODERS}:
            groups[part] = {name: aligned(tensor) for name, tensor in groups[part].items()}
        rankers = {part: RankerWeights(names, **groups.pop(part)) for part, names in facts.get("features", {}).items()}
        return Version(
            jodie=Weights(**groups.pop("jodie")),
            statics=StaticEmbeddings(**groups.pop("statics")),
            ranker=rankers.get("ranker"),
            types=facts["types"],
            until=facts["until"],
            goals={name: rankers[f"goal {number}"] for number, name in enumerate(facts.get("goals", ()))},
            terms=TermVectors(**groups.pop("terms")) if "terms" in groups else None,
            conduct=msgspec.convert(facts.get("conduct", ()), Conduct),
            clusters=Clusters(**groups.pop("clusters")) if "clusters" in groups else no_clusters(),
            lineage=msgspec.convert(facts.get("lineage", ()), Lineage),
            spares={name: rankers[f"spare {number}"] for number, name in enumerate(facts.get("spares", ()))},
            extras=groups,
        )
