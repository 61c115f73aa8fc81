"""`nextedge train` and `nextedge compact`."""

import time

from .console import out, progress_bars
from .options import DeviceOption, EncoderOption, SequenceOption, StoreOption
from .stores import as_the_only_job, opened


def train(
    store: StoreOption = None,
    encoder: EncoderOption = None,
    sequence: SequenceOption = None,
    device: DeviceOption = None,
) -> None:
    """Train once, and make the new version live if it passes the gate. The store may be in use."""
    from ..engine.handover import wait_until_served
    from ..jobs.training import run_training
    from ..settings import load_settings

    settings = load_settings(store=store, encoder=encoder, sequence=sequence, device=device)
    with opened(store) as source, progress_bars() as progress:
        with as_the_only_job(source, progress):
            job = run_training(source, settings, progress, asked=True)
        wait_until_served(source, job.activated_at)
    outcomes = {"succeeded": f"{job.version} is live", "rejected": f"{job.version} is kept but not live"}
    out.print(f"{outcomes.get(job.state, 'Skipped')}: {job.message}.")


def compact(store: StoreOption = None) -> None:
    """Remove erased users, and deleted or expired events, from the store's files now. A server does this by itself."""
    from ..engine.handover import wait_until_served
    from ..jobs.compaction import run_compaction
    from ..settings import load_settings

    settings = load_settings(store=store)
    with opened(store) as source, progress_bars() as progress:
        with as_the_only_job(source, progress):
            offset = run_compaction(source, settings, settings.horizon(time.time()))
        wait_until_served(source, offset)
    out.print("Compacted.")
