"""`nextedge import`."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...storage.errors import InputError
from ...storage.files.columns import Columns
from . import columns as named
from .console import notes, out, progress_bars
from .options import Encoding, Guests, Query, SkipBad, StoreOption
from .stores import opened

if TYPE_CHECKING:
    from ...storage.files.cells import Known
    from ...storage.files.events import EventFile
    from ...storage.files.items import ItemFile
    from ...storage.files.sources import FileSource
    from ...storage.log.store import Store

_FILES = "CSV, TSV, an edge list, JSON Lines, Parquet or a workbook, gzipped or not; or a folder or glob of them."


def import_file(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help=_FILES, show_default=False)],
    store: StoreOption = None,
    items: Annotated[bool, typer.Option("--items", help="The file is a catalogue, not events.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what was understood, and store nothing.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back what importing this file added.")] = False,
    skip_bad: SkipBad = False,
    encoding: Encoding = "utf-8",
    query: Query = None,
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
    gc.set_threshold(1_000_000)  # rows make no cycles, and looking for them would take a fifth of the time
    atexit.register(gc.freeze)
    from ...storage.files.events import read_events
    from ...storage.files.items import read_items
    from ...storage.files.sources import FileSource

    source = FileSource(files, encoding, query)
    if undo:
        return _undo(source, store, items, dry_run)
    chosen = user_column, item_column, time_column, type_column, value_column, label_column, id_column
    columns = Columns(
        *chosen, feature_column, time_format, rating_column, order_column, quantity_column, visitor_column
    )
    if items:
        _import_items(read_items(source, columns, skip_bad, _float_ids_in(store)), store, dry_run)
    else:
        _import_events(read_events(source, columns, skip_bad, guest or (), _float_ids_in(store)), store, dry_run)


def _import_events(file: EventFile, location: str | None, dry_run: bool) -> None:
    from ...storage.artifacts.retention import announced_retention
    from ..engine.handover import wait_until_served
    from ..jobs.importing import EventImport, history_of
    from ..settings import load_settings
    from .preview import describe_events

    settings = load_settings(store=location)
    with _store(location, create=not dry_run) as store:
        with history_of(store):
            job = EventImport(store, file)
            meanings = job.holdings.graph.meanings.updated(settings.event_types)
            retention = (announced_retention(store) if store else None) or settings.retention_days
            _show(describe_events(job, meanings, retention), dry_run)
            if store is None or dry_run:
                return out.print(f"Dry run: {job.rows:,} events would be imported. Nothing was stored.")
            if not job.rows and not job.links:
                return out.print("The store already holds these events. Nothing was added.")
            with progress_bars() as progress:
                offset = job.run(store, progress)
        wait_until_served(store, offset)
    out.print(f"Imported {job.rows:,} events.")


def _import_items(file: ItemFile, location: str | None, dry_run: bool) -> None:
    from ..engine.handover import wait_until_served
    from ..jobs.importing import ItemImport, history_of
    from .preview import describe_items

    with _store(location, create=not dry_run) as store:
        with history_of(store):
            job = ItemImport(store, file)
            _show(describe_items(job), dry_run)
            if store is None or dry_run:
                return out.print(f"Dry run: {len(file):,} items would be imported. Nothing was stored.")
            with progress_bars() as progress:
                offset = job.run(store, progress)
        wait_until_served(store, offset)
    out.print(f"Imported {len(file):,} items.")


def _undo(source: FileSource, location: str | None, items: bool, dry_run: bool) -> None:
    from ..engine.handover import wait_until_served
    from ..jobs.importing import history_of, imports_of, undo_imports

    with opened(location) as store:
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


@contextmanager
def _store(location: str | None, create: bool) -> Iterator[Store | None]:
    """None if there is no store yet and none is to be made."""
    with ExitStack() as stack:
        store = None
        with suppress(*(() if create else (InputError,))):
            store = stack.enter_context(opened(location, create))
        yield store


def _float_ids_in(location: str | None) -> Known:
    """The store is read only if the file has such IDs."""
    from ..jobs.holdings import Holdings

    @cache
    def holdings() -> Holdings:
        with _store(location, create=False) as store:
            return Holdings(store)

    return cache(lambda field: holdings().float_ids(field))
