"""Files that are either whole or absent."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a scratch path to write, which takes the place of `path` if the block succeeds."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {path.parent} does not exist")
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        yield scratch
        if durable:
            _sync(scratch)
        scratch.replace(path)
        if durable:
            _sync(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):  # on macOS, fsync leaves the bytes in the drive's cache
            with suppress(OSError):  # some file systems have nothing stronger
                fcntl.fcntl(descriptor, full_sync)
    finally:
        os.close(descriptor)
