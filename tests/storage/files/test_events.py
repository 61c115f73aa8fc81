import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from event_files import features_of, frame_of

from nextedge.storage.errors import InputError
from nextedge.storage.files import summary
from nextedge.storage.files.columns import Columns
from nextedge.storage.files.events import SCHEMA, read_events

CASES = Path(__file__).with_name("cases")
HEADER = "user,item,timestamp\n"
IDS = ["a/b", "a:b", "a b", "靴", "A", "a", "007", "7", "9007199254740993", "NA", "null", "=1+1", "x'; --", "<script>"]


def triples(file):
    return frame_of(file).select("user", "item", "timestamp").rows()


def test_events_are_sorted_by_time_and_a_basket_keeps_its_order(file_of):
    file = read_events(file_of(HEADER + "u,c,1700000060\nu,a,1700000060\nu,z,1700000001\nu,b,1700000060\n"))
    assert frame_of(file)["item"].to_list() == ["z", "c", "a", "b"]
    assert frame_of(file)["timestamp"].to_list() == [1700000001, *[1700000060] * 3]
    assert (frame_of(file).schema, features_of(file).shape) == (SCHEMA, (4, 0))


@pytest.mark.parametrize("writer", ["write_csv", "write_ndjson", "write_parquet"])
def test_ids_are_unchanged(tmp_path, writer):
    getattr(pl.DataFrame({"user": IDS, "item": IDS, "timestamp": 1}), writer)(tmp_path / "data")
    assert triples(read_events(tmp_path / "data")) == [(name, name, 1) for name in IDS]


@pytest.mark.parametrize("writer", ["write_ndjson", "write_parquet"])
def test_an_export_reads_back_the_same(tmp_path, writer):
    rows = [("007", "a", 1700000000.123456, "view", 0.1, 1, None, "o"), ("7", "b", 1700000001.0, *[None] * 5)]
    frame = pl.DataFrame(rows, SCHEMA, orient="row")
    features = np.array([[0.1, -2e-9], [3, 4e20]], dtype=np.float32)
    getattr(frame.drop("id").with_columns(features=pl.Series(features).arr.to_list()), writer)(tmp_path / "data")
    file = read_events(tmp_path / "data")
    assert frame_of(file).equals(frame)
    assert np.array_equal(features_of(file), features)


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
    assert frame_of(read_events(path)).row(0) == ("a", "b", 5, "buy", 4.5, 1, None, None)
    assert frame_of(read_events(path, Columns(id="id", type=""))).row(0) == ("a", "b", 5, "rating", 4.5, 1, "1", None)
    assert frame_of(read_events(file_of("messageId,user,item,ts\nm,a,b,5\n")))["id"].to_list() == ["m"]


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
    assert np.array_equal(features_of(file), features[::-1])
    assert frame_of(file)["label"].to_list() == [0, 1, 0]
    with pytest.raises(InputError, match="line 5: features"):
        read_events(file_of("\n".join([header, *rows, "1,1,1,0,0.5"])))


def test_features_come_from_several_columns_and_absent_ones_are_zeros(file_of):
    path = file_of('user,item,ts,x,y,v\na,b,1,1,,"[1, 2, 3]"\na,b,2,3,4,\n')
    assert features_of(read_events(path, Columns(features=["y", "x"]))).tolist() == [[0, 1], [4, 3]]
    assert features_of(read_events(path, Columns(features=["v"]))).tolist() == [[1, 2, 3], [0, 0, 0]]


def test_a_decimal_comma_is_read_only_where_it_cannot_group_digits(file_of):
    header = "user;item;ts;value\n"
    assert frame_of(read_events(file_of(header + "a;b;1;4,5\na;b;2;1,250\n")))["value"].to_list() == [4.5, 1.25]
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
        ({"time": 1e20}, "time is out of range"),
        ({"item": "1.23457E+11"}, "item has been rounded"),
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
    assert (triples(file), features_of(file).shape, file.report.bad) == ([("7", "007", 5)] * 2, (2, 2), 1)
    assert file.report.messages[0].startswith(f"{path}, line 3: {message}")


@pytest.mark.parametrize("bad", ["a,b,soon", "a,b", "a,b,1,2"])
@pytest.mark.parametrize("above", [0, 2, 200_000])
def test_one_bad_row_among_many_is_found(file_of, bad, above):
    path = file_of(HEADER + "a,b,1\n" * above + bad + "\n" + "a,b,1\n" * 9)
    with pytest.raises(InputError, match=f"line {above + 2}: "):
        read_events(path)
    assert len(frame_of(read_events(path, skip_bad=True))) == above + 9


def test_a_file_with_no_good_row_is_refused_even_when_skipping(file_of):
    with pytest.raises(InputError, match="no row is good"):
        read_events(file_of(HEADER + "a,b,soon\n"), skip_bad=True)


