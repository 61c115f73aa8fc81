"""The settings of CTDNE. This module imports no numerical library, so that the CLI can read its defaults."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from ...storage.errors import InputError

Distribution = Literal["uniform", "linear", "exponential"]
Mode = Literal["temporal", "deepwalk"]

_RANGES = {
    "dimensions": (1, 4_096),
    "window": (1, 10_000),
    "walk_length": (2, 10_000),
    "min_walk_length": (2, 10_000),
    "walks_per_node": (1, math.inf),
    "negatives": (1, 100),
    "max_tokens": (1, math.inf),
    "threads": (1, 1_024),
    "seed": (0, math.inf),
}
_CHOICES = {"start_edge": Distribution, "next_edge": Distribution, "mode": Mode}


@dataclass(frozen=True, kw_only=True)
class CtdneOptions:
    """Lengths count nodes. A token is one node of one walk that is trained on."""

    dimensions: int = 128
    window: int = 10
    """The furthest apart that two nodes of a walk can be and still be trained as a pair."""
    walk_length: int = 80
    min_walk_length: int = 10
    """Shorter walks are thrown away. Graphs of short visits need 2 or 3."""
    walks_per_node: int = 10
    """R: walks are drawn until they hold as many context windows as R full walks from each node would."""
    negatives: int = 5
    start_edge: Distribution = "linear"
    """Linear and exponential favour the latest edges."""
    next_edge: Distribution = "uniform"
    """Linear and exponential favour the soonest edges."""
    time_scale: float | None = None
    """The time over which an exponential weight falls by a factor e. None is a tenth of the graph's time span."""
    ties: bool = True
    """Whether a walk may go on along another edge of the same time."""
    mode: Mode = "temporal"
    """DeepWalk ignores time, and with it `start_edge`, `next_edge`, `time_scale` and `ties`."""
    max_tokens: int | None = None
    """Caps the work. None is 100 tokens an edge, and at least 10 million."""
    threads: int | None = None
    """None is one for each processor. Only a single thread repeats its result exactly."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                allowed = f"at least {least}" if most == math.inf else f"from {least} to {most}"
                raise InputError(f"{name} must be {allowed}, not {value}")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in get_args(choices):
                raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {getattr(self, name)!r}")
        if self.min_walk_length > self.walk_length:
            raise InputError(f"min_walk_length ({self.min_walk_length}) exceeds walk_length ({self.walk_length})")
        if self.time_scale is not None and not 0 < self.time_scale < math.inf:
            raise InputError(f"time_scale must be positive and finite, not {self.time_scale}")
