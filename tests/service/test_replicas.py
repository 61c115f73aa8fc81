"""Two servers and a trainer that share nothing but Redis."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from faults.deployments import Trainer
from faults.writers import edges_of
from harness import Server, eventually, run
from redises import RedisServer
from streams import START, shop_events

from nextedge.service.jobs.trainer import BacklogFollower
from nextedge.storage.log import records
from nextedge.storage.log.locations import open_store
from nextedge.storage.log.store import Entry, Position


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    with (
        RedisServer(folder / "redis", rdbcompression="no", requirepass="hunter2") as redis,
        Trainer(url := f"redis://:hunter2@{redis.host}", folder / "trainer.log") as trainer,
        Server(url, run_jobs="false") as first,
        Server(url, run_jobs="false") as second,
    ):
        yield SimpleNamespace(redis=redis, url=url, trainer=trainer, first=first, second=second)
        assert not any("hunter2" in process.log for process in (trainer, first, second))


def test_a_write_to_one_replica_is_read_on_the_other_and_a_retry_there_is_a_duplicate(shared):
    for number in range(20):
        writer, reader = (shared.first, shared.second) if number % 2 else (shared.second, shared.first)
        event = {"user": "ada", "item": f"book-{number}", "id": str(number)}
        offset = writer.post("/v1/events", event)["offset"]
        assert edges_of(reader, "ada", offset)[0]["item"] == event["item"]
        assert reader.post("/v1/events", event)["duplicates"] == 1


def test_the_trainer_publishes_a_version_and_both_replicas_swap_to_it(shared):
    events = shop_events(1_500)
    shared.first.post("/v1/events", events)
    assert shared.second.train()["state"] == "succeeded"
    eventually(lambda: shared.first.get("/v1/status")["model"] == "v1")
    first, second = (server.get("/v1/predict", user=events[-1]["user"]) for server in (shared.first, shared.second))
    assert first["items"] == second["items"] != []
    assert len(shared.trainer.jobs("train")) == 1


def test_a_backup_taken_while_serving_gives_the_same_answers_from_a_folder(shared, tmp_path):
    shared.first.post("/v1/events", [{"user": "bo", "item": "pen"}, {"user": "bo", "item": "ink"}])
    run("backup", tmp_path / "backup", store=shared.url)
    run("restore", tmp_path / "backup", store=tmp_path / "store")
    with Server(tmp_path / "store") as embedded:
        assert embedded.get("/v1/predict", user="bo") == shared.first.get("/v1/predict", user="bo")


def test_after_a_rewind_the_servers_start_again_from_the_log(shared):
    client, keys = shared.redis.client, [f"{{nextedge}}:{name}" for name in ("meta", "log", "payloads")]
    earlier = {key: client.dump(key) for key in keys}
    for _ in range(5):
        offset = shared.first.post("/v1/events", {"user": "rewound", "item": "pen"})["offset"]
    assert len(edges_of(shared.second, "rewound", offset)) == 5
    with client.pipeline() as rewind:
        for key, content in earlier.items():
            rewind.restore(key, 0, content, replace=True)
        rewind.execute()
    for server in shared.first, shared.second:
        eventually(lambda server=server: not edges_of(server, "rewound"))


def test_an_erased_user_leaves_the_files_of_redis(shared):
    shared.first.post("/v1/events", {"user": "private-person", "item": "pen"})
    assert b"private-person" in shared.redis.files()
    shared.second.call("DELETE", "/v1/users", user="private-person")
    eventually(lambda: not shared.second.get("/v1/status")["erasure_pending"])
    assert b"private-person" not in shared.redis.files()


def test_retention_frees_the_memory_of_expired_events(shared):
    def used():
        return sum(shared.redis.client.memory_usage(f"{{old}}:{key}", samples=0) for key in ("log", "payloads"))

    expired = records.encode(records.Events(["ada"], ["pen"], np.array([float(START)])))
    with closing(open_store(url := f"{shared.url}?prefix=old")) as store:
        store.load([[Entry(Position(offset, offset), expired) for offset in range(1, 5_001)]])
    before = used()
    run("compact", store=url, retention_days=1)
    assert used() < before / 4  # Redis shrinks a hash's table in its own time


def backlog_seen_by(follower):
    for _ in range(2):
        asyncio.run(follower.catch_up())
    return follower.status().backlog


def test_the_trainer_forgets_what_a_rewind_took(tmp_path):
    with closing(open_store(str(tmp_path))) as store:
        follower = BacklogFollower(store)
        store.append(records.encode(records.Events(["a"], ["x"], np.zeros(1))))
        store.append(records.encode(records.TrainingRequested("gone")))
        assert backlog_seen_by(follower).requested_job == "gone"
        store.rewrite({2: None})
        backlog = backlog_seen_by(follower)
        assert (backlog.requested_job, backlog.new_events) == (None, 1)


def test_the_trainer_sees_an_erased_users_event_that_a_lagging_replica_let_in(tmp_path):
    past = records.Merge("visitor", "ada", START), records.Erase(START, "ada"), records.Compacted(2, START, 0.0)
    with closing(open_store(str(tmp_path))) as store:
        follower = BacklogFollower(store)
        for record in past:
            store.append(records.encode(record))
        assert backlog_seen_by(follower).unclean_offset == 0
        store.append(records.encode(records.Events(["visitor"], ["x"], np.array([START - 1.0]))))
        assert backlog_seen_by(follower).unclean_offset == 4
