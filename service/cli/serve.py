"""`nextedge serve`."""

from typing import Annotated

import typer

from .options import AutoTrainOption, EventTypesOption, PortOption, RetentionOption, StoreOption
lazy from .. import server
lazy from ..settings import load_settings


def serve(
    store: StoreOption = None,
    host: Annotated[str | None, typer.Option(help="Any but loopback needs a key.", show_default="127.0.0.1")] = None,
    port: PortOption = None,
    auto_train: AutoTrainOption = None,
    event_types: EventTypesOption = None,
    features: Annotated[int | None, typer.Option(help="The length of each event's features.")] = None,
    retention_days: RetentionOption = None,
) -> None:
    """Serve the API and the dashboard. API keys come from NEXTEDGE_API_KEY, _INGEST_KEY and _READ_KEY."""
    flags = dict(locals())

    settings = load_settings(**flags)
    with server.listening(settings) as listener:
        server.serve(settings, listener)
