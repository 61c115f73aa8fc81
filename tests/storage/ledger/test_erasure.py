"""Erasure reaches every kind of record, and every field that can hold a user's ID."""

from contextlib import closing
from typing import get_args, get_type_hints

import msgspec
import numpy as np
import pytest

from nextedge.storage.ids import digest
from nextedge.storage.ledger.compaction import compact
from nextedge.storage.log import records
from nextedge.storage.log.records import Events, Holds, Record
from nextedge.storage.log.sqlite import SqliteStore
from nextedge.storage.log.store import entries

MARK = "marked-person"
USER, VISITOR, OTHER = f"{MARK}-user", f"{MARK}-visitor", "somebody-else"

# For each kind: an example, and its fields of text that never hold a user's ID. All its other text bears the mark.
EXAMPLES = [
    (Events([USER, OTHER], [USER, "i"], np.full(2, 2.0), types=[USER, ""], orders=[USER, ""]), "batch"),
    (records.Items([records.Item("i")]), "items batch"),
    (records.DeleteItem("i"), "item"),
    (records.SetScenario("home", b"{}"), "name definition"),
    (records.Labels([USER, OTHER], [2.0, 2.0], [1, 1]), ""),
    (records.Merge(VISITOR, USER, 2.0), "batch"),
    (records.Erase(2.0, USER), ""),
    (records.TrainingRequested("job"), "job"),
    (records.TrainingEnded(1, 1, 2.0), ""),
    (records.Schema(roles={"view": "context"}), "roles negative_below"),
    (records.Imported("batch"), "batch digest negative_below name"),
    (records.Activate("v1"), "version alongside"),
    (records.Reorder(), ""),
    (records.Compacted(0, 2.0, 0.0), ""),
    (records.ClockWentBack(2.0), ""),
    (records.DeleteEvents([digest(USER)], until=0.5), ""),
    (records.UndoMerge(digest(VISITOR), 0.0), ""),
    (records.UndoImport("batch"), "batch"),
]
BY_KIND = {type(record): (record, set(others.split())) for record, others in EXAMPLES}


def can_hold_text(hint):
    if isinstance(hint, type) and issubclass(hint, msgspec.Struct):
        return any(map(can_hold_text, get_type_hints(hint).values()))
    return hint in (str, bytes) or any(map(can_hold_text, get_args(hint)))


def bytes_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("kind", get_args(Record), ids=lambda kind: kind.__name__)
def test_no_kind_of_record_keeps_the_id_of_an_erased_user(kind, tmp_path):
    assert kind in BY_KIND, "add an example of this kind to EXAMPLES"
    record, others = BY_KIND[kind]
    personal = {field.name for field in msgspec.structs.fields(kind) if can_hold_text(field.type)} - others
    assert all(MARK in repr(getattr(record, name)) for name in personal)
    assert bool(personal) == (kind.holds in (Holds.USER_ROWS, Holds.USER_NAMES))

    with closing(SqliteStore(tmp_path)) as store:
        for each in Events([USER, OTHER], ["i", "i"], np.ones(2)), record, records.Erase(9.0, USER):
            store.append(records.encode(each))
        assert MARK.encode() in bytes_in(tmp_path)
        compact(store, 3, 0)
        store.scrub()
        assert MARK.encode() not in bytes_in(tmp_path)
        left = {offset: payload for (offset, _), payload in entries(store)}
    if not personal:
        assert left[2] == records.encode(record)
    elif kind.holds is Holds.USER_ROWS:
        assert OTHER.encode() in left[2]


def test_a_kind_of_record_cannot_be_defined_without_saying_what_it_holds():
    with pytest.raises(TypeError, match="Follows must declare"):

        class Follows(records.Rebuild, frozen=True):
            user: str


def test_compaction_stops_at_a_record_that_names_users_and_has_no_rule(tmp_path, monkeypatch):
    monkeypatch.setattr(records.DeleteItem, "holds", Holds.USER_NAMES)
    with closing(SqliteStore(tmp_path)) as store, pytest.raises(NotImplementedError, match="DeleteItem"):
        compact(store, store.append(records.encode(records.DeleteItem("i"))).position.offset, 0)
