import msgspec
import pytest
from harness import Server, eventually, run
from streams import shop_events, write_csv

from nextedge.service.demo.shop import catalogue
from nextedge_client import Batcher, Client, NextedgeError


def names(items):
    return [entry["item"] for entry in items]


def test_a_shop_from_its_catalogue_to_a_restored_backup(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    wanted = {"categories": ["Camping"], "attributes": {"price": {"max": 120}}, "exclude_seen": ["purchase"]}
    with Server(tmp_path / "store", api_key="key") as server, Client(server.url, "key") as shop:
        with Client(server.url, "wrong") as stranger, pytest.raises(NextedgeError, match="API key"):
            stranger.status()
        shop.upsert_items(msgspec.to_builtins(catalogue(0)))
        shop.set_event_types({"return": "negative"})
        run("import", write_csv(tmp_path / "history.csv", shop_events(4_000)), store=server.store)
        assert (shop.status()["events"], shop.status()["items"]) == (4_000, 320)

        with Batcher(shop) as clicks:
            for item in "alder-tent", "alder-sleeping-bag":
                clicks.track(user="cookie-1", item=item, type="view")
        assert shop.predict("cookie-1", k=1, exclude_seen=True, metadata=True)[0]["metadata"]["categories"] == [
            "Camping"
        ]

        shop.merge("cookie-1", "ada")
        shop.track(user="ada", item="alder-tent", type="purchase", value=99)
        assert [edge["type"] for edge in shop.neighbors(user="ada")] == ["purchase", "view", "view"]
        offered = names(shop.predict("ada", **wanted))
        assert len(offered) == 10 and "alder-tent" not in offered
        assert all(shop.item(item)["attributes"]["price"] <= 120 for item in offered)

        shop.set_available(offered[0], False)
        shop.delete_item(offered[1])
        shop.track(user="ada", item=offered[2], type="return")
        assert not set(offered[:3]) & set(names(shop.predict("ada", k=500)))
        assert len(shop.trending(k=50, categories=["Camping"])) == 38
        assert (
            len(shop.similar("alder-tent", k=50, categories=["Camping"], attributes={"brand": ["Hazel", "Rowan"]})) > 10
        )

        shop.erase_user("customer-123")
        eventually(lambda: not (status := shop.status())["erasure_pending"] and not status["rebuilding"])
        run("backup", tmp_path / "backup", store=server.store)
        before = shop.predict_many(["ada", "customer-2"], **wanted), shop.status()["events"]

    run("restore", tmp_path / "backup", store=tmp_path / "restored")
    with Server(tmp_path / "restored") as server, Client(server.url) as shop:
        assert (shop.predict_many(["ada", "customer-2"], **wanted), shop.status()["events"]) == before
        assert before[1] < 4_000
        assert list(shop.neighbors(user="customer-123")) == []
