"""time.sleep on the world's clock. The process's clocks jump by the time that it skipped."""

from __future__ import annotations

import math
import threading
import time
from typing import Callable

from . import client, places

# A rank may be sleeping to let its own threads work.
LONGEST_REAL_SLEEP = 0.01

_skipped = 0.0
_real_sleep = time.sleep


def skip(seconds: float) -> None:
    global _skipped
    _skipped += seconds


def _sleep(seconds: float) -> None:
    rank = client.current()
    is_duration = isinstance(seconds, (int, float)) and 0 <= seconds < math.inf
    if not rank.is_owner() or places.caller() == "python" or not is_duration:
        _real_sleep(seconds)
        return
    real = min(seconds, LONGEST_REAL_SLEEP) if threading.active_count() > 1 else 0
    _real_sleep(real)
    rank.call(rank.site("time.sleep"), client.WORLD, "sleep", float(seconds))
    skip(seconds - real)


def _shifted(read: Callable[[], float], unit: int) -> Callable[[], float]:
    return lambda: read() + (_skipped if unit == 1 else int(_skipped * unit))


def install() -> None:
    time.sleep = _sleep  # type: ignore[assignment]
    for name in ("time", "monotonic", "perf_counter"):
        setattr(time, name, _shifted(getattr(time, name), 1))
        setattr(time, name + "_ns", _shifted(getattr(time, name + "_ns"), 10**9))
