import gc
import gzip
import json
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from harness import Server, run
from streams import START

from nextedge.service.cli import app
from nextedge.service.jobs.evaluation import ledger_of
from nextedge.service.jobs.importing import EventImport
from nextedge.storage.artifacts.retention import announce_retention
from nextedge.storage.errors import InputError, NotFoundError
from nextedge.storage.feedback import NEGATIVE, TARGET
from nextedge.storage.files import overlap
from nextedge.storage.files.events import read_events
from nextedge.storage.files.sources import FileSource
from nextedge.storage.ids import digests
from nextedge.storage.ledger.compaction import compact
from nextedge.storage.ledger.replay import ledger_in_time_order
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store
from nextedge.storage.log.records import Item

CASES = Path(__file__).parents[2] / "storage/files/cases"


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("import")) as running:
        yield running


@pytest.fixture
def load(live, tmp_path):
    def load(content, *options, check=True):
        (tmp_path / "file.dat").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("import", tmp_path / "file.dat", *options, check=check, store=live.store)

    return load


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """`nextedge import` in this process and the test's folder. Returns all that it printed."""

    def command(*arguments, store="store"):
        app(["import", *map(str, arguments), "--store", str(store)], standalone_mode=False)
        return "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    thresholds = gc.get_threshold()
    yield command
    gc.set_threshold(*thresholds)


@pytest.fixture
def graph(tmp_path):
    def graph():
        with closing(open_store(str(tmp_path / "store"))) as store:
            return ledger_in_time_order(store).graph

    return graph


def history(server, user):
    return [(edge["item"], edge["timestamp"]) for edge in server.get("/v1/neighbors", user=user)["edges"]]


def test_old_history_enters_a_live_store_at_its_true_times_and_only_once(live, load):
    live.post("/v1/events", {"user": "007", "item": "latest", "timestamp": START + 500})
    rows = ["\ufeffSales report", "CustomerID;SKU;Date", '007;"a;b";2023-11-14T22:13:20Z', "", f"007;NA;{START - 1}000"]
    content = gzip.compress("\r\n".join([*rows, rows[2]]).encode())
    assert "user = 'CustomerID', item = 'SKU', time = 'Date'" in load(content).stderr
    expected = [("latest", START + 500), ("a;b", START), ("a;b", START), ("NA", START - 1)]
    assert history(live, "007") == expected
    assert "Nothing was added" in load(content).stdout
    assert history(live, "007") == expected


def test_one_bad_row_stops_everything_unless_it_is_skipped(live, load):
    rows = [f"many{n % 9},i{n % 7},{START + n}" for n in range(20_000)]
    rows[17_000] = "many1,i1,2077-01-01"
    content, before = "\n".join(["user,item,ts", *rows]), live.get("/v1/status")
    refused = load(content, check=False)
    assert refused.returncode == 1 and "line 17002: time (column 'ts') is in the future" in refused.stderr
    assert live.get("/v1/status")["offset"] == before["offset"]
    assert "Skipped 1 bad" in load(content, "--skip-bad").stderr
    assert live.get("/v1/status")["events"] == before["events"] + 19_999


def test_dates_that_read_both_ways_need_a_format(live, load):
    content = "user,item,day\ndated,i,03-04-2021 07:01\n"
    refused = load(content, "--time-column", "day", check=False).stderr
    assert "'day'" in refused and "--time-format" in refused and "Traceback" not in refused
    load(content, "--time-column", "day", "--time-format", "%d-%m-%Y %H:%M")
    assert history(live, "dated") == [("i", 1_617_433_260)]


def test_a_weight_in_an_edge_list_is_not_taken_for_the_time(live, load):
    load(f"% konect\n11 12 5 {START}\n11 13 -2 {START + 1}\n")
    edges = live.get("/v1/neighbors", user="11")["edges"]
    assert [(edge["timestamp"], edge["value"]) for edge in edges] == [(START + 1, -2), (START, 5)]


def test_a_jodie_file_sets_the_length_of_features_for_good(live, load):
    header = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n"
    load(header + "".join(f"jodie,{n},{n}.0,{n % 2}{',0.5' * 172}\n" for n in range(3)))
    assert live.get("/v1/status")["features"] == 172
    assert [edge["label"] for edge in live.get("/v1/neighbors", user="jodie")["edges"]] == [0, 1, 0]
    assert "the store takes 172" in load(header + "jodie,0,9.0,0,1,2\n", check=False).stderr


def test_event_ids_and_erasures_hold_for_a_file_too(live, load):
    live.post("/v1/events", {"user": "known", "item": "a", "timestamp": START, "id": "e1"})
    live.call("DELETE", "/v1/users", user="erased")
    load(f"user,item,ts,event_id\nknown,a,{START},e1\nknown,b,{START},\nerased,a,{START},e2\n")
    assert (history(live, "known"), history(live, "erased")) == ([("b", START), ("a", START)], [])


