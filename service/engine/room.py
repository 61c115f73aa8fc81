"""Whether there is memory for a write, or for new state beside the old."""

import time

from ...storage.errors import MemoryFullError
from ...storage.system.memory import free_bytes, resident_bytes

RESERVE = 96 * 2**20  # bytes kept free, for requests and for the records that delete
_ALLOWANCE = 32 * 2**20  # bytes that writes may take on the strength of one measurement
STATE_SHARE, VERSION_SHARE = 0.6, 0.3  # of the process's memory: about what a rebuild adds to it, and an activation


class Room:
    """Measuring costs as much as a small write, so a measurement is drawn on until it is spent or a second old."""

    def __init__(self) -> None:
        self._left, self._measured_at = 0, 0.0

    def take(self, needed: int) -> None:
        if needed > self._left or time.monotonic() - self._measured_at > 1:
            room = max(0, free_bytes() - RESERVE)
            if needed > room:
                raise MemoryFullError("the server has no memory for this write, so nothing was stored")
            self._left, self._measured_at = min(room, needed + _ALLOWANCE), time.monotonic()
        self._left -= needed


def has_room_for(share: float) -> bool:
    return free_bytes() > share * resident_bytes()
