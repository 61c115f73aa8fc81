"""The interaction sets of a data folder, read as `nextedge evaluate` reads them."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from nextedge.service.jobs.evaluation import ledger_of
from nextedge.storage.files.events import read_events
from nextedge.storage.files.items import read_items
from nextedge.storage.ledger.ledger import Ledger

SETS = "wikipedia", "ml-100k", "yoochoose-100k"


def data_file(folder: Path, name: str) -> Path:
    if not (paths := sorted(folder.glob(f"{name}.csv*"))):
        raise SystemExit(f"there is no {name}.csv in {folder}")
    return paths[0]


def read_set(folder: Path, name: str, with_items: bool = False) -> Ledger:
    items = read_items(data_file(folder, f"{name}.items")) if with_items else ()
    return ledger_of(read_events(data_file(folder, name)), {}, items)


def chosen_sets(description: str, default: tuple[str, ...] = SETS) -> Iterator[tuple[str, Ledger]]:
    """Those that the command line names, one at a time."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds NAME.csv or NAME.csv.gz")
    parser.add_argument("--sets", nargs="+", default=default, metavar="NAME")
    options = parser.parse_args()
    for name in options.sets:
        yield name, read_set(options.folder, name)
