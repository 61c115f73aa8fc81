"""`nextedge check`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from ...storage.errors import FormatError
from ...storage.log.store import PATIENCE
from ..engine.reload import wait_until_served
from .console import out
from .options import StoreOption
lazy from ...storage.log.locations import open_back_end
lazy from ...storage.log.records import kind_of
lazy from ..jobs.checking import RESCUED, Findings, examine, set_aside
lazy from ..settings import load_settings

_ASIDE = "A new folder for what --repair sets aside. Erasure does not reach it."


def check(
    store: StoreOption = None,
    repair: Annotated[bool, typer.Option("--repair", help="Set aside what is damaged, and go on without it.")] = False,
    aside: Annotated[Path | None, typer.Option(help=_ASIDE, show_default="./nextedge-damaged/TIME")] = None,
) -> None:
    """Verify every record and model of a store. The exit status is 1 if damage remains. The store may be in use."""

    settings = load_settings(store=store)
    with closing(open_back_end(settings.store, create=False)) as source:
        with source.lease("history", PATIENCE):
            _show(findings := examine(source))
            if findings.sound:
                return out.print("Nothing is damaged.")
            if not repair:
                raise FormatError("the store is damaged: restore a backup, or set the damage aside with --repair")
            aside = aside or Path("nextedge-damaged", time.strftime("%Y%m%d-%H%M%S"))
            offset = set_aside(source, findings, settings.snapshots or source.folder, aside)
        wait_until_served(source, offset)
    out.print(f"What was damaged is now in {aside}, and the store goes on without it.")
    if (aside / RESCUED).exists():
        out.print(
            f"The snapshot's events are saved. To add those that the log lacks: nextedge import {aside / RESCUED}"
        )


def _show(findings: Findings) -> None:
    out.print(f"Read {findings.records:,} records.")
    if findings.unchecked:
        out.print(f"{findings.unchecked:,} are in format 1, which has no checksum; `nextedge compact` gives them one.")
    for offset, payload, reason, mended in findings.damaged:
        kind = kind_of(mended or payload)
        out.print(f"The record at offset {offset} is damaged: {reason}. Its kind reads {kind!a:.40}.")
        if mended:
            out.print("  One bit has flipped, which --repair puts right.")
        elif kind != "Events":
            out.print("  Once it is set aside, repeat what it did: an erasure, an undoing or an import would be void.")
    for version in findings.models:
        out.print(f"Model {version} is damaged.")
    if lost := findings.missing:
        out.print(f"The log has lost its end, from offset {lost[0]} to offset {lost[-1]}.")
