"""`nextedge classify --store`, and what a running server then says."""

from random import Random

import polars as pl
import pytest
from harness import Server, run
from streams import START
from typer.testing import CliRunner

from nextedge.models.graphnets.nodes import assignments
from nextedge.service.cli import app
from nextedge.storage.errors import InputError
from nextedge.storage.ids import digests
from nextedge.storage.log.locations import open_store

SIDES = "tea", "coffee"


def classify(server, *options):
    arguments = ["classify", "--store", str(server.store), "--steps", "40", *map(str, options)]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0


def members(server, kind, label, **query):
    return [member[kind] for member in server.get("/v1/classes/members", kind=kind, label=label, **query)["members"]]


def status(server, **query):
    return server.http.get("/v1/classes", params=query).status_code


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two crowds, each with its own items. Half of the items have a category, and a few users a label."""
    folder, random = tmp_path_factory.mktemp("classes"), Random(0)
    pairs = [(f"{s}-drinker/{random.randrange(20)}", f"{s}/{random.randrange(10)}") for s in SIDES * 200]
    labels = folder / "labels.csv"
    labels.write_text("user,label\n" + "".join(f"{s}-drinker/{n},{s}\n" for s in SIDES for n in range(5)))
    with Server(folder / "store") as server:
        server.post("/v1/events", [{"user": u, "item": i, "timestamp": START + n} for n, (u, i) in enumerate(pairs)])
        server.post("/v1/items", [{"item": f"{s}/{n}", "categories": [s, "drink"]} for s in SIDES for n in range(5)])
        assert status(server, item="tea/7") == 404
        run("classify", "--steps", 40, "--out", folder / "items.csv", store=server.store)
        classify(server, "--labels", labels)
        yield server


def test_uncategorised_items_take_their_crowds_category(served):
    assert served.get("/v1/classes", item="tea/0") == {"item": "tea/0", "label": "tea", "confidence": 1, "given": True}
    assert served.get("/v1/classes", item="coffee/7")["label"] == "coffee"
    assert sorted(members(served, "item", "tea", given=False)) == [f"tea/{n}" for n in range(5, 10)]
    assert served.get("/v1/classes/labels")["labels"] == ["coffee", "tea"]
    written = pl.read_csv(served.store.parent / "items.csv")
    assert dict(written.select("node", "label").rows()) == {f"{s}/{n}": s for s in SIDES for n in range(10)}


def test_users_are_listed_surest_first_in_pages(served):
    listed = served.get("/v1/classes/members", kind="user", label="tea")
    assert {member["user"] for member in listed["members"]} == {f"tea-drinker/{n}" for n in range(20)}
    confidence = [member["confidence"] for member in listed["members"]]
    assert confidence == sorted(confidence, reverse=True)
    assert members(served, "user", "tea", skip=18, k=5) == [member["user"] for member in listed["members"][18:]]


def test_deleted_hidden_and_later_items_are_absent(served):
    served.call("DELETE", "/v1/items", item="coffee/8")
    served.post("/v1/items", [{"item": "coffee/9", "available": False}, {"item": "later"}])
    assert sorted(members(served, "item", "coffee")) == [f"coffee/{n}" for n in range(8)]
    assert status(served, item="coffee/8") == status(served, item="later") == 404


def test_an_erased_user_is_gone_at_once_and_for_good(served):
    user, store = "coffee-drinker/9", open_store(str(served.store))
    assert status(served, user=user) == 200
    served.call("DELETE", "/v1/users", user=user)
    assert (status(served, user=user), len(members(served, "user", "coffee"))) == (404, 19)
    served.post("/v1/events", {"user": user, "item": "tea/0"})
    assert (status(served, user=user), len(members(served, "user", "coffee"))) == (404, 19)
    run("compact", store=served.store)
    assert (status(served, user=user), len(members(served, "user", "coffee"))) == (404, 19)
    assert digests([user])[0] not in assignments.load(store, "user")[1].digests
    assert not any(b"drinker" in bytes(store.get(name)) for name in store.names())
    store.close()

    classify(served, "--labels", served.store.parent / "labels.csv")
    assert served.get("/v1/classes", user=user)["label"] == "tea"


def test_a_backup_carries_the_classes(served, tmp_path):
    run("backup", tmp_path / "backup", store=served.store)
    run("restore", tmp_path / "backup", store=tmp_path / "restored")
    with Server(tmp_path / "restored") as restored:
        assert restored.get("/v1/classes", item="tea/7") == served.get("/v1/classes", item="tea/7")


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("node,label\ntea/0,a\ncoffee/0,b\n", (), "item,label or user,label"),
        ("item,label\ntea/0,a\nmilk,b\n", (), "line 3: .* is not in the graph: .milk"),
        ("item,label\ntea/0,a\ncoffee/0,b\n", ("--directed",), "need an edge list"),
        ("item,label\ntea/0,a\ncoffee/0,b\n", ("edges.csv",), "not both"),
    ],
)
def test_a_refused_run_leaves_the_last_result(served, tmp_path, labels, options, message):
    (tmp_path / "labels.csv").write_text(labels)
    with pytest.raises(InputError, match=message):
        classify(served, "--labels", tmp_path / "labels.csv", *options)
    assert served.get("/v1/classes", item="tea/0")["label"] == "tea"
