"""Compiled kernels on disk, each in a file that is named by a hash of all that it was compiled from.

numba's own cache looks only at the file that defines a kernel. It would run old machine code after a change to a
function or constant that the kernel takes from another file.
"""

import ast
import logging
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir
from xxhash import xxh3_128

from ..system.atomic import replacing

MAX_BYTES = 64 * 2**20  # of a folder; the files that were used longest ago make room
_FOLDER = "nextedge-kernels"
_PACKAGE = __name__.partition(".")[0]
_ROOT = Path(__file__).parents[__name__.count(".") - 1]
_CHECKSUM_BYTES = 16
_DEFINITION = re.compile(rb"\n\n(?:@|class |def |async def )")
_VERSIONS = sys.version, numba.__version__, llvmlite.__version__, np.__version__
# Those of numba's settings that change the machine code.
_SETTINGS = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "ENABLE_AVX",
    "EXTEND_VARIABLE_LIFETIMES",
    "FULL_TRACEBACKS",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
)


class KernelCache(NullCache):  # type: ignore[misc]
    """The cache of one kernel. A file that is absent, damaged or cannot be written only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        # Read at import, since an upgrade may replace the files before this process compiles what it imported.
        self._sources = _hash_sources(Path(function.__code__.co_filename), function.__globals__["__package__"])

    def load_overload(self, arguments: tuple[Any, ...], context: Any) -> Any:
        rtsys.initialize(context)  # all that machine code needs of `context.refresh()`, which imports the compiler
        name = self._file_name(arguments, context.codegen())
        for folder in _folders():
            if compiled := _read(folder / name):
                return CompileResult._rebuild(context, *pickle.loads(compiled))
        return None

    def save_overload(self, arguments: tuple[Any, ...], result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses that only this process can use
            return
        name, compiled = self._file_name(arguments, result.codegen), dumps(result._reduce())
        for folder in _folders():
            with suppress(OSError):
                return _write(folder / name, compiled)
        _warn_once()

    def _file_name(self, arguments: tuple[Any, ...], codegen: Any) -> str:
        settings = [getattr(numba.config, name) for name in _SETTINGS]
        key = self._sources, list(map(_layout, arguments)), codegen.magic_tuple(), settings, _VERSIONS
        return f"{self._name}-{xxh3_128(repr(key).encode()).hexdigest()}"


def _layout(kind: Any) -> object:
    """A numba type in full. Its own name leaves out the module and the fields of a named tuple."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class, kind.fields, list(map(_layout, kind))
    return list(map(_layout, kind)) if isinstance(kind, numba.types.BaseTuple) else str(kind)


@cache
def _hash_sources(path: Path, package: str) -> str:
    """A hash of a module and of every module of nextedge that it imports, directly or through others."""
    hashes, waiting = {}, [(path, package)]
    while waiting:
        if (module := waiting.pop()) not in hashes:
            hashes[module], imported = _scan(*module)
            waiting += imported
    return xxh3_128(repr(list(hashes.values())).encode()).hexdigest()


@cache
def _scan(path: Path, package: str) -> tuple[str, list[tuple[Path, str]]]:
    """A module's hash, and the file and package of each module of nextedge that it imports."""
    source, imported = path.read_bytes(), []
    for name in _imported_names(source, package):
        top, *parts = name.split(".")
        if top == _PACKAGE and parts:
            stem = _ROOT.joinpath(*parts)
            imported += [(stem / "__init__.py", name), (stem.with_suffix(".py"), name.rpartition(".")[0])]
    return xxh3_128(source).hexdigest(), [module for module in imported if module[0].is_file()]


def _imported_names(source: bytes, package: str) -> Iterator[str]:
    """Every dotted name that may be a module, from above the first definition, where ruff keeps a module's imports."""
    for node in ast.walk(ast.parse(_DEFINITION.split(source, 1)[0])):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (module := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _folders() -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, _FOLDER)]
    return [Path(__file__).with_name("__pycache__") / _FOLDER, Path(user_cache_dir(_FOLDER))]


def _read(path: Path) -> bytes | None:
    content = b""
    with suppress(OSError):
        content = path.read_bytes()
        path.touch()
    checksum, compiled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return compiled if checksum == xxh3_128(compiled).digest() else None


def _write(path: Path, compiled: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    _make_room(path.parent, _CHECKSUM_BYTES + len(compiled))
    with replacing(path, durable=False) as scratch:
        scratch.write_bytes(xxh3_128(compiled).digest() + compiled)


def _make_room(folder: Path, needed: int) -> None:
    files = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # other processes write here too
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        needed += size
        if needed > MAX_BYTES:
            path.unlink(missing_ok=True)


@cache
def _warn_once() -> None:
    logging.getLogger(_PACKAGE).warning(
        "cannot write to %s, so each start compiles the kernels again; set NUMBA_CACHE_DIR to a folder with room",
        " or ".join(map(str, _folders())),
    )
