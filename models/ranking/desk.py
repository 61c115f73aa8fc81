"""The working memory of one query. It is reused, so that a prediction allocates almost nothing."""

from typing import NamedTuple

import numpy as np

from ...storage import limits
from ...storage.arrays import Bytes, Floats, Ints, Rows, zeros
from ...storage.kernels import inlined
from ..simd import WIDTH
from .columns import COLUMNS
from .network import WORK_ROWS

CANDIDATES = 256
TOUCHED = 1 << 15
BUCKETS = 512

_LINKED = ["next", "next_but_one", "previous"] + [
    f"{way}_{reach}" for way in ("ahead", "behind") for reach in ("last", "near", "far")
]
EVIDENCE = np.dtype([(name, "f4") for name in _LINKED] + [("past", "i2"), ("touched", "u1"), ("taken", "u1")])
"""What points to an item. `past` is its row of `Desk.past`, or 0. `taken` means a candidate already, or ruled out."""

PAST = np.dtype(
    [("last_time", "f8"), ("first_time", "f8")]
    + [(name, "f4") for name in ("count", "visits", "recent", "habit", "follows", "nearby", "hour", "day", "value")]
    + [(name, "i4") for name in ("item", "position", "type", "visit")]
)
"""An item of the user's history. Rows run from the most recent item back, after row 0, which stands for unseen."""

SUMMARY = np.dtype(
    [("at", "f8"), ("last_time", "f8")]
    + [
        (name, "f4")
        for name in ("repeats", "seen_odds", "popularity", "best", "stay", "gap", "stays", "forward", "backward")
    ]
    + [
        (name, "i4")
        for name in ("user", "count", "events", "past", "visit", "basket", "run", "stepped", "touched", "candidates")
    ]
)
"""`stepped` is how much of `Desk.touched` can have transitions."""


class Desk(NamedTuple):
    summary: Rows  # one row
    evidence: Rows  # by item; all zeros except at `touched`
    touched: Ints
    past: Rows
    sequence: Ints  # the history as rows of `past`, newest first
    topics: Floats  # for each category bit, its share of the recent history
    probes: Floats  # the user's vectors that items' vectors are compared with
    offers: Ints  # the items that one source proposes,
    merits: Floats  # their scores,
    buckets: Ints  # and a histogram of those
    candidates: Ints
    sources: Bytes
    features: Floats  # [COLUMNS, CANDIDATES]
    work: Floats
    scores: Floats  # [1, CANDIDATES]


def new_desk() -> Desk:
    return Desk(
        summary=np.zeros(1, SUMMARY),
        evidence=np.zeros(0, EVIDENCE),
        touched=np.zeros(TOUCHED, np.int32),
        past=np.zeros(limits.HISTORY + 1, PAST),
        sequence=np.zeros(limits.HISTORY, np.int32),
        topics=np.zeros(64, np.float32),
        probes=zeros((16, WIDTH), np.float32),
        offers=np.zeros(TOUCHED, np.int32),
        merits=np.zeros(TOUCHED, np.float32),
        buckets=np.zeros(BUCKETS, np.int32),
        candidates=np.zeros(CANDIDATES, np.int32),
        sources=np.zeros(CANDIDATES, np.uint8),
        # Rows a power of two apart would compete for the same few cache sets.
        features=zeros((COLUMNS, CANDIDATES + 16), np.float32),
        work=zeros((WORK_ROWS, WIDTH), np.float32),
        scores=zeros((1, CANDIDATES), np.float32),
    )


@inlined
def touch(desk: Desk, touched: int, item: int) -> int:
    """List an item among those to wipe before the next query. Returns the length of that list."""
    desk.touched[touched] = item
    touched += desk.evidence[item]["touched"] == 0
    desk.evidence[item]["touched"] = 1
    return touched
