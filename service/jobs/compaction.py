"""A compaction of a store: the log, the model files and the snapshot."""

import time
from dataclasses import replace

import numpy as np

from ...models.graphnets.nodes import assignments
from ...models.state.version import Version
from ...models.static_embeddings import without_users
from ...storage import limits
from ...storage.artifacts.registry import Registry
from ...storage.errors import FormatError, NotFoundError
from ...storage.ledger.compaction import compact
from ...storage.log import records
from ...storage.log.snapshots import SNAPSHOT
from ...storage.log.store import PATIENCE, Store
from ..settings import Settings


def run_compaction(store: Store, settings: Settings, horizon: float) -> int:
    """Events before `horizon` are dropped. Returns the offset of the record that ends the compaction.

    The caller holds the store's `jobs` lease.
    """
    with store.lease("history", PATIENCE):  # an import in progress would look like one that was never finished
        until = store.last().offset
        tombstones = compact(store, until, horizon).tombstones
        _scrub_versions(Registry(store), tombstones)
        assignments.scrub(store, tombstones)
        if folder := settings.snapshots or store.folder:
            (folder / SNAPSHOT).unlink(missing_ok=True)
        store.scrub()
        return store.append(records.encode(records.Compacted(until, time.time(), horizon))).position.offset


def _scrub_versions(registry: Registry, tombstones: dict[int, float]) -> None:
    """Drop the static vectors that each version learned from users who were erased since."""
    for name in registry.versions() if tombstones else ():
        try:
            version = Version.from_tensors(registry.load(name))
        except FormatError, NotFoundError:
            continue
        trained = version.until - limits.FUTURE_SECONDS  # at the earliest: its last event may have been dated ahead
        trained = trained if trained <= time.time() else 0.0  # a fast clock says nothing of who was erased since
        erased = np.array([digest for digest, at in tombstones.items() if at >= trained], np.int64)
        statics = without_users(version.statics, erased)
        if len(statics.users) < len(version.statics.users):
            registry.save(name, replace(version, statics=statics).tensors())
