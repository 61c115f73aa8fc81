"""`nextedge serve`."""

from typing import Annotated

import typer

from .options import PortOption, StoreOption


def serve(
    store: StoreOption = None,
    host: Annotated[str | None, typer.Option(help="Any but loopback needs a key.", show_default="127.0.0.1")] = None,
    port: PortOption = None,
    auto_train: Annotated[bool | None, typer.Option(help="Retrain as events come in.", show_default="on")] = None,
    event_types: Annotated[str | None, typer.Option(help="Roles, as in view=context,skip=negative.")] = None,
    features: Annotated[int | None, typer.Option(help="The length of each event's features.")] = None,
    retention_days: Annotated[float | None, typer.Option(help="Drop older events.", show_default="keep all")] = None,
) -> None:
    """Serve the API and the dashboard. API keys come from NEXTEDGE_API_KEY, _INGEST_KEY and _READ_KEY."""
    flags = dict(locals())
    from .. import server
    from ..settings import load_settings

    settings = load_settings(**flags)
    with server.listening(settings) as listener:
        server.serve(settings, listener)