def test_a_catalogue_is_served_as_soon_as_the_command_ends(live, load):
    load("id,title,genres,price\nnew,=1+1,Rare|Odd,4.5\n", "--items")
    (found,) = live.get("/v1/trending", category="Rare", metadata=True)["items"]
    metadata = {"title": "=1+1", "categories": ["Rare", "Odd"], "attributes": {"price": 4.5}, "available": True}
    assert (found["item"], found["metadata"]) == ("new", metadata)


def test_an_import_that_dies_halfway_adds_nothing_and_can_be_repeated(live, tmp_path):
    def die(stage, done):
        raise InterruptedError

    path, before = tmp_path / "file.csv", live.get("/v1/status")["events"]
    path.write_text("user,item,ts\n" + f"halfway,i,{START}\n" * 20_000)
    with closing(open_store(str(live.store))) as store:
        offset = store.last().offset
        with pytest.raises(InterruptedError):
            EventImport(store, read_events(path)).run(store, die)
        assert live.get("/v1/neighbors", user="halfway", min_offset=offset + 1)["edges"] == []
    run("import", path, store=live.store)
    assert live.get("/v1/status")["events"] == before + 20_000


def test_a_server_forgets_an_import_as_soon_as_it_is_undone(live, load):
    content = f"user,item,ts\nundone,a,{START}\n"
    load(content)
    assert "Undid the import" in load(content, "--undo").stdout
    assert history(live, "undone") == []


def test_events_that_were_deleted_can_be_imported_again(live, command, tmp_path):
    (tmp_path / "f").write_text(
        f"user,item,ts,event_id\nagain,a,{START},g1\nagain,b,{START + 1},\nagain,c,{START + 2},\n"
    )
    command("f", store=live.store)
    live.call("DELETE", "/v1/events", user="again", until=START + 1)
    assert "Imported 2 events" in command("f", store=live.store)
    assert [item for item, _ in history(live, "again")] == ["c", "b", "a"]


def test_a_placeholder_item_is_stored_but_not_recommended_until_it_is_listed(live, command):
    def trending():
        return [entry["item"] for entry in live.get("/v1/trending", k=1_000)["items"]]

    assert "'(not set)' is a placeholder" in command(CASES / "ga4-not-set.csv", store=live.store)
    assert history(live, "b")[0][0] == "(not set)"
    assert "SKU1" in trending() and "(not set)" not in trending()
    live.post("/v1/items", {"item": "(not set)"})
    assert "(not set)" in trending()


def test_a_dry_run_shows_what_was_understood_and_makes_no_store(command, tmp_path):
    shown = command(CASES / "one-star.csv", "--dry-run")
    assert "  user '0', item 'flop', timestamp '2023-11-14 22:14:20 UTC', type 'rating', value 1\n" in shown
    assert "Events: 80, from 2023-11-14 22:14:20 UTC to 2023-11-14 23:33:20 UTC\nUsers: 30. Items: 8." in shown
    assert "'rating' 80 (target)" in shown and "below 2.6 is negative (on a scale of 1 to 5)" in shown
    assert "Totals and footers left out: 1 (line 7)" in command(CASES / "total-row.csv", "--items", "--dry-run")
    assert not (tmp_path / "store").exists()


def test_a_feed_changes_only_its_columns_and_can_be_undone(command, graph):
    for name in "feed-1-full.csv", "feed-2-stock.csv", "feed-3-price.csv":
        command(CASES / name, "--items")
    mug = Item("k1", "Mug", ["Home"], {"price": 9.5}, True)
    assert list(map(graph().catalogue.get, (0, 1))) == [mug, Item("k2", "Cap", ["Clothing"], {"price": 10}, False)]
    command(CASES / "feed-3-price.csv", "--undo")
    assert graph().catalogue.get(1).attributes == {"price": 12}
    with pytest.raises(NotFoundError, match="nothing to undo"):
        command(CASES / "feed-3-price.csv", "--undo")


def test_feeds_cannot_pile_attributes_past_the_limit(command, tmp_path):
    for half in "ab":
        (tmp_path / half).write_text(f"item,{','.join(f'{half}{n}' for n in range(40))}\nk{',1' * 40}\n")
    command("a", "--items")
    with pytest.raises(InputError, match="'k' would have over 64 attributes"):
        command("b", "--items")


def test_an_import_is_undone_by_content_or_by_the_name_of_a_file_that_is_gone(command, graph, tmp_path):
    (tmp_path / "f").write_text("user,item,ts,event_id\na,b,1,e\n")
    for expected in 1, 0, 1:
        command("f", *([] if expected else ["--undo"]))
        assert graph().size == expected
    (tmp_path / "f").write_text("user,item,ts\na,c,1\n")
    with pytest.raises(NotFoundError, match="has changed"):
        command("f", "--undo")
    (tmp_path / "f").unlink()
    command("f", "--undo")
    assert graph().size == 0


