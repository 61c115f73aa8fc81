"""What a release has stored opens whole, and no stored format changes without a new number."""

import json
import tarfile

import pytest
from harness import Server, eventually, run
from redises import RedisServer
from released.golden import ARCHIVES, pinned_beside, rankings_by_version
from released.questions import facts
from released.shapes import shapes


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def release(request, tmp_path):
    """A killed server's `folder`, a Redis `dump.rdb` and a `backup` of one store, and its `answers.json`."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "release", filter="data")
    return tmp_path / "release"


def answers(release):
    return json.loads((release / "answers.json").read_text())


def assert_alike(lists, golden):
    """Processors round differently, which may swap items whose scores all but tie."""
    assert lists.keys() == golden.keys()
    for name, expected in golden.items():
        scores = dict(expected)
        assert [score for _, score in lists[name]] == pytest.approx(list(scores.values()), rel=2e-3), name
        for item, score in lists[name]:
            assert score == pytest.approx(scores.get(item, expected[-1][1]), rel=2e-3), (name, item)


def overlap(lists, released):
    """The mean share of a released list's items that are still in it."""
    shares = [len(dict(lists[name]).keys() & dict(was).keys()) / len(was) for name, was in released.items()]
    return sum(shares) / len(shares)


def test_a_killed_servers_folder_opens_whole_and_ranks_much_as_it_did(release, request):
    expected = answers(release)
    golden = json.loads(pinned_beside(request.node.callspec.params["release"]).read_text())
    with Server(release / "folder", run_jobs="false") as server:
        assert facts(server) == expected["facts"]
        for version, lists in rankings_by_version(server).items():
            assert_alike(lists, golden[version])
            assert overlap(lists, expected["rankings"][version]) > 0.8
        assert server.post("/v1/predict/sequence", {"user": "customer-1", "method": "ggsnn"})["items"]
        assert 0 < server.get("/v1/risk", user="customer-1")["churn"] < 1


def test_a_redis_dump_opens_whole(release, tmp_path):
    with (
        RedisServer(tmp_path / "redis", appendonly="no", dir=release) as redis,
        Server(f"{redis.url}?durability=unchecked", run_jobs="false") as server,
    ):
        assert facts(server) == answers(release)["facts"]


def test_a_backup_is_restored_whole_and_the_store_goes_on(release, tmp_path):
    run("restore", release / "backup", store=tmp_path / "store")
    expected = answers(release)["facts"]
    with Server(tmp_path / "store", run_jobs="false") as server:
        assert facts(server) == expected
        retries = [{"user": user, "item": "cedar-tent", "id": key} for user, key in (("visitor", "first"), ("a", "b"))]
        reply = server.post("/v1/events", [*retries, {"user": "erased", "item": "cedar-mat", "timestamp": 5}])
        assert (reply["accepted"], reply["duplicates"]) == (1, 2)
        run("compact", store=tmp_path / "store")
        eventually(lambda: not server.get("/v1/status")["erasure_pending"])
        assert facts(server)["edges"] == expected["edges"]


@pytest.mark.parametrize(("path", "shape"), shapes().items(), ids=[path.stem for path in shapes()])
def test_a_format_has_the_shape_that_its_number_stands_for(path, shape):
    assert path.exists(), "pin the new format, with `python -m released.shapes` in tests/"
    assert shape == path.read_text(), "the format has changed: raise its FORMAT, and go on reading the earlier ones"
