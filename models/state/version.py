"""A model version: weights and static vectors, never live state."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...storage.artifacts.registry import Tensors
from ...storage.compute.arrays import Floats, aligned, read_only
from ..content.term_vectors import TermVectors
from ..graphnets.history.kinds import ENCODERS
from ..graphnets.history.loading import Networks, load_networks
from ..jodie.cells import Weights, initial_weights
from ..static_embeddings import StaticEmbeddings, no_static_embeddings

FORMAT_1_FEATURES = """
pair_count pair_seconds pair_events pair_rank pair_period pair_sessions pair_before_last pair_overtaken item_count
item_seconds item_events item_age user_count user_seconds user_gap user_session user_basket user_run last_count
pair_short_term pair_long_term pair_follows pair_nearby pair_hour pair_day user_forward user_backward transition_next
transition_next_but_one transition_previous occurs_after_last occurs_after_near occurs_after_far occurs_before_last
occurs_before_near occurs_before_far heuristic_score pair_seen pair_last pair_in_session pair_value pair_first_type
pair_second_type pair_third_type item_fast item_medium item_slow item_entry item_novel item_repeats item_value
user_repeats user_stays user_popularity last_popularity last_type last_value category_last category_recent jodie
jodie_gap jodie_stay jodie_user jodie_last static_last static_long_term ctdne_user ctdne_last ctdne_recent item_trained
encoder
"""  # which that format stored by number


class RankerWeights(NamedTuple):
    """A linear term beside two hidden layers. Each layer is [inputs + 1, outputs], with its bias last."""

    features: list[str]  # the names of its inputs
    scaling: Floats  # [features, 4]: the lowest and highest value seen in training, the mean, and 1 / deviation
    first: Floats
    second: Floats
    output: Floats  # one weight for each feature, then for each unit of both layers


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

    def __post_init__(self) -> None:
        # Those of a stored version are read-only, and kernels must meet one type wherever a version came from.
        object.__setattr__(self, "statics", StaticEmbeddings._make(map(read_only, self.statics)))

    @property
    def embedded(self) -> bool:
        """Whether CTDNE and JODIE were trained."""
        return len(self.statics.item_digests) > 0

    @cached_property
    def networks(self) -> Networks:
        """The torch models among the extras. If there is one, the first use takes seconds."""
        return load_networks(self.extras)

    def tensors(self) -> Tensors:
        rankers = {f"goal {number}": goal for number, goal in enumerate(self.goals.values())}
        rankers |= {"ranker": self.ranker} if self.ranker else {}
        groups = {part: ranker._asdict() for part, ranker in rankers.items()}
        features = {part: group.pop("features") for part, group in groups.items()}
        facts = json.dumps({"types": self.types, "until": self.until, "goals": [*self.goals], "features": features})
        groups |= {"jodie": self.jodie._asdict(), "statics": self.statics._asdict()} | self.extras
        groups |= {"terms": self.terms._asdict()} if self.terms else {}
        tensors = {f"{part}/{name}": tensor for part, group in groups.items() for name, tensor in group.items()}
        return {**tensors, "facts": np.frombuffer(facts.encode(), np.uint8)}

    @staticmethod
    def from_tensors(tensors: Tensors) -> Version:
        """The tables that grow with the users and items are not copied."""
        groups: dict[str, Tensors] = {}
        for path, tensor in tensors.items():
            part, _, name = path.partition("/")
            groups.setdefault(part, {})[name] = tensor if part in ("statics", *ENCODERS) else aligned(tensor)
        facts = json.loads(groups.pop("facts")[""].tobytes())
        if "columns" in groups.get("ranker", ()):
            facts["features"] = {"ranker": np.take(FORMAT_1_FEATURES.split(), groups["ranker"].pop("columns")).tolist()}
        rankers = {part: RankerWeights(names, **groups.pop(part)) for part, names in facts.get("features", {}).items()}
        goals = {name: rankers[f"goal {number}"] for number, name in enumerate(facts.get("goals", ()))}
        jodie, statics = Weights(**groups.pop("jodie")), StaticEmbeddings(**groups.pop("statics"))
        terms = TermVectors(**groups.pop("terms")) if "terms" in groups else None
        return Version(jodie, statics, rankers.get("ranker"), facts["types"], facts["until"], groups, goals, terms)