@pytest.mark.parametrize("share", [1, 1_000])
def test_rows_that_the_store_holds_are_matched_one_for_one(command, graph, tmp_path, monkeypatch, share):
    monkeypatch.setattr(overlap, "SHARE_ROWS", share)
    (tmp_path / "zipped").write_bytes(gzip.compress((CASES / "overlap-2.csv").read_bytes()))
    for path in CASES / "overlap-1.csv", CASES / "overlap-2.csv", "zipped":
        command(path)
    assert graph().size == 3
    (tmp_path / "more").write_text("user,item,ts,type\n" + "a,1,1700000000,\n" * 3 + "b,2,1700086400,buy\n")
    assert "Imported 3 events" in command("more")
    assert "Imported 3 events" in command(CASES / "overlap-*.csv", store="other")


def test_equal_rows_with_different_ids_are_different_events(command, tmp_path):
    for name, ids, added in ("a", ["e1", "e1", ""], 2), ("b", ["e1", "e2", "e3"], 1):
        (tmp_path / name).write_text("user,item,ts,event_id\n" + "".join(f"u,i,5,{each}\n" for each in ids))
        assert f"Imported {added} events" in command(name)


def test_a_file_that_was_imported_with_no_types_is_not_doubled(command, tmp_path):
    path, times = CASES / "cancellation.csv", np.array([1291191960.0, 1292233260.0])
    with closing(open_store("store")) as store:
        store.append(records.encode(records.Events(["17001"] * 2, ["81001A"] * 2, times, batch="b")))
        store.append(records.encode(records.Imported("b", read_events(path).digest)))
    assert "Nothing was added" in command(path)


def test_an_id_keeps_its_fraction_only_if_the_store_knows_it_so(command, graph):
    with closing(open_store("store")) as store:
        store.append(records.encode(records.Events(["17001.0"], ["a"], np.ones(1))))
    command(CASES / "float-ids.csv")
    assert graph().users.names == ["17001.0", "13002"]


def test_a_row_with_both_ids_links_the_visitor_unless_that_would_fuse_strangers(command, graph, tmp_path):
    command(CASES / "ga4-two-user-columns.csv")
    assert (graph().size, graph().names_of("c-9")) == (3, ["c-9", "1234567.1700000001"])
    assert "Nothing was added" in command(CASES / "ga4-two-user-columns.csv")
    rows = ["a,kiosk", "b,kiosk", "c,undefined", "(not set),v", *(f"staff,v{n}" for n in range(101))]
    (tmp_path / "f").write_text("user_id,anonymous_id,item,ts\n" + "".join(f"{row},i,5\n" for row in rows))
    assert command("f").count("Visitors not linked: 1 ") == 2
    assert [len(graph().names_of(user)) for user in ("a", "b", "c", "v", "staff")] == [1, 1, 1, 1, 101]
    command(CASES / "ga4-two-user-columns.csv", "--undo")
    assert graph().find_user("c-9") == graph().find_user("1234567.1700000001") == -1


def test_an_import_names_the_column_that_would_match_the_catalogue(command):
    command(CASES / "variants-catalogue.jsonl", "--items")
    shown = command(CASES / "variants-reviews.jsonl", "--dry-run")
    assert "lists 33% of these items" in shown and "--item-column 'parent_asin'" in shown
    assert "lists 100% of these items.\n" in command(CASES / "variants-reviews.jsonl", "--item-column", "parent_asin")


def test_an_import_that_retention_will_remove_says_so_and_can_be_repeated_afterwards(command, tmp_path):
    (tmp_path / "f").write_text(f"user,item,ts\na,b,{START}\na,c,{time.time()}\n")
    assert "retention" not in command("f", "--dry-run")
    with closing(open_store("store")) as store:
        announce_retention(store, 30)
        assert "retention keeps 30 days, and will remove 1 of these events" in command("f")
        compact(store, store.last().offset, START + 1)
    assert "Imported 1 events" in command("f")


def test_import_and_evaluate_take_the_same_ratings_for_negative(command, graph, tmp_path):
    (tmp_path / "f").write_bytes("user,item,ts,score\né,a,1,4\né,b,2,5\né,c,3,10\n".encode("latin-1"))
    query = "SELECT * EXCLUDE score, score AS stars FROM file"
    assert "below 4.6 is negative (on a scale of 1 to 10)" in command("f", "--encoding", "latin-1", "--query", query)
    for each in graph(), ledger_of(read_events(FileSource([tmp_path / "f"], "latin-1", query)), {}).graph:
        assert (each.types.names, each.edges.role[:3].tolist()) == (["", "rating"], [NEGATIVE, TARGET, TARGET])


