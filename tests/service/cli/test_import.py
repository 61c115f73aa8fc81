import gzip
from contextlib import closing

import pytest
from harness import Server, run
from streams import START

from nextedge.service.jobs.importing import import_events
from nextedge.storage.files.events import read_events
from nextedge.storage.locations import open_store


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
            import_events(store, read_events(path), die)
        assert live.get("/v1/neighbors", user="halfway", min_offset=offset + 1)["edges"] == []
    run("import", path, store=live.store)
    assert live.get("/v1/status")["events"] == before + 20_000
