"""`nextedge import`."""

import atexit
import gc
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from ...storage.errors import InputError
from ..engine.reload import wait_until_served
from . import columns as named
from .console import notes, out, progress_bars
from .options import Encoding, Guests, SkipBad, SqlQuery, StoreOption
from .stores import opened
lazy from ...storage.artifacts.retention import announced_retention
lazy from ...storage.files.cells import Known
lazy from ...storage.files.events import EventFile, read_events
lazy from ...storage.files.items import ItemFile, read_items
lazy from ...storage.files.sources import FileSource
lazy from ...storage.log.store import Store
lazy from ..jobs.holdings import Holdings
lazy from ..jobs.importing import EventImport, ItemImport, history_of, imports_of, undo_imports
lazy from ..settings import Settings, load_settings
lazy from .preview import describe_events, describe_items

_FILES = "CSV, TSV, an edge list, JSON Lines, Parquet or a workbook, gzipped or not; or a folder or glob of them."


def import_file(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help=_FILES, show_default=False)],
    store: StoreOption = None,
    items: Annotated[bool, typer.Option("--items", help="The file is a catalogue, not events.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what was understood, and store nothing.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back what importing this file added.")] = False,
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
    order_column: named.OrderColumn = None,
    visitor_column: named.VisitorColumn = None,
    label_column: named.LabelColumn = None,
    id_column: named.IdColumn = None,
    feature_column: named.FeatureColumns = None,
    time_format: named.TimeFormat = None,
) -> None:
    """Load a history of events, or a catalogue: all of it or nothing. The store may be in use."""
    columns = named.columns_of(locals())
    gc.set_threshold(1_000_000)  # rows make no cycles, and looking for them would take a fifth of the time
    atexit.register(gc.freeze)

    settings, source = load_settings(store=store), FileSource(files, encoding, query)
    if undo:
        _undo(source, settings, items, dry_run)
    elif items:
        _import(read_items(source, columns, skip_bad, _float_ids_in(settings)), settings, dry_run)
    else:
        _import(read_events(source, columns, skip_bad, guest or (), _float_ids_in(settings)), settings, dry_run)


def _import(file: EventFile | ItemFile, settings: Settings, dry_run: bool) -> None:
    job: EventImport | ItemImport
    with _store(settings, create=not dry_run) as store:
        with history_of(store):
            if isinstance(file, ItemFile):
                job, what = ItemImport(store, file), f"{len(file):,} items"
                _show(describe_items(job), dry_run)
            else:
                job = EventImport(store, file)
                what, meanings = f"{job.rows:,} events", job.holdings.graph.meanings.updated(settings.event_types)
                retention = (announced_retention(store) if store else None) or settings.retention_days
                _show(describe_events(job, meanings, retention), dry_run)
            if store is None or dry_run:
                return out.print(f"Dry run: {what} would be imported. Nothing was stored.")
            if isinstance(job, EventImport) and not job.rows and not job.links:
                return out.print("The store already holds these events. Nothing was added.")
            with progress_bars() as progress:
                offset = job.run(store, progress)
        wait_until_served(store, offset)
    out.print(f"Imported {what}.")


def _undo(source: FileSource, settings: Settings, items: bool, dry_run: bool) -> None:
    with opened(settings) as store:
        with history_of(store):
            found = imports_of(store, source, items)
            rows, kind = sum(each.rows for each in found), "items" if found[0].catalogue else "events"
            what = f"the import of {source.name}" + (f" ({rows:,} {kind})" if rows else "")
            if dry_run:
                return out.print(f"Dry run: {what} would be undone. Nothing was changed.")
            offset = undo_imports(store, found)
        wait_until_served(store, offset)
    out.print(f"Undid {what}.")


def _show(lines: Iterable[str], dry_run: bool) -> None:
    console = out if dry_run else notes
    for line in lines:
        console.print(line.encode(console.encoding, "backslashreplace").decode(console.encoding))


def _store(settings: Settings, create: bool) -> AbstractContextManager[Store | None]:
    """The open store, or None if there is none yet and `create` is false."""
    try:
        return opened(settings, create)
    except InputError:
        if create:
            raise
        return nullcontext()


def _float_ids_in(settings: Settings) -> Known:
    """A look-up of the store's IDs that end in `.0`. It reads the store at its first call, which few files need."""

    @cache
    def holdings() -> Holdings:
        with _store(settings, create=False) as store:
            return Holdings(store)

    return cache(lambda field: holdings().float_ids(field))
