"""Every speed goal beside its baseline: `python -m benchmarks DATA` rewrites the table in docs/performance.md."""

import argparse
import re
from importlib import import_module
from pathlib import Path

from .rows import HEADER, line

PARTS = "serving", "jodie_speed", "ctdne_speed", "scale"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("data", type=Path, help="holds the interaction sets, and the folder networks/")
data, lines = parser.parse_args().data, [HEADER]
for part in PARTS:
    for row in import_module(f"benchmarks.{part}").measure(data):
        lines.append(line(row))
        print(lines[-1], flush=True)
table = re.compile(rf"{re.escape(HEADER)}(\n\|.*)*")
PAGE.write_text(table.sub(lambda _: "\n".join(lines), PAGE.read_text(encoding="utf-8"), count=1), encoding="utf-8")
