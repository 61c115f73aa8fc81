"""`nextedge evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...storage.errors import InputError
from ...storage.files.destinations import PLOTS, check_destination
from . import columns as named
from .console import notes, progress_bars
from .options import DeviceOption, EncoderOption, Encoding, EventTypesOption, Guests, Seed, SkipBad, SqlQuery
lazy from ...models.evaluation import papers, stream
lazy from ...storage.feedback import Meanings
lazy from ...storage.files.events import read_events
lazy from ...storage.files.items import read_items
lazy from ...storage.files.sources import FileSource
lazy from ..jobs import evaluation
lazy from ..settings import load_settings
lazy from .preview import rating_rules
lazy from .scorecard import print_figures, print_tables, save_plot

Protocol = Literal["stream", "leave-one-out", "sessions", "tgb"]
_STREAM_SAMPLE = 20_000


def evaluate(
    file: Annotated[Path, typer.Argument(help="Events, in any form that import reads.")],
    protocol: Annotated[Protocol, typer.Option(help="How the file is split, and what is asked.")] = "stream",
    items: Annotated[Path | None, typer.Option(help="A catalogue, in any form that import --items reads.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Save a chart: .png, .svg or .pdf.")] = None,
    k: Annotated[
        int | None,
        typer.Option("--k", "-k", min=1, max=100, help="The cut of the metrics.", show_default="10; 20 for sessions"),
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(min=1, help="The most test events to ask about.", show_default="all; 20,000 for stream"),
    ] = None,
    validation: Annotated[bool, typer.Option(help="Test on events before the test's, for choosing settings.")] = False,
    store: Annotated[str | None, typer.Option(help="Test this store's live version, and train nothing.")] = None,
    event_types: EventTypesOption = None,
    encoder: EncoderOption = None,
    device: DeviceOption = None,
    seed: Seed = 0,
    skip_bad: SkipBad = False,
    encoding: Encoding = "utf-8",
    query: SqlQuery = None,
    guest: Guests = None,
    user_column: named.UserColumn = None,
    item_column: named.ItemColumn = None,
    time_column: named.TimeColumn = None,
    type_column: named.TypeColumn = None,
    value_column: named.ValueColumn = None,
    rating_column: named.RatingColumn = None,
    quantity_column: named.QuantityColumn = None,
    feature_column: named.FeatureColumns = None,
    time_format: named.TimeFormat = None,
) -> None:
    """Train on part of a file, and measure how well the rest is predicted."""
    columns, k = named.columns_of(locals()), k or (20 if protocol == "sessions" else 10)

    allowed = {"stream": ("--items", "--plot", "--store"), "tgb": ("--items",)}.get(protocol, ())
    for option, value in {"--items": items, "--plot": plot, "--store": store}.items():
        if value and option not in allowed:
            raise InputError(f"{option}: it does not go with --protocol {protocol}")
    if plot:
        check_destination(plot, PLOTS, [file, items])
    if store and encoder:
        raise InputError("--encoder: with --store nothing is trained; the live version is tested as it is")
    settings = load_settings(event_types=event_types, encoder=encoder, sequence=False, device=device)
    events = read_events(source := FileSource([file], encoding, query), columns, skip_bad, guests := guest or ())
    notes.print(named.mapping_line(events.mapping))
    for line in *rating_rules(events, Meanings().updated(settings.event_types)), *events.report.lines():
        notes.print(line)

    catalogue = read_items(FileSource([items], encoding), skip_bad=skip_bad) if items else None
    for line in (named.mapping_line(catalogue.mapping), *catalogue.report.lines()) if catalogue else ():
        notes.print(line)

    ledger = evaluation.ledger_of(events, settings.event_types, catalogue or ())
    split_column, most = next((name for name in events.unused if name.lower() == "split"), None), sample or len(events)
    del events
    with progress_bars() as progress:
        if protocol == "stream":
            if store:
                versions = evaluation.stored_version(store, ledger, validation)
            else:
                versions = evaluation.trained_versions(ledger, settings.networks, seed, progress)
            most = sample or _STREAM_SAMPLE
            report = stream.evaluate(ledger, versions, k=k, sample=most, validation=validation, progress=progress)
        else:
            if protocol == "sessions":
                as_types = split_column and read_events(source, replace(columns, type=split_column), skip_bad, guests)
                tested = evaluation.tested_by_split(as_types) if as_types else None
                split = papers.sessions(ledger.graph, tested, k, most, validation)
            elif protocol == "tgb":
                split = papers.tgb(ledger, most, validation)
            else:
                split = papers.leave_one_out(ledger.graph, most, validation)
            report = evaluation.by_paper(split, k, settings.networks, seed, progress)
    if as_json:
        print(json.dumps({"protocol": protocol} | report, indent=2))
    else:
        (print_tables if protocol == "stream" else print_figures)(report)
    if plot:
        save_plot(report, plot)
