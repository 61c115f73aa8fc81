import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from nextedge.storage.errors import InputError
from nextedge.storage.files.columns import Columns
from nextedge.storage.files.events import SCHEMA, read_events

HEADER = "user,item,timestamp\n"
IDS = ["a/b", "a:b", "a b", "靴", "A", "a", "007", "7", "9007199254740993", "NA", "null", "=1+1", "x'; --", "<script>"]


def triples(file):
    return file.frame.select("user", "item", "timestamp").rows()


def test_events_are_sorted_by_time_and_a_basket_keeps_its_order(file_of):
    file = read_events(file_of(HEADER + "u,c,1700000060\nu,a,1700000060\nu,z,1700000001\nu,b,1700000060\n"))
    assert file.frame["item"].to_list() == ["z", "c", "a", "b"]
    assert file.frame["timestamp"].to_list() == [1700000001, *[1700000060] * 3]
    assert (file.frame.schema, file.features.shape) == (SCHEMA, (4, 0))


@pytest.mark.parametrize("writer", ["write_csv", "write_ndjson", "write_parquet"])
def test_ids_are_unchanged(tmp_path, writer):
    getattr(pl.DataFrame({"user": IDS, "item": IDS, "timestamp": 1}), writer)(tmp_path / "data")
    assert triples(read_events(tmp_path / "data")) == [(name, name, 1) for name in IDS]


@pytest.mark.parametrize("writer", ["write_ndjson", "write_parquet"])
def test_an_export_reads_back_the_same(tmp_path, writer):
    rows = [("007", "a", 1700000000.123456, "view", 0.1, 1, None), ("7", "b", 1700000001.0, None, None, None, None)]
    frame = pl.DataFrame(rows, SCHEMA, orient="row")
    features = np.array([[0.1, -2e-9], [3, 4e20]], dtype=np.float32)
    getattr(frame.drop("id").with_columns(features=pl.Series(features).arr.to_list()), writer)(tmp_path / "data")
    file = read_events(tmp_path / "data")
    assert file.frame.equals(frame)
    assert np.array_equal(file.features, features)


@pytest.mark.parametrize(
    "header",
    [
        "CustomerID,StockCode,InvoiceDate",
        "visitorid,itemid,ts",
        "userId,movieId,Time",
        "User ID,SKU,created_at",
        "user_id:token,item_id:token,timestamp:float",
    ],
)
def test_usual_names_are_recognised_in_any_order(file_of, header):
    user, item, time = header.split(",")
    file = read_events(file_of(f"{time},{item},{user}\n5,b,a\n"))
    assert (triples(file), file.mapping) == ([("a", "b", 5)], {"user": user, "item": item, "time": time})


def test_optional_fields_are_recognised_but_a_bare_id_is_taken_only_on_request(file_of):
    path = file_of("id,user,item,ts,event,rating,state_label\n1,a,b,5,buy,4.5,1\n")
    assert read_events(path).frame.row(0) == ("a", "b", 5, "buy", 4.5, 1, None)
    assert read_events(path, Columns(id="id", type="")).frame.row(0) == ("a", "b", 5, None, 4.5, 1, "1")
    assert read_events(file_of("messageId,user,item,ts\nm,a,b,5\n")).frame["id"].to_list() == ["m"]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("who,item,ts\na,b,1\n", Columns(), "'who', 'item', 'ts' is the user: name it with --user-column"),
        (HEADER + "a,b,1\n", Columns(time="when"), "no column 'when'"),
        ("user,user,item,ts\na,b,c,1\n", Columns(), "could be the user column"),
        ("1 2 1700000000 1700000001\n", Columns(), "--time-column"),
        ("1 2 10 0\n1 3 20 1\n", Columns(), "--time-column"),
        ("1,2014-04-07T10:51:09Z,214536502,0\n", Columns(), "--user-column"),
    ],
)
def test_columns_are_not_guessed_where_they_are_in_doubt(file_of, text, columns, message):
    with pytest.raises(InputError, match=message):
        read_events(file_of(text), columns)


@pytest.mark.parametrize("text", ["1 2 5 1700000000\n3 4 9 1700000060\n", "1 2 1700000000 5\n3 4 1700000060 9\n"])
def test_with_no_header_the_weight_is_never_the_time(file_of, text):
    assert triples(read_events(file_of(text))) == [("1", "2", 1700000000), ("3", "4", 1700000060)]


def test_with_no_header_a_bad_time_does_not_make_a_header_of_the_first_row(file_of):
    assert triples(read_events(file_of("a,b,1700000000\nc,d,soon\n"), skip_bad=True)) == [("a", "b", 1700000000)]


