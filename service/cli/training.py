"""`nextedge train` and `nextedge compact`."""

from contextlib import closing

from .console import out, progress_bars
from .options import DeviceOption, EncoderOption, SequenceOption, StoreOption

_PATIENCE = 3_600  # seconds, for a job that a server has started


def train(
    store: StoreOption = None,
    encoder: EncoderOption = None,
    sequence: SequenceOption = None,
    device: DeviceOption = None,
) -> None:
    """Train once, and make the new version live if it passes the gate. The store may be in use."""
    from ...storage.locations import open_store
    from ..engine.handover import wait_until_served
    from ..jobs.training import run_training
    from ..settings import load_settings

    settings = load_settings(store=store, encoder=encoder, sequence=sequence, device=device)
    with closing(open_store(settings.store, create=False)) as opened, progress_bars() as progress:
        progress("Waiting for other jobs", 0.0)
        with opened.lease("jobs", _PATIENCE):
            progress("Reading the log", 0.0)
            job = run_training(opened, settings, progress)
        wait_until_served(opened, job.activated_at)
    outcomes = {"succeeded": f"{job.version} is live", "rejected": f"{job.version} is kept but not live"}
    out.print(f"{outcomes.get(job.state, 'Skipped')}: {job.message}.")


def compact(store: StoreOption = None) -> None:
    """Remove erased users and expired events from the store's files now. A server does this by itself."""
    from ...storage.locations import open_store
    from ..engine.handover import wait_until_served
    from ..jobs.compaction import run_compaction
    from ..settings import load_settings

    settings = load_settings(store=store)
    with closing(open_store(settings.store, create=False)) as opened:
        with opened.lease("jobs", _PATIENCE):
            offset = run_compaction(opened, settings)
        wait_until_served(opened, offset)
    out.print("Compacted.")
