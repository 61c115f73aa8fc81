"""Building state from the log, by replay or from a snapshot."""

from pathlib import Path

from ...models.state.state import State
from ...models.state.version import Version
from ...storage.artifacts.registry import Registry
from ...storage.errors import FormatError, NotFoundError
from ...storage.ledger.replay import Replay
from ...storage.log import records, snapshots
from ...storage.log.snapshots import SNAPSHOT
from ...storage.log.store import DivergedError, Store
from ..logs import log
from .warmup import with_networks_loaded


def load_version(store: Store, name: str | None) -> Version | None:
    """None if there is no such version, or it is damaged."""
    try:
        return with_networks_loaded(Version.from_tensors(Registry(store).load(name))) if name else None
    except (FormatError, NotFoundError) as error:
        log.error("the live model cannot be used, so the untrained one serves until the next training: %s", error)
        return None


def replay(store: Store) -> State:
    """In order of time up to the last rebuild record, and of offset after it."""
    ledger = Replay(store).up_to_last_rebuild().in_time_order()
    version = load_version(store, ledger.version)
    state = State(ledger, version, ledger.version) if version else State(ledger)
    catch_up(state, store)
    return state


def catch_up(state: State, store: Store) -> None:
    """Apply what the log holds now beyond the state. Raises `DivergedError` if the state is not of this log."""
    last = store.last().offset
    while True:
        page = store.read(*state.ledger.position)
        for position, payload in page:
            state.apply(position, records.decode(payload, position.offset))
        if not page or state.ledger.position.offset >= last:
            return state.advance()


def restore(store: Store, folder: Path | None) -> State | None:
    """The state in the folder's snapshot, brought up to date, unless only a replay will do."""
    if folder is None or not (folder / SNAPSHOT).exists():
        return None
    try:
        state = snapshots.load(folder / SNAPSHOT, State)
        with_networks_loaded(state.version)
        catch_up(state, store)
    except (FormatError, DivergedError, MemoryError) as error:
        log.warning("replaying the log instead: %s", error)
        return None
    return None if state.ledger.stale else state


def save(state: State, folder: Path | None) -> None:
    """Snapshot the state if it can. An older snapshot never stays, since it may hold what has been erased."""
    if folder is None:
        return
    try:
        (folder / SNAPSHOT).unlink(missing_ok=True)
        if not state.ledger.stale and state.model == state.ledger.version and state.ledger.position.offset:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            snapshots.save(folder / SNAPSHOT, state)
    except (OSError, MemoryError) as error:
        log.warning("no snapshot was written: %s", error)
