"""Where results may be written. A name's ending chooses the format."""

from collections.abc import Collection, Iterable
from pathlib import Path

from ..errors import InputError

TABLES = ".parquet", ".jsonl", ".ndjson", ".csv"
VECTORS = ".parquet", ".txt", ".vec", ".emb"
GRAPHS = ".graphml", ".json"
PLOTS = ".png", ".svg", ".pdf"


def check_destination(path: Path, endings: Collection[str], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse a file that could not be written, or is one of the `inputs`, before the long work that would fill it."""
    if path.suffix.lower() not in endings:
        raise InputError(f"{path}: the name must end in {', '.join(endings)}")
    if path.is_dir():
        raise InputError(f"{path} is a folder")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if path.exists() and any(given and given.exists() and path.samefile(given) for given in inputs):
        raise InputError(f"{path} is also an input, which writing would overwrite")
