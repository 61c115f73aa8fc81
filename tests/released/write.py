"""Writes a release's stores, of made-up data, with every kind of record: `python -m released.write` in `tests/`.

Run it on the commit that is released. The archive is never written again.
"""

import json
import shutil
import tarfile
from collections import Counter
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from harness import Server, run
from redises import RedisServer
from streams import START, shop_events, write_csv

from nextedge.service.demo.shop import catalogue
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store

from .questions import USERS, facts, rankings

_LAST_USERS = "late-visitor", "erased-last"


def _shop():
    """Two categories of the demo's shop, for 90 customers."""
    items = [msgspec.to_builtins(item) for item in catalogue(0) if item.categories[0] in ("Coffee", "Camping")]
    sold = {item["item"] for item in items}
    events = [each for each in shop_events(16_000) if each["item"] in sold]
    busiest = Counter(each["user"] for each in events).most_common(90)
    names = {user: f"customer-{place + 1}" for place, (user, _) in enumerate(busiest)}
    return items, [{**each, "user": names[each["user"]]} for each in events if each["user"] in names]


def _fill(scratch, store):
    items, events = _shop()
    history, live = events[:-200], events[-200:]
    (scratch / "items.jsonl").write_text("\n".join(map(json.dumps, items)))
    run("import", scratch / "items.jsonl", "--items", store=store)
    run("import", write_csv(scratch / "events.csv", history), store=store)
    with closing(open_store(str(store))) as log:
        log.append(records.encode(records.Events(["unfinished"], ["cedar-tent"], np.full(1, 1.0 * START), batch="x")))
    with Server(store, run_jobs="false", features=2, event_types="hover=context", max_edges=50_000) as server:
        at = history[-1]["timestamp"]
        others = [
            {"user": "visitor", "item": "cedar-tent", "id": "first", "value": 2.5, "features": [1, -2]},
            {"user": "erased", "item": "cedar-mat", "id": "second"},
            {"user": "靴", "item": "hazel-mug", "type": "hover", "label": 1},
            {"user": USERS[1], "item": "cedar-beans", "type": "dislike"},
        ]
        server.post("/v1/events", [{**event, "timestamp": at} for event in others])
        server.post("/v1/users/merge", {"visitor": "visitor", "user": USERS[0]})
        server.post("/v1/labels", [{"user": user, "label": n % 2, "timestamp": at} for n, user in enumerate(USERS)])
        server.call("DELETE", "/v1/users", user="erased")
        run("compact", store=store)
        server.post("/v1/train")
        run("train", "--encoder", "ggnn", "--sequence", store=store, churn_days=0.5)
        run("train", store=store, churn_days=0.5)
        run("classify", "--store", store)
        server.post("/v1/models/activate", {"version": "v2"})
        for start in range(0, len(live), 50):
            server.post("/v1/events", live[start : start + 50])
        at = live[-1]["timestamp"]
        server.post("/v1/events", [{"user": user, "item": "rowan-mat", "timestamp": at} for user in _LAST_USERS])
        server.post("/v1/users/merge", {"visitor": "late-visitor", "user": USERS[2]})
        server.post("/v1/items", {"item": "alder-tent", "available": False, "attributes": {"new": True, "size": 2}})
        server.call("DELETE", "/v1/items", item="birch-tent")
        server.call("DELETE", "/v1/users", user="erased-last")
        run("backup", scratch / "release/backup", store=store)
        answers = {"facts": facts(server), "rankings": {"v2": rankings(server)}}
    shutil.copytree(store, scratch / "release/folder")
    with Server(store, run_jobs="false") as server:
        server.post("/v1/models/activate", {"version": "v1"})
        answers["rankings"]["v1"] = rankings(server)
    return answers


def _dump(scratch):
    with RedisServer(scratch / "redis") as redis:
        run("restore", scratch / "release/backup", store=redis.url)
        redis.client.save()
    shutil.copy(scratch / "redis/dump.rdb", scratch / "release")


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "release").mkdir()
        (scratch / "release/answers.json").write_text(json.dumps(_fill(scratch, scratch / "store")))
        _dump(scratch)
        with tarfile.open(Path(__file__).with_name(f"{version('nextedge')}.tar.xz"), "x:xz", preset=9) as archive:
            archive.add(scratch / "release", ".", filter=_anonymous)