def test_parquet_types_are_understood(tmp_path):
    frame = pl.DataFrame({"user": [17850.0], "item": [7], "time": [datetime.fromtimestamp(1700000000, UTC)]})
    frame.with_columns(label=True).write_parquet(tmp_path / "data")
    assert frame_of(read_events(tmp_path / "data")).row(0) == ("17850", "7", 1700000000, None, None, 1, None, None)


def test_the_digest_depends_on_the_bytes_alone(file_of):
    texts = {"a": "a,b,1\n", "b": "a,b,1\n", "c": "a,b,2\n"}
    first, same, other = (read_events(file_of(HEADER + text, name)).digest for name, text in texts.items())
    assert first == same != other


def field(file, name):
    return frame_of(file)[name].to_list()


@pytest.mark.parametrize(
    ("case", "name", "expected"),
    [
        ("float-ids.csv", "user", ["17001", "17001", "13002"]),
        ("float-ids.csv", "order", ["500001", "500001", "500002"]),
        ("event-and-type.jsonl", "type", ["click", "purchase", "dislike"]),
        ("dwell-time.csv", "timestamp", [1709373600, 1709373900, 1709456400]),
        ("cancellation.csv", "type", [None, "return"]),
        ("ga4-microseconds.csv", "timestamp", [1708509600.123456, 1708509660.123456, 1708509720.123456]),
        ("ga4-microseconds.csv", "user", ["1234567.1700000001", "1234567.1700000001", "7654321.1700000010"]),
        ("ga4-nested.jsonl", "item", ["SKU1"]),
        ("ga4-two-user-columns.csv", "user", ["1234567.1700000001", "7654321.1700000010", "c-9"]),
        ("ga4-not-set.csv", "item", ["SKU1", "(not set)", "(not set)"]),
        ("parts", "item", ["x0", "x1", "y", "y"]),
        ("invoices.xlsx", "timestamp", [1291191960]),
        ("double-colon.dat", "value", [5, 3, 1, 4]),
        ("double-colon.dat", "type", ["rating"] * 4),
        ("date-and-time.csv", "timestamp", [1709370010, 1710320700]),
        ("nan-rating.csv", "value", [None, 3.5, 2.5, 1250.5, 5, 1.5]),
        ("padded-type.csv", "type", ["view", "purchase", "view", "cart", "view", "purchase"]),
        ("remark-on-top.jsonl", "user", ["ann", "bob", "cara", "ann"]),
    ],
)
def test_real_exports_read_right(case, name, expected):
    assert field(read_events(CASES / case), name) == expected


def test_stray_quotes_swallow_no_event():
    file = read_events(CASES / "stray-quotes.tsv", Columns(user="1", item="5", time="2"))
    assert field(file, "item") == [f"mb-t{n}" for n in range(8)]


def test_the_whole_column_settles_a_cell_that_is_in_doubt(file_of, any_size):
    rows = ["1.0;2.0;03/04/2021;1,250"] * 6 + ["1.5;3.0;13/04/2021;4,5"]
    file = read_events(file_of("\n".join(["user;item;date;value", *rows])))
    assert frame_of(file).row(0)[:5] == ("1.0", "2", 1617408000, None, 1.25)


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_an_epoch_time_may_be_in_any_unit(file_of, scale):
    assert field(read_events(file_of(f"{HEADER}a,b,{1700000000 * scale}\n")), "timestamp") == [1700000000]


@pytest.mark.parametrize("writer", ["write_ndjson", "write_parquet"])
def test_each_entry_of_a_nested_list_is_an_event(tmp_path, writer):
    baskets = [[{"product_id": "a", "quantity": 1}, {"product_id": "b", "quantity": -1}], [], None]
    rows = [{"user": {"id": 7}, "ts": 5, "properties": {"order_id": "o", "products": each}} for each in baskets]
    getattr(pl.DataFrame(rows), writer)(tmp_path / "data")
    file = read_events(tmp_path / "data")
    assert frame_of(file)["user", "item", "type", "order"].rows() == [("7", "a", None, "o"), ("7", "b", "return", "o")]
    assert file.report.lines() == ["Rows with nothing in 'properties.products' left out: 2"]


def test_an_item_may_be_alone_in_some_rows_and_in_a_list_in_others(file_of):
    calls = [{"product_id": "a"}, {"products": [{"product_id": "b"}, {"product_id": "c"}]}, {"url": "/"}]
    path = file_of("\n".join(json.dumps({"userId": "u", "timestamp": 5, "properties": each}) for each in calls))
    assert field(read_events(path), "item") == ["a", "b", "c"]


def test_a_list_of_plain_ids_gives_an_event_each(file_of):
    assert field(read_events(file_of('user,ts,items\nu,5,"[1, ""007""]"\nv,6,[]\n')), "item") == ["1", "007"]