def order(form, id_column, items, user="u"):
    """One order with one id, as a file."""
    shared = {id_column: f"of-{user}", "userId": user, "event": "Order Completed", "timestamp": START}
    products = [{"product_id": item} for item in items]
    if form == "list":
        return json.dumps(shared | {"properties": {"products": products}})
    return "\n".join(json.dumps(shared | product) for product in products)


@pytest.mark.parametrize("id_column", ["event_id", "messageId"])
@pytest.mark.parametrize(("form", "stored"), [("list", "abac"), ("lines", "abc")])
def test_every_product_of_an_order_with_one_id_is_an_event(command, graph, tmp_path, id_column, form, stored):
    (tmp_path / "f").write_text(order(form, id_column, "abac"))
    command("f")
    for each in graph(), ledger_of(read_events(tmp_path / "f"), {}).graph:
        assert [each.items.names[row] for row in each.edges.item[: each.size]] == list(stored)
    assert "Nothing was added" in command("f")


def test_the_lines_of_an_order_may_come_in_any_order_and_in_several_files(command, graph, tmp_path):
    for items, size in ("a", 1), ("b", 2), ("cba", 3), ("bac", 3):
        (tmp_path / "f").write_text(order("lines", "event_id", items))
        command("f")
        assert graph().size == size


@pytest.mark.parametrize(("form", "sent_first"), [("list", True), ("lines", True), ("list", False)])
def test_a_segment_message_that_is_both_sent_and_imported_counts_once(live, command, tmp_path, form, sent_first):
    user = f"{form}-{sent_first}"
    (tmp_path / "f").write_text(order(form, "messageId", "ab", user))
    message = json.loads(order("list", "messageId", "ab", user))
    steps = [lambda: command("f", store=live.store), lambda: live.post("/v1/track", message)]
    for step in reversed(steps) if sent_first else steps:
        step()
    assert sorted(history(live, user)) == [("a", START), ("b", START)]


@pytest.mark.parametrize(("same_bytes", "size"), [(True, 1), (False, 2)])
def test_message_ids_that_are_stored_plain_are_still_known(command, graph, tmp_path, same_bytes, size):
    (tmp_path / "f").write_text(order("lines", "messageId", "ab"))
    with closing(open_store("store")) as store:
        store.append(records.encode(records.Events(["u"], ["a"], np.ones(1), digests(["of-u"]), batch="b")))
        store.append(records.encode(records.Imported("b", read_events(tmp_path / "f").digest if same_bytes else "0")))
    command("f")
    assert graph().size == size


def test_a_stock_feed_shows_no_draft_and_tags_add_to_the_categories(live, command, tmp_path):
    def after(feed):
        (tmp_path / "f").write_text(feed)
        command("f", "--items", store=live.store)
        return seen()

    def seen():
        item = live.get("/v1/items", item="hat")
        assert item["available"] == bool(live.get("/v1/trending", category="Hats")["items"])
        return item["available"], item["categories"]

    assert after("sku,category,status,in_stock\nhat,Hats,draft,true\n") == (False, ["Hats"])
    assert after("sku,in_stock\nhat,true\n") == (False, ["Hats"])
    assert after('sku,tags\nhat,"red, Hats"\n') == (False, ["Hats", "red"])
    live.post("/v1/items", {"item": "hat", "available": True})
    assert seen() == (True, ["Hats", "red"])
    assert after("sku,sold_out\nhat,yes\n") == (False, ["Hats", "red"])
    assert after("sku,status,category,tags\nhat,active,Hats,blue\n") == (False, ["Hats", "blue"])
    assert after("sku,in_stock\nhat,true\n") == (True, ["Hats", "blue"])


@pytest.mark.parametrize(("options", "left"), [(["--items"], (1, 0)), ([], (0, 1))])
def test_a_file_that_is_both_events_and_a_catalogue_is_undone_as_one_of_them(command, graph, tmp_path, options, left):
    (tmp_path / "f").write_text("user,item,ts,title\na,b,1,Mug\n")
    command("f")
    with pytest.raises(NotFoundError, match="as a catalogue"):
        command("f", "--items", "--undo")
    command("f", "--items")
    command("f", "--undo", *options)
    assert (graph().size, len(graph().catalogue.metadata)) == left


def test_the_preview_names_unused_columns_and_counts_negative_events(command, tmp_path):
    rows = "a,b,1,,4,x\na,b,2,,10,x\na,b,3,refund,,x\na,b,4,view,1,x\n"
    (tmp_path / "f").write_text("user,item,ts,type,rating,Score\n" + rows)
    shown = command("f", "--dry-run")
    assert "Unused columns: 'Score'\n" in shown and "Negative events: 2 of 4\n" in shown
    assert "Negative events: 0 of 3\n" in command(CASES / "float-ids.csv", "--dry-run")
