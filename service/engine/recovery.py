"""Building state from the log, by replay or from a snapshot."""

from itertools import chain, islice
from pathlib import Path

from ...models.signals.signals import Signals
from ...models.state.shared import SharedState, slices_of
from ...models.state.state import State
from ...models.state.version import Version
from ...storage.artifacts.registry import Registry
from ...storage.errors import FormatError, NotFoundError
from ...storage.ledger.replay import Replay
from ...storage.log import snapshots
from ...storage.log.follower import follow
from ...storage.log.snapshots import SNAPSHOT
from ...storage.log.store import DivergedError, Store
from ..logs import log
from .warmup import with_networks_loaded


def load_version(store: Store, name: str | None) -> Version | None:
    """None if there is no such version, or it is damaged."""
    try:
        return with_networks_loaded(Version.from_tensors(Registry(store).load(name))) if name else None
    except (FormatError, NotFoundError) as error:
        log.error("a live model cannot be used, so the untrained one serves in its place: %s", error)
        return None


def replay(store: Store) -> State:
    """Under the default version. Edges are in order of time up to the last rebuild record, and of offset after it."""
    reading = Replay(store)
    name = reading.settings().version
    version, until = load_version(store, name), reading.until
    shared = SharedState(reading.up_to_last_rebuild().in_time_order(), Signals(version.types if version else []))
    _follow(store, shared, until)
    state = _new_state(store, shared, name or "", shared.ledger.live.get(name or "", 0), version)
    state.advance()
    return state


def restore(store: Store, folder: Path | None) -> State | None:
    """The state in the folder's snapshot, brought up to date, unless only a replay will do."""
    if folder is None or not (folder / SNAPSHOT).exists():
        return None
    try:
        saved = snapshots.load(folder / SNAPSHOT, State)
        with_networks_loaded(saved.version)
        _follow(store, saved.shared)
    except (FormatError, DivergedError, MemoryError) as error:
        log.warning("replaying the log instead: %s", error)
        return None
    if saved.ledger.stale or not (states := live_states(store, dict(islice(saved.ledger.live.items(), 1)), [saved])):
        return None
    states[0].advance()
    return states[0]


def live_states(store: Store, live: dict[str, int], held: list[State]) -> list[State] | None:
    """A state for each of a ledger's `live` versions, the default first: one of `held`, or a new one beside those.

    A new one has applied no edge yet. None if the default version counts other context types than the signals have,
    which only a replay can change.
    """
    shared, kept = held[0].shared, {(state.model or "", state.live_from): state for state in held}
    states = [kept.get(key) or _new_state(store, shared, *key, load_version(store, key[0])) for key in live.items()]
    usable = [states[0], *(state for state in states[1:] if state.model)]
    return usable if shared.counts_context_of(states[0].version.types) else None


def _new_state(store: Store, shared: SharedState, name: str, live_from: int, version: Version | None) -> State:
    if version is None:
        return State(shared, live_from=live_from)
    trained_to = next((each.offset for each in Registry(store).describe() if each.version == name), 0)
    return State(shared, version, live_from, name, shared.ledger.admissions.up_to(trained_to))


def catch_up(store: Store, states: list[State]) -> None:
    """Apply what the log holds now beyond these states. Raises `DivergedError` if they are not of this log."""
    _follow(store, states[0].shared)
    for state in states:
        state.advance()


def _follow(store: Store, shared: SharedState, until: int | None = None) -> None:
    for position, record in chain.from_iterable(follow(store, shared.ledger.position, until)):
        if until is None or position.offset <= until:
            for part in slices_of(record):
                shared.apply(position, part)


def save(state: State, folder: Path | None) -> None:
    """Snapshot the state if it can. An older snapshot never stays, since it may hold what has been erased."""
    if folder is None:
        return
    try:
        (folder / SNAPSHOT).unlink(missing_ok=True)
        if not state.ledger.stale and state.ledger.position.offset:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            snapshots.save(folder / SNAPSHOT, state)
    except (OSError, MemoryError) as error:
        log.warning("no snapshot was written: %s", error)
