"""`nextedge trainer`."""

from .options import AutoTrainOption, RetentionOption, StoreOption
from .stores import opened


def trainer(
    store: StoreOption = None,
    auto_train: AutoTrainOption = None,
    retention_days: RetentionOption = None,
) -> None:
    """Train and compact whenever it is due, for servers with NEXTEDGE_RUN_JOBS=false. Several take turns."""
    flags = dict(locals())
    import asyncio

    from ..jobs.trainer import run_trainer
    from ..logs import start_logging
    from ..settings import load_settings

    settings = load_settings(**flags)
    start_logging(settings.log_level)
    with opened(settings.store, create=True) as source:
        asyncio.run(run_trainer(source, settings))
