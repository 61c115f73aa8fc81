"""The working memory of one query. It is reused, so that a prediction allocates almost nothing."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...storage import limits
from ...storage.compute.arrays import Bytes, Floats, Ints, Rows, zeros
from ...storage.compute.kernels import inlined
from ...storage.compute.simd import LANES
from .columns import COLUMNS
from .network import WORK_ROWS

CANDIDATES = 256
TOUCHED = 1 << 15  # items in one query: its history, links, exclusions and candidates. Kernels do not check it
BUCKETS = 512

_LINKED = ["next", "next_but_one", "previous"] + [
    f"{way}_{reach}" for way in ("ahead", "behind") for reach in ("last", "near", "far")
]
EVIDENCE = np.dtype(
    [(name, "f4") for name in _LINKED] + [("item", "i4"), ("past", "i2"), ("taken", "i1"), ("verdict", "i1")]
)
"""What points to an item. `past` is its row of `Desk.past`, or 0. `taken` means a candidate already, or ruled out.

`verdict` is 1 if the latest like or dislike of it in the history that was read is a like, -1 if a dislike, or else 0.
"""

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
    + [(name, "i4") for name in ("user", "holder", "count", "events", "past", "visit", "basket", "run")]
    + [(name, "i4") for name in ("passed", "stepped", "touched", "candidates")]
)
"""`touched` is the last row of `Desk.evidence` in use, and `stepped` the last that can have transitions.

`passed` is an item that the user has just rated low amid likes, or -1.
"""


class Desk(NamedTuple):
    summary: Rows  # one row
    places: NDArray[np.uint16]  # for each item, its row of `evidence`, which is small enough to stay in the cache
    evidence: Rows  # row 0, all zeros, stands for every item that the query has not touched
    past: Rows
    recalled: Ints  # the edges of the history that count, newest first
    sequence: Ints  # the history as rows of `past`, newest first
    topics: Floats  # for each category bit, its share of the recent history
    probes: Floats  # the user's vectors that items' vectors are compared with
    offers: Ints  # the items that one source proposes,
    merits: Ints  # their scores, rounded,
    buckets: Ints  # and a histogram of those
    candidates: Ints
    sources: Bytes
    features: Floats  # [COLUMNS, CANDIDATES]
    handicaps: Floats  # what each candidate loses from its logit, whatever the network
    work: Floats
    scores: Floats  # [1, CANDIDATES]


def new_desk() -> Desk:
    return Desk(
        summary=np.zeros(1, SUMMARY),
        places=np.zeros(0, np.uint16),
        evidence=np.zeros(TOUCHED, EVIDENCE),
        past=np.zeros(limits.HISTORY + 1, PAST),
        recalled=np.zeros(limits.HISTORY, np.int32),
        sequence=np.zeros(limits.HISTORY, np.int32),
        topics=np.zeros(64, np.float32),
        probes=zeros((16, LANES), np.float32),
        offers=np.zeros(TOUCHED, np.int32),
        merits=np.zeros(TOUCHED, np.int32),
        buckets=np.zeros(BUCKETS, np.int32),
        candidates=np.zeros(CANDIDATES, np.int32),
        sources=np.zeros(CANDIDATES, np.uint8),
        # Rows a power of two apart would compete for the same few cache sets.
        features=zeros((COLUMNS, CANDIDATES + 16), np.float32),
        handicaps=np.zeros(CANDIDATES, np.float32),
        work=zeros((WORK_ROWS, LANES), np.float32),
        scores=zeros((1, CANDIDATES), np.float32),
    )


@inlined
def place_of(desk: Desk, item: int) -> int:
    """An item's row of evidence, to be read."""
    return desk.places[np.uint32(item)]


@inlined
def touch(desk: Desk, touched: int, item: int) -> tuple[int, int]:
    """An item's row of evidence, to be written, and the new count of such rows."""
    known = place_of(desk, item)
    touched += known == 0
    desk.places[np.uint32(item)] = place = np.uint16(known + touched * (known == 0))
    desk.evidence[place]["item"] = item
    return place, touched  # type: ignore[return-value]


@inlined
def clear(desk: Desk) -> None:
    summary = desk.summary[0]
    for evidence in desk.evidence[1 : summary["touched"] + 1]:
        desk.places[np.uint32(evidence["item"])] = 0
        evidence["next"] = evidence["next_but_one"] = evidence["previous"] = 0
        evidence["ahead_last"] = evidence["ahead_near"] = evidence["ahead_far"] = 0
        evidence["behind_last"] = evidence["behind_near"] = evidence["behind_far"] = 0
        evidence["past"] = evidence["taken"] = evidence["verdict"] = 0
    summary["candidates"] = summary["touched"] = 0
