"""`nextedge evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ...storage.errors import InputError
from ...storage.files.destinations import PLOTS, check_destination
from . import columns as named
from .console import notes, progress_bars
from .options import DeviceOption, EncoderOption, Encoding, EventTypesOption, Guests, Seed, SkipBad, SqlQuery
lazy from ...models.evaluation import protocol
lazy from ...storage.feedback import Meanings
lazy from ...storage.files.events import read_events
lazy from ...storage.files.items import read_items
lazy from ...storage.files.sources import FileSource
lazy from ..jobs import evaluation
lazy from ..settings import load_settings
lazy from .preview import rating_rules
lazy from .scorecard import print_tables, save_plot


def evaluate(
    file: Annotated[Path, typer.Argument(help="Events, in any form that import reads.")],
    items: Annotated[Path | None, typer.Option(help="A catalogue, in any form that import --items reads.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of tables.")] = False,
    plot: Annotated[Path | None, typer.Option(help="Save a chart: .png, .svg or .pdf.")] = None,
    k: Annotated[int, typer.Option("--k", "-k", min=1, max=100, help="For recall, NDCG and coverage.")] = 10,
    sample: Annotated[int, typer.Option(min=1, help="The most test events to ask about; all are applied.")] = 20_000,
    validation: Annotated[bool, typer.Option(help="Test on the middle 10%, for choosing settings.")] = False,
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
    """Train on the first 80% of a file, and measure how well each event of the last 10% is predicted."""
    columns = named.columns_of(locals())

    if plot:
        check_destination(plot, PLOTS, [file, items])
    if store and encoder:
        raise InputError("--encoder: with --store nothing is trained; the live version is tested as it is")
    settings = load_settings(event_types=event_types, encoder=encoder, sequence=False, device=device)
    events = read_events(FileSource([file], encoding, query), columns, skip_bad, guest or ())
    notes.print(named.mapping_line(events.mapping))
    for line in *rating_rules(events, Meanings().updated(settings.event_types)), *events.report.lines():
        notes.print(line)

    catalogue = read_items(FileSource([items], encoding), skip_bad=skip_bad) if items else None
    for line in (named.mapping_line(catalogue.mapping), *catalogue.report.lines()) if catalogue else ():
        notes.print(line)

    ledger = evaluation.ledger_of(events, settings.event_types, catalogue or ())
    del events
    with progress_bars() as progress:
        if store:
            versions = evaluation.stored_version(store, ledger, validation)
        else:
            versions = evaluation.trained_versions(ledger, settings.networks, seed, progress)
        report = protocol.evaluate(ledger, versions, k=k, sample=sample, validation=validation, progress=progress)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        print_tables(report)
    if plot:
        save_plot(report, plot)
