import os
import time
from uuid import UUID


def new_id() -> UUID:
    """A version 7 UUID. These sort by time, so lists page by id and indexes grow at one end."""
    milliseconds, rest = divmod(time.time_ns(), 1_000_000)
    fraction = rest * 4096 // 1_000_000
    return UUID(int=milliseconds << 80 | 7 << 76 | fraction << 64 | 2 << 62 | int.from_bytes(os.urandom(8)) >> 2)