def test_a_guest_gets_a_note_and_on_request_a_visitor_for_each_order(file_of):
    [note] = read_events(CASES / "guests.csv").report.lines()
    assert "'0' has 67% of the events" in note and "--guest '0'" in note
    assert field(read_events(CASES / "guests.csv", guests=["0"]), "user") == ["7", "guest:52", "guest:53"]
    assert field(read_events(file_of(HEADER + ",a,5\n,b,5\n,a,6\n"), guests=[""]), "user") == ["guest:5"] * 2 + [
        "guest:6"
    ]
    assert not read_events(file_of(HEADER + "0,a,1\n1,a,1\n2,a,1\n" * 9)).report.lines()


@pytest.mark.parametrize(
    ("name", "ratings", "scale", "below"),
    [
        ("rating", [4, 5], (1, 5), {}),
        ("Overall", [0.5, 5], (0.5, 5), {"rating": 2.3}),
        ("stars", [2, 9], (1, 10), {"rating": 4.6}),
        ("rating", [0, 1], (0, 1), {"rating": 0.4}),
        ("rating", [35, 90], (0, 100), {"rating": 40}),
        ("rating", [-9.5, 10], (-10, 10), {"rating": -2}),
        ("rating", [3] * 200 + [99], (1, 5), {}),
    ],
)
def test_a_column_of_ratings_shows_its_scale(file_of, name, ratings, scale, below):
    file = read_events(file_of(f"user,item,ts,{name}\na,b,1,\n" + "".join(f"a,b,2,{each}\n" for each in ratings)))
    assert field(file, "type") == [None, *["rating"] * len(ratings)]
    assert (file.ratings.scales, file.ratings.negative_below) == ({"rating": scale}, below)


def test_types_may_be_many_but_a_column_of_titles_is_not_taken_for_them(file_of):
    path = file_of("user,item,ts,type\n" + "".join(f"a,b,1,t{n % 100}\n" for n in range(900)))
    assert len(read_events(path).summary.types) == 100
    path = file_of("user,item,ts,type\n" + "".join(f"a,b,1,t{n}\n" for n in range(100)))
    with pytest.raises(InputError, match="unlike event types"):
        read_events(path)
    assert "unlike event types" in read_events(path, Columns(type="type")).report.lines()[0]


def test_very_many_users_are_counted_in_bounded_memory(file_of, monkeypatch):
    monkeypatch.setattr(summary, "_EXACT", 1_000)
    users = read_events(file_of(HEADER + "".join(f"u{n},a,1\n" for n in range(50_000)))).summary.users
    assert (len(users.hashes), len(users)) == (1_000, pytest.approx(50_000, rel=0.15))


@pytest.mark.parametrize(
    ("rows", "columns", "kind"),
    [(60, Columns(), None), (5, Columns(), "rating"), (60, Columns(rating="stars"), "rating")],
)
def test_many_equal_ratings_are_plain_events(file_of, any_size, rows, columns, kind):
    file = read_events(file_of("user,item,ts,stars\n" + "".join(f"u,i{n},5,1\n" for n in range(rows))), columns)
    assert (field(file, "type"), file.summary.first[0]["type"]) == ([kind] * rows, kind)
    assert file.summary.types == {kind or "": rows}
    assert ("read as plain events" in str(file.report.lines())) == (kind is None)


@pytest.mark.parametrize(
    ("ratings", "first", "below"),
    [
        ([0, 0, 5, 4, 2], (None, None), {}),
        ([0, 4.5, 2], ("rating", 0), {"rating": 2}),
        ([0, 9, 2], ("rating", 0), {"rating": 4}),
    ],
)
def test_a_zero_among_whole_stars_is_unrated(file_of, ratings, first, below):
    file = read_events(file_of("user,item,ts,rating\n" + "".join(f"u,i,5,{each}\n" for each in ratings)))
    assert (frame_of(file)["type", "value"].row(0), file.ratings.negative_below) == (first, below)
    assert frame_of(file)["type", "value"].row(-1) == ("rating", 2)
    assert ("read as unrated: 2" in str(file.report.lines())) == (not below)


def test_negative_units_are_a_return_and_a_grand_total_is_no_event(file_of):
    rows = "c,a,2,2024-03-01\nc,a,-2,2024-03-02\nGrand Total,2 products,0,2024-03-02\n"
    file = read_events(file_of("customer_id,sku,Units,date\n" + rows))
    assert frame_of(file)["user", "type"].rows() == [("c", None), ("c", "return")]


@pytest.mark.parametrize("values", [[1] * 60, [0, 5]])
def test_ratings_in_a_stores_own_export_stay_as_they_are(file_of, values):
    file = read_events(file_of("user,item,timestamp,type,value\n" + "".join(f"u,i,5,rating,{n}\n" for n in values)))
    assert frame_of(file)["type", "value"].rows() == [("rating", value) for value in values]
