import os
import shutil

import pytest
from filelock import FileLock
from harness import Server, run
from hypothesis import settings
from streams import shop_events, write_csv

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, and idle OpenMP threads spin
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def server(tmp_path):
    """A server on an empty store."""
    with Server(tmp_path / "store") as running:
        yield running


@pytest.fixture(scope="session")
def _trained_once(tmp_path_factory, worker_id):
    from nextedge.service.demo.shop import catalogue
    from nextedge.storage.log import records
    from nextedge.storage.log.locations import open_store

    shared = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent
    with FileLock(shared / "trained.lock"):
        if not (shared / "trained.done").exists():
            run("import", write_csv(shared / "shop.csv", shop_events(6_000)), store=shared / "trained")
            store = open_store(str(shared / "trained"))
            store.append(records.encode(records.Items(catalogue(0))))
            store.close()
            run("train", store=shared / "trained")
            (shared / "trained.done").touch()
    return shared / "trained"


@pytest.fixture
def trained_store(_trained_once, tmp_path):
    """A folder of the test's own, with the catalogue and first 6,000 events of the demo's shop, and model v1 live."""
    return shutil.copytree(_trained_once, tmp_path / "trained")
