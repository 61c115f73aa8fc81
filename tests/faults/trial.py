"""Inflicting a list of faults on one deployment, with an audit after each."""

import random
import time

from .catalogue import Faults
from .deployments import Deployment
from .writers import Writers


def trial(kind, faults, folder, backup, seed, outage_seconds=30):
    """Yields the name of each fault that was survived, and the number of events acknowledged so far."""
    chance = random.Random(seed)
    with Deployment(kind, folder, backup) as deployment:
        writers = Writers(deployment.servers, seed)
        catalogue = Faults(deployment, writers, chance, outage_seconds)
        try:
            for name in faults:
                with writers.writing():
                    time.sleep(chance.uniform(0, 0.2))
                    getattr(catalogue, name)()
                writers.audit()
                assert deployment.trainer.process.poll() is None, "the trainer has stopped"
                yield name, len(writers.acknowledged)
            _compare_with_replay(deployment.servers[0], writers)
            for process in deployment.trainer, *deployment.servers:
                assert not (failures := [line for line in process.log.splitlines() if "Traceback" in line]), failures
        except BaseException as error:
            for process in deployment.trainer, *deployment.servers:
                error.add_note(f"The end of a log:\n{process.log[-3_000:]}")
            raise


def _compare_with_replay(server, writers):
    """What has lived through the faults must equal what the log alone gives."""
    for _ in range(5):  # a compaction may come between the two, and they are then not of the same log
        before, live = server.get("/v1/status")["offset"], writers.audit()
        server.kill()
        (server.settings["snapshots"] / "snapshot.bin").unlink(missing_ok=True)
        server.start()
        replayed = writers.audit()
        if server.get("/v1/status")["offset"] == before:
            assert replayed == live, "the live state was not that of the log"
            return
    raise AssertionError("the log never came to rest")
