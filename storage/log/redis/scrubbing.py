"""Making a Redis node write its files afresh, so that they no longer hold what has been deleted."""

import time
from collections.abc import Callable

from redis import Redis, RedisError, ResponseError

from ..store import PATIENCE

_BUSY = "aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress"


def scrub_node(client: Redis) -> None:
    if client.info("persistence")["aof_enabled"]:
        _write_afresh(client, client.bgrewriteaof, "aof_last_bgrewrite_status")
    # Whatever `save` says, since replication or an operator may have left a dump.
    _write_afresh(client, lambda: client.bgsave(schedule=False), "rdb_last_bgsave_status")
    client.slowlog_reset()  # it quotes the start of each slow command's arguments


def _write_afresh(client: Redis, start: Callable[[], object], status: str) -> None:
    """A file that is being written already may have been begun too early, so that one does not count."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            start()
            break
        except ResponseError as error:
            if "in progress" not in str(error) and "child process is active" not in str(error):
                raise
            _wait_until_idle(client, deadline)
    _wait_until_idle(client, deadline)
    if client.info("persistence")[status] != "ok":
        raise RedisError(f"{status} is not ok, so its files may still hold the old bytes")


def _wait_until_idle(client: Redis, deadline: float) -> None:
    while any(map(client.info("persistence").get, _BUSY)):
        if time.monotonic() > deadline:
            raise RedisError("it has not finished writing its files")
        time.sleep(0.05)
