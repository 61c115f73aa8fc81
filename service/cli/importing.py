"""`nextedge import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...storage.files.columns import Columns
from . import columns as named
from .console import notes, out, progress_bars
from .options import SkipBad, StoreOption
from .stores import opened

if TYPE_CHECKING:
    from ...storage.files.events import EventFile


def read_and_report(file: Path, columns: Columns, skip_bad: bool) -> "EventFile":
    from ...storage.files.events import read_events

    events = read_events(file, columns, skip_bad)
    named.show_mapping(events.mapping)
    if events.skipped.count:
        notes.print(f"Skipped {events.skipped.count:,} bad rows:", *events.skipped.messages, sep="\n  ")
    return events


def import_file(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, an edge list, JSON Lines or Parquet, gzipped or not.")],
    store: StoreOption = None,
    items: Annotated[bool, typer.Option("--items", help="The file is a catalogue, not events.")] = False,
    skip_bad: SkipBad = False,
    user_column: named.UserColumn = None,
    item_column: named.ItemColumn = None,
    time_column: named.TimeColumn = None,
    type_column: named.TypeColumn = None,
    value_column: named.ValueColumn = None,
    label_column: named.LabelColumn = None,
    id_column: named.IdColumn = None,
    feature_column: named.FeatureColumns = None,
    time_format: named.TimeFormat = None,
) -> None:
    """Load a history of events, or a catalogue: all of it or nothing. The store may be in use."""
    from ...storage.files.items import read_items
    from ..engine.handover import wait_until_served
    from ..jobs.importing import AlreadyImportedError, import_events, import_items

    if items:
        catalogue = read_items(file, item_column)
        named.show_mapping(catalogue.mapping)
        with opened(store, create=True) as target, progress_bars() as progress:
            wait_until_served(target, import_items(target, catalogue, progress))
        return out.print(f"Imported {len(catalogue.items):,} items.")
    chosen = user_column, item_column, time_column, type_column, value_column, label_column, id_column
    events = read_and_report(file, Columns(*chosen, feature_column, time_format), skip_bad)
    try:
        with opened(store, create=True) as target, progress_bars() as progress:
            wait_until_served(target, import_events(target, events, progress))
    except AlreadyImportedError:
        return out.print("This file has been imported before. Nothing was added.")
    out.print(f"Imported {len(events.frame):,} events.")