def test_with_no_header_columns_are_chosen_by_number(file_of):
    assert triples(read_events(file_of("9,1,2\n"), Columns(user="2", item="3", time="1"))) == [("1", "2", 9)]


def test_jodie_rows_give_all_172_features_in_time_order(file_of):
    features = np.random.default_rng(0).normal(size=(3, 172)).astype(np.float32)
    rows = [f"{n},{n},{9 - n}.0,{n % 2}," + ",".join(map(str, row)) for n, row in enumerate(features)]
    header = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features"
    file = read_events(file_of("\n".join([header, *rows])))
    assert np.array_equal(file.features, features[::-1])
    assert file.frame["label"].to_list() == [0, 1, 0]
    with pytest.raises(InputError, match="line 5: features"):
        read_events(file_of("\n".join([header, *rows, "1,1,1,0,0.5"])))


def test_features_come_from_several_columns_and_absent_ones_are_zeros(file_of):
    path = file_of('user,item,ts,x,y,v\na,b,1,1,,"[1, 2, 3]"\na,b,2,3,4,\n')
    assert read_events(path, Columns(features=["y", "x"])).features.tolist() == [[0, 1], [4, 3]]
    assert read_events(path, Columns(features=["v"])).features.tolist() == [[1, 2, 3], [0, 0, 0]]


def test_a_decimal_comma_is_read_only_where_it_cannot_group_digits(file_of):
    header = "user;item;ts;value\n"
    assert read_events(file_of(header + "a;b;1;4,5\na;b;2;1,250\n")).frame["value"].to_list() == [4.5, 1.25]
    with pytest.raises(InputError, match="line 3: value must be a plain number: '1,250'"):
        read_events(file_of(header + "a;b;1;4\na;b;2;1,250\n"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"user": ""}, "user is empty"),
        ({"user": True}, "user must be text or an integer"),
        ({"item": 1.5}, "item must be text or an integer"),
        ({"item": "x" * 257}, "item is longer than 256"),
        ({"user": "\ud800"}, "not a JSON object"),
        ({"time": "2077-01-01"}, "time is in the future"),
        ({"time": -1}, "time is before 1970"),
        ({"time": "NaN"}, "time is out of range"),
        ({"time": 1e14}, "time is out of range"),
        ({"value": "NaN"}, "value must be within"),
        ({"value": "1e999"}, "value must be within"),
        ({"label": 2}, "label must be 0, 1"),
        ({"type": "x" * 65}, "type is longer than 64"),
        ({"features": [1]}, "features must have 2 numbers"),
        ({"features": [1, "x"]}, "features must all be numbers"),
    ],
)
def test_a_bad_row_is_named_by_line_and_field_or_skipped(file_of, change, message):
    good = {"user": 7, "item": "007", "time": 5, "features": [1, 2]}
    path = file_of("\n".join([json.dumps(good), "", json.dumps(good | change), json.dumps(good)]))
    with pytest.raises(InputError, match=f"line 3: {message}"):
        read_events(path)
    file = read_events(path, skip_bad=True)
    assert (triples(file), file.features.shape, file.skipped.count) == ([("7", "007", 5)] * 2, (2, 2), 1)
    assert file.skipped.messages[0].startswith(f"line 3: {message}")


@pytest.mark.parametrize("bad", ["a,b,soon", "a,b", "a,b,1,2"])
@pytest.mark.parametrize("above", [0, 2, 200_000])
def test_one_bad_row_among_many_is_found(file_of, bad, above):
    path = file_of(HEADER + "a,b,1\n" * above + bad + "\n" + "a,b,1\n" * 9)
    with pytest.raises(InputError, match=f"line {above + 2}: "):
        read_events(path)
    assert len(read_events(path, skip_bad=True).frame) == above + 9


def test_a_file_with_no_good_row_is_refused_even_when_skipping(file_of):
    with pytest.raises(InputError, match="no row is good"):
        read_events(file_of(HEADER + "a,b,soon\n"), skip_bad=True)


def test_parquet_types_are_understood(tmp_path):
    frame = pl.DataFrame({"user": [17850.0], "item": [7], "time": [datetime.fromtimestamp(1700000000, UTC)]})
    frame.with_columns(label=True).write_parquet(tmp_path / "data")
    assert read_events(tmp_path / "data").frame.row(0) == ("17850", "7", 1700000000, None, None, 1, None)


def test_the_digest_depends_on_the_bytes_alone(file_of):
    texts = {"a": "a,b,1\n", "b": "a,b,1\n", "c": "a,b,2\n"}
    first, same, other = (read_events(file_of(HEADER + text, name)).digest for name, text in texts.items())
    assert first == same != other
