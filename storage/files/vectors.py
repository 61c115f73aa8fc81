"""Writes named vectors for other programs to read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..errors import InputError
from ..system.atomic import replacing

Texts = Sequence[str] | pl.Series

_PARQUET = ".parquet"
_BLOCK = 2**14


def check_names(path: Path, names: Texts) -> None:
    """Refuse what `write_vectors` would refuse, so that a caller can find out before long work."""
    ids = pl.Series(names, dtype=pl.String)
    if path.suffix.lower() != _PARQUET and len(spaced := ids.filter(ids.str.contains(r"[\s\x1c-\x1f]"))):
        raise InputError(f"the ID {spaced[0]!r} has white space, which word2vec text cannot hold: write {_PARQUET}")


def write_vectors(path: Path, names: Texts, vectors: NDArray[np.float32], kinds: Texts | None = None) -> None:
    """Write a row of `vectors` for each name, whole or not at all. `kinds` is "user" or "item" for each row.

    Parquet has the columns `kind` (if given), `id` and `vector`. In word2vec text a row's word is `kind:id`, or `id`.
    """
    check_names(path, names)
    labels = {"id": names} if kinds is None else {"kind": kinds, "id": names}
    frame = pl.DataFrame({name: pl.Series(texts, dtype=pl.String) for name, texts in labels.items()})
    frame = frame.hstack([pl.Series("vector", vectors, dtype=pl.Array(pl.Float32, vectors.shape[1]))])
    with replacing(path) as scratch:
        if path.suffix.lower() == _PARQUET:
            frame.write_parquet(scratch)
        else:
            _write_word2vec(scratch, frame, vectors.shape[1])


def _write_word2vec(path: Path, frame: pl.DataFrame, dimensions: int) -> None:
    fields = pl.concat_str(pl.exclude("vector"), separator=":"), pl.col("vector").arr.to_struct().struct.unnest()
    with path.open("wb") as file:
        file.write(f"{len(frame)} {dimensions}\n".encode())
        for block in frame.iter_slices(_BLOCK):
            block.select(fields).write_csv(file, include_header=False, separator=" ", quote_style="never")
