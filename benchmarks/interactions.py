"""The interaction sets of a data folder, read as `nextedge evaluate` reads them."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from nextedge.service.jobs.evaluation import ledger_of
from nextedge.storage.files.events import read_events
from nextedge.storage.ledger import Ledger

SETS = "wikipedia", "ml-100k", "yoochoose-100k"


def chosen_sets(description: str) -> Iterator[tuple[str, Ledger]]:
    """Those that the command line names, one at a time."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="holds NAME.csv or NAME.csv.gz")
    parser.add_argument("--sets", nargs="+", default=SETS, metavar="NAME")
    options = parser.parse_args()
    for name in options.sets:
        if not (paths := sorted(options.folder.glob(f"{name}.csv*"))):
            parser.error(f"there is no {name}.csv in {options.folder}")
        yield name, ledger_of(read_events(paths[0]), {})
