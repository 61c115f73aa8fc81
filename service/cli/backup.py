"""`nextedge backup` and `nextedge restore`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from ...storage.errors import InputError
from .console import out
from .options import StoreOption
from .stores import opened
lazy from ...storage.log.backup import Backup, back_up
lazy from ...storage.log.locations import open_back_end
lazy from ..settings import load_settings


def backup(
    file: Annotated[Path | None, typer.Argument(help="The file to write.")] = None,
    to: Annotated[Path | None, typer.Option("--out", help="The same as FILE.")] = None,
    store: StoreOption = None,
) -> None:
    """Write the log and the models to one file. The store may be in use."""

    path = file or to
    if path is None or (file and to):
        raise InputError("give the file to write once: nextedge backup FILE")
    with opened(load_settings(store=store)) as source:
        contents = back_up(source, path)
    out.print(f"Wrote {contents.entries:,} log entries and {contents.blobs:,} model files to {path}.")


def restore(file: Annotated[Path, typer.Argument(help="A backup.")], store: StoreOption = None) -> None:
    """Fill an empty store, of either kind, from a backup: all of it or nothing."""

    location, checked = load_settings(store=store).store, Backup(file)
    with closing(open_back_end(location)) as target:
        checked.restore(target)
    out.print(f"Restored {checked.contents.entries:,} log entries and {checked.contents.blobs:,} model files.")
