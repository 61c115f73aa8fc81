"""The process in which the scheduler runs one job. Its order comes on stdin, and it ends when stdin closes."""

import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from ...models.progress import silent
from ...storage.errors import ConflictError, NextedgeError
from ...storage.log import records
from ...storage.log.locations import open_store
from ...storage.log.store import entries
from ..logs import log, start_logging
from ..settings import Settings
lazy from .compaction import run_compaction
lazy from .training import run_training


def _end_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)


def main() -> int:
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.nice(10)  # serving comes first,
    with suppress(OSError):  # also when Linux must end a process for want of memory
        Path("/proc/self/oom_score_adj").write_text("1000")
    settings = Settings(**order["settings"])
    start_logging(settings.log_level)
    try:
        store = open_store(settings.store)
        with store.lease("jobs", 1):  # other schedulers take it for a moment
            ending = records.TrainingEnded if order["job"] == "train" else records.Compacted
            if any(
                isinstance(records.decode(payload, at.offset), ending)
                for at, payload in entries(store, order["offset"])
            ):
                return 0  # another process has done it meanwhile
            if order["job"] == "train":
                job = run_training(store, settings, silent)
                log.info("training %s: %s", job.state, job.message, extra={"fields": {"version": job.version}})
            else:
                run_compaction(store, settings, order["horizon"])
                log.info("the store is compacted")
    except ConflictError:
        return 0
    except Exception as error:
        log.error("the %s job failed: %s", order["job"], error, exc_info=not isinstance(error, NextedgeError))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
