"""`nextedge trainer`."""

from contextlib import closing
from typing import Annotated

import typer

from .options import StoreOption


def trainer(
    store: StoreOption = None,
    auto_train: Annotated[bool | None, typer.Option(help="Retrain as events come in.", show_default="on")] = None,
    retention_days: Annotated[float | None, typer.Option(help="Drop older events.", show_default="keep all")] = None,
) -> None:
    """Train and compact whenever it is due, for servers with NEXTEDGE_RUN_JOBS=false. Several take turns."""
    flags = dict(locals())
    import asyncio

    from ...storage.locations import open_store
    from ..jobs.trainer import run_trainer
    from ..logs import start_logging
    from ..settings import load_settings

    settings = load_settings(**flags)
    start_logging(settings.log_level)
    with closing(open_store(settings.store)) as opened:
        asyncio.run(run_trainer(opened, settings))
