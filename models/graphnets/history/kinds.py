"""The optional networks that a version can have. This module imports no library, so that the CLI can read it."""

from collections.abc import Collection
from typing import Literal, NamedTuple, get_args

EncoderKind = Literal["ggnn", "attention", "relation"]

ENCODERS: tuple[str, ...] = get_args(EncoderKind)
SEQUENCE = "sequence"
"""With the encoders' kinds, the keys of `Version.extras`."""


class TrainingConfiguration(NamedTuple):
    """Which networks a training run is to fit, and on which torch device."""

    encoder: EncoderKind | None = None
    sequence: bool = False
    device: str = "cpu"

    def account(self, extras: Collection[str]) -> list[str]:
        """A clause for each wanted network, which says whether a version with these extras has it."""
        asked = [(self.encoder, f"{self.encoder} encoder"), (self.sequence and SEQUENCE, "sequence model")]
        return [
            f"with the {name}" if key in extras else f"no {name}, since too few events follow one of the same user"
            for key, name in asked
            if key
        ]


NO_NETWORKS = TrainingConfiguration()
