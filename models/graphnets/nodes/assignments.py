"""The classes that `nextedge classify` has inferred for a store's items or users, as blobs of that store.

Nodes are held by the digest of their ID. Beside each result is a small note that changes with it, so that a server
can tell cheaply whether its copy is current. Writers hold the store's `jobs` lease.
"""

import secrets
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from ....storage.artifacts.registry import pack, unpack
from ....storage.compute.arrays import Doubles, Floats, Ints, Longs, Mask
from ....storage.errors import FormatError, check_format
from ....storage.log.store import Store

FORMAT = 1

Kind = Literal["item", "user"]


class HoldoutScore(msgspec.Struct, frozen=True):
    """How a model did on labels that it was not shown."""

    labels: int
    accuracy: float
    majority: float  # the accuracy of always giving the commonest label


class Facts(msgspec.Struct, frozen=True):
    labels: list[str]
    created: float
    offset: int  # of the last entry that was read
    check: HoldoutScore | None
    format: int = FORMAT


class Assignments(NamedTuple):
    """One entry for each node, by label and then by falling confidence."""

    digests: Longs
    labels: Ints  # indexes into `Facts.labels`
    confidence: Floats
    given: Mask  # the label was known, not inferred
    erased: Doubles  # `last_erasures` when the node was classified

    def where(self, entries: Mask | Longs) -> Assignments:
        return Assignments._make(column[entries] for column in self)


def last_erasures(tombstones: dict[int, float], digests: Longs) -> Doubles:
    """When each ID was last erased, or -1. Once that changes, the ID's class belongs to somebody who is gone."""
    return np.array([tombstones.get(digest, -1.0) for digest in digests.tolist()], np.float64)


def save(store: Store, kind: Kind, facts: Facts, members: Assignments) -> None:
    ordered = members.where(np.lexsort((-members.confidence, members.labels)))
    tensors = ordered._asdict() | {"facts": np.frombuffer(msgspec.json.encode(facts), np.uint8)}
    store.put(f"classes.{kind}.safetensors", pack(tensors, FORMAT))
    store.put(f"classes.{kind}.json", msgspec.json.encode({"format": FORMAT, "edition": secrets.token_hex(8)}))


def edition(store: Store, kind: Kind) -> bytes:
    """Changes with every `save`, and is empty before the first."""
    return bytes(store.get(f"classes.{kind}.json") or b"")


def load(store: Store, kind: Kind) -> tuple[Facts, Assignments] | None:
    if (content := store.get(f"classes.{kind}.safetensors")) is None:
        return None
    tensors = unpack(content, f"of {kind} classes", FORMAT)
    encoded = tensors.pop("facts").tobytes()
    check_format(f"the list of {kind} classes", msgspec.json.decode(encoded)["format"], FORMAT)
    return msgspec.json.decode(encoded, type=Facts), Assignments(**tensors)


def scrub(store: Store, tombstones: dict[int, float]) -> None:
    """Drop the users who were erased after they were classified. A result too damaged to clean is deleted."""
    try:
        stored = load(store, "user") if tombstones else None
    except FormatError:
        store.delete("classes.user.json")
        return store.delete("classes.user.safetensors")
    if stored:
        facts, members = stored
        if not (kept := last_erasures(tombstones, members.digests) == members.erased).all():
            save(store, "user", facts, members.where(kept))
