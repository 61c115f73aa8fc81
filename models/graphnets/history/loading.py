"""A version's networks, made from its tensors. Torch is imported only for a version that has one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
lazy import torch

from ....storage.artifacts.registry import Tensors
from .kinds import ENCODERS, SEQUENCE
lazy from .encoders import Encoder, load_encoder
lazy from .sequence import Sequencer, load_sequencer


class Networks(NamedTuple):
    """Their item r is row r + 1 of the version's `StaticEmbeddings`, so that an item it does not know is their -1."""

    encoder: "Encoder | None" = None  # noqa: UP037 (a named tuple would evaluate it, and so import torch)
    sequencer: "Sequencer | None" = None  # noqa: UP037


def load_networks(extras: Mapping[str, Tensors]) -> Networks:
    """Each is run once, so that whatever torch loads on first use is loaded here and not in a request."""
    kind = next((kind for kind in ENCODERS if kind in extras), None)
    if kind is None and SEQUENCE not in extras:
        return Networks()

    torch.set_num_threads(1)
    first, encoder, sequencer = np.zeros(1, np.int32), None, None
    if kind:
        encoder = load_encoder(kind, extras[kind])
        encoder.top(encoder.query(first), 1)
    if SEQUENCE in extras:
        sequencer = load_sequencer(extras[SEQUENCE])
        sequencer.predict(first, first, 1)
    return Networks(encoder, sequencer)
