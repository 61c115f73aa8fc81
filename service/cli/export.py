"""`nextedge export`."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...storage.errors import InputError
from ...storage.timestamps import parse_timestamp
from . import console
from .options import StoreOption
from .stores import opened
lazy from ..jobs.exporting import export_embeddings, export_events, export_graph
lazy from ..settings import load_settings

_OUT = "Its ending is the format. Events: .parquet, .jsonl, .csv. Embeddings: .parquet, .txt. Graph: .graphml, .json."


def export(
    what: Annotated[Literal["events", "embeddings", "graph"], typer.Argument(help="What to write.")] = "events",
    out: Annotated[Path | None, typer.Option(help=_OUT, show_default="events.parquet, and so on")] = None,
    store: StoreOption = None,
    since: Annotated[str | None, typer.Option(help="The earliest time of events or edges.", metavar="TIME")] = None,
    until: Annotated[str | None, typer.Option(help="The latest.", metavar="TIME")] = None,
    dynamic: Annotated[bool, typer.Option("--dynamic", help="JODIE's present vectors, not CTDNE's.")] = False,
) -> None:
    """Write the events, the embeddings or the graph to a file, without erased users. The store may be in use."""

    window = _instant("--since", since, 0.0), _instant("--until", until, math.inf)
    if window[0] > window[1]:
        raise InputError("--since is after --until")
    if what == "embeddings" and (since or until):
        raise InputError("--since and --until apply to events and to the graph")
    if what != "embeddings" and dynamic:
        raise InputError("--dynamic applies to embeddings")
    out = out or Path(f"{what}.graphml" if what == "graph" else f"{what}.parquet")
    with opened(load_settings(store=store)) as source:
        if what == "embeddings":
            written = f"{export_embeddings(source, out, dynamic):,} vectors"
        elif what == "graph":
            written = f"{export_graph(source, out, *window):,} edges"
        else:
            written = f"{export_events(source, out, *window):,} events"
    console.out.print(f"Wrote {written} to {out}.")


def _instant(option: str, given: str | None, otherwise: float) -> float:
    try:
        return otherwise if given is None else parse_timestamp(given)
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None
