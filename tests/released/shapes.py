"""The shape of each stored format, as text: `python -m released.shapes` in `tests/` writes those not yet pinned."""

import dataclasses
import sqlite3
import typing
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np

from nextedge.models.content.term_vectors import fit_term_vectors
from nextedge.models.graphnets.nodes import assignments
from nextedge.models.ranking.scorer import HAND_SET
from nextedge.models.risk import features as risk_features
from nextedge.models.risk.head import Head
from nextedge.models.state.state import State
from nextedge.models.state.version import Version
from nextedge.service.engine.training_job import Job
from nextedge.storage.artifacts import registry
from nextedge.storage.log import backup, records, snapshots, sqlite
from nextedge.storage.log.redis import link
from nextedge.storage.log.redis import store as redis_store
from nextedge.storage.log.store import Entry

FOLDER = Path(__file__).with_name("shapes")


def _type(kind):
    """A type's name, with the fields of each struct or named tuple in it."""
    if isinstance(kind, type) and (issubclass(kind, msgspec.Struct) or hasattr(kind, "_fields")):
        tag = getattr(getattr(kind, "__struct_config__", None), "tag", None) or ""
        hints, fields = typing.get_type_hints(kind), getattr(kind, "_fields", None) or kind.__struct_fields__
        return f"{tag}({', '.join(f'{name}: {_type(hints[name])}' for name in fields)})"
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is np.ndarray:
        return f"array[{_type(typing.get_args(arguments[1])[0])}]"
    if hasattr(origin, "__value__"):  # numpy's alias for an array
        return f"array[{_type(arguments[0])}]"
    if origin is typing.Literal:
        return " | ".join(map(repr, arguments))
    if origin in (typing.Union, type(int | str)):
        return " | ".join(map(_type, arguments))
    return f"{origin.__name__}[{', '.join(map(_type, arguments))}]" if origin else kind.__name__


def _tree(path, value, kind=None):
    """A line for each leaf of a tree of dataclasses and named tuples."""
    if isinstance(value, np.ndarray):
        yield f"{path}: {value.dtype}, {value.ndim} axes"
    elif dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        for name, its in typing.get_type_hints(type(value)).items():
            yield from _tree(f"{path}.{name}", getattr(value, name), its)
    else:
        yield f"{path}: {_type(kind)}"


def _sqlite_schema():
    with TemporaryDirectory() as folder:
        sqlite.SqliteStore(Path(folder)).close()
        with closing(sqlite3.connect(Path(folder) / "log.sqlite")) as log:
            return [sql for (sql,) in log.execute("SELECT sql FROM sqlite_schema ORDER BY name")]


def _model():
    tensors = Version(
        ranker=HAND_SET,
        goals={"purchase": HAND_SET},
        spares={"": HAND_SET},
        terms=fit_term_vectors(np.ones((2, 1), np.uint32), np.ones((2, 64), np.float32)),
    ).tensors()
    return [
        *(f"{name}: {tensor.dtype}, {tensor.ndim} axes" for name, tensor in sorted(tensors.items())),
        f"facts: {tensors['facts'].tobytes().decode()}",
        f"description: {_type(registry.Description)}",
        f"risk head: {_type(Head)} on {risk_features.COLUMNS} features",
    ]


def shapes():
    """By the file that pins it, whose name ends in the format's number."""
    lines = {
        f"record-{records.FORMAT}": sorted(map(_type, typing.get_args(records.Record))),
        f"sqlite-{sqlite.FORMAT}": _sqlite_schema(),
        f"redis-{redis_store.FORMAT}": link._KEYS,
        f"model-{registry.FORMAT}": _model(),
        f"backup-{backup.FORMAT}": [repr(backup._SIGNATURE), backup._FRAME.format, _type(backup._Blob), _type(Entry)],
        f"classes-{assignments.FORMAT}": [_type(assignments.Facts), _type(assignments.Assignments)],
        f"job-{Job().format}": [_type(Job)],
        f"snapshot-{snapshots.FORMAT}": list(_tree("state", State())),
    }
    return {FOLDER / f"{name}.txt": "\n".join(text) + "\n" for name, text in lines.items()}


if __name__ == "__main__":
    for path, shape in shapes().items():
        if not path.exists():
            path.write_text(shape)
