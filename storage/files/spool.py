"""Data frames set aside for a later pass: in memory while they are small, and then in a temporary file."""

import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import polars as pl

from ..errors import InputError

IN_MEMORY = 128 * 2**20  # bytes that one spool keeps before it moves them all to disk
_SPARE = 64 * 2**20  # bytes of the disk that are left alone, since a server may be writing to it


class Spool:
    """Frames come back in the order in which they were added under a key. The file has no name, so none is left."""

    def __init__(self) -> None:
        self.rows = self.size = 0  # `size` is in bytes of memory, were all frames loaded
        self._frames: dict[Any, list[pl.DataFrame | tuple[int, int]]] = {}
        self._file: IO[bytes] | None = None

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for key in self._frames:
            yield from self.frames(key)

    @property
    def keys(self) -> list[Any]:
        return list(self._frames)

    def add(self, frame: pl.DataFrame, key: Any = 0) -> None:
        self.rows += len(frame)
        self.size += max(int(frame.estimated_size()), 12 * frame.height * frame.width)
        if self.size > IN_MEMORY and self._file is None:
            for frames in self._frames.values():
                frames[:] = [self._written(each) for each in frames if isinstance(each, pl.DataFrame)]
        self._frames.setdefault(key, []).append(frame if self.size <= IN_MEMORY else self._written(frame))

    def scatter(self, frame: pl.DataFrame, keys: pl.Series) -> None:
        """Add each row under its own key."""
        parts = frame.with_columns(_key=keys).partition_by("_key", as_dict=True, include_key=False)
        for (key,), part in parts.items():
            self.add(part, key)

    def frames(self, key: Any) -> Iterator[pl.DataFrame]:
        for frame in self._frames.get(key, ()):
            if isinstance(frame, pl.DataFrame):
                yield frame
            elif self._file:
                yield pl.read_ipc(io.BytesIO(os.pread(self._file.fileno(), *frame)))

    def _written(self, frame: pl.DataFrame) -> tuple[int, int]:
        """The frame's length and place in the file."""
        buffer = io.BytesIO()
        frame.write_ipc(buffer, compression="lz4")
        with room_on_disk():
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.tell()
            self._file.write(buffer.getbuffer())
            self._file.flush()
        return buffer.getbuffer().nbytes, start


@contextmanager
def room_on_disk() -> Iterator[None]:
    """Around a write to the temporary folder."""
    folder = tempfile.gettempdir()
    try:
        if shutil.disk_usage(folder).free < _SPARE:
            raise OSError(0, "it is nearly full")
        yield
    except OSError as error:
        raise InputError(f"no room to unpack it in {folder} ({error.strerror}): set TMPDIR to a larger disk") from None
