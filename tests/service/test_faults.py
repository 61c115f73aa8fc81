"""A quick part of the fault suite. `python -m benchmarks.faults` runs all of it."""

from contextlib import closing

import pytest
from faults.trial import trial

from nextedge.storage.log.backup import back_up
from nextedge.storage.log.locations import open_store

FAULTS = {
    "embedded": ["fill_disk", "corrupt_snapshot", "kill_in_import", "kill_in_compaction", "kill_in_undo"],
    "redis": ["drop_reply", "kill_redis", "kill_in_swap", "redis_away", "corrupt_model", "damage_record", "cap_memory"],
    "sentinel": ["fail_over"],
}


@pytest.mark.parametrize("kind", FAULTS)
def test_no_acknowledged_event_is_lost_or_doubled_and_replicas_agree(kind, trained_store, tmp_path):
    with closing(open_store(str(trained_store))) as store:
        back_up(store, tmp_path / "backup")
    survived = trial(kind, FAULTS[kind], tmp_path / kind, tmp_path / "backup", seed=0, outage_seconds=0)
    assert [name for name, _ in survived] == FAULTS[kind]
