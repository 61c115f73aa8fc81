"""Verifying a store, and setting aside what is damaged."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...storage.artifacts.registry import Registry
from ...storage.errors import DamagedError, FormatError, NotFoundError
from ...storage.log import records, snapshots
from ...storage.log.sqlite import SqliteStore
from ...storage.log.store import Store, entries
from ...storage.system.atomic import replacing
lazy from ...models.state.state import State
lazy from ...storage.files.writers import event_frame, write_events

RESCUED = "events.parquet"
_MENDED_BYTES = 4_096


class DamagedRecord(NamedTuple):
    offset: int
    payload: bytes
    reason: str
    mended: bytes | None  # the record as it was, where that can be worked out


class Findings(NamedTuple):
    records: int
    unchecked: int  # records of format 1, which can be decoded but have no checksum
    damaged: list[DamagedRecord]
    models: list[str]  # the versions that are damaged
    missing: range  # the offsets that an embedded log has lost from its end

    @property
    def sound(self) -> bool:
        return not (self.damaged or self.models or self.missing)


def examine(store: Store) -> Findings:
    """Raises `FormatError` if the database itself is damaged, which only a backup mends."""
    count, unchecked, damaged, missing = 0, 0, [], range(0)
    if isinstance(store, SqliteStore):
        store.check_integrity()
        missing = store.missing()
    for (offset, _), payload in entries(store):
        count, unchecked = count + 1, unchecked + (not records.has_checksum(payload))
        try:
            records.decode(payload, offset)
        except DamagedError as error:
            damaged.append(DamagedRecord(offset, payload, error.reason, _mended(payload)))
    registry = Registry(store)
    return Findings(count, unchecked, damaged, [v for v in registry.versions() if not _loads(registry, v)], missing)


def _mended(payload: bytes) -> bytes | None:
    """A small record with one flipped bit put right, unless it holds events, which can be sent again.

    The others govern many events each: without its record an erasure is void, and so is a whole import.
    """
    if len(payload) > _MENDED_BYTES or records.kind_of(payload) == "Events":
        return None
    for bit in range(8 * len(payload)):
        trial = bytearray(payload)
        trial[bit // 8] ^= 1 << bit % 8
        with suppress(FormatError):
            if trial[0] == records.FORMAT and not isinstance(records.decode(bytes(trial)), records.Events):
                return bytes(trial)
    return None


def _loads(registry: Registry, version: str) -> bool:
    try:
        with suppress(NotFoundError):  # it has just been pruned
            registry.load(version)
    except FormatError:
        return False
    return True


def set_aside(store: Store, findings: Findings, snapshots_in: Path | None, aside: Path) -> int:
    """Move what is damaged into the new folder `aside`. Returns the offset of the record that makes servers rebuild.

    The snapshot goes there too, since it no longer matches the log, and its events are written out beside it.
    """
    aside.mkdir(mode=0o700, parents=True)
    copies = {f"record-{each.offset}.bin": each.payload for each in findings.damaged}
    copies |= {
        name: bytes(store.get(name) or b"") for name in (f"{version}.safetensors" for version in findings.models)
    }
    for name, content in copies.items():
        with replacing(aside / name) as scratch:
            scratch.write_bytes(content)
    snapshot = snapshots_in and snapshots_in / snapshots.SNAPSHOT
    if snapshot and snapshot.exists() and (findings.damaged or findings.missing):
        with replacing(aside / snapshot.name) as scratch:
            shutil.copyfile(snapshot, scratch)
        _rescue_events(snapshot, aside / RESCUED)
        snapshot.unlink()
    for version in findings.models:
        Registry(store).remove(version)
    store.rewrite({each.offset: each.mended or records.encode(records.NOTHING) for each in findings.damaged})
    return store.append(records.encode(records.Schema())).position.offset


def _rescue_events(snapshot: Path, path: Path) -> None:
    with suppress(FormatError):
        graph = snapshots.load(snapshot, State).graph.in_time_order()
        write_events(path, event_frame(graph, np.arange(graph.size)))
