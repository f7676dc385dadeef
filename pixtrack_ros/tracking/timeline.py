"""Convert image stamps, which may be missing, repeat or decrease, to positive intervals."""

import contextlib
import math
from typing import Any, NamedTuple

from pixtrack_ros.errors import ImageError

UNSTAMPED_INTERVAL = 1 / 30
PREDICTION_HORIZON = 0.3
"""Seconds. After a longer interval, a gap, the target's velocity does not predict its position."""

_MAX_INTERVAL = 3600.0
_MAX_REORDERING = 0.1  # Seconds. A stamp that decreases by less belongs to a late frame.


class TimeStep(NamedTuple):
    stamp_delta: float | None
    """The stamp minus the previous one, if both are known."""
    interval: float
    """Seconds since the last frame. It is always positive."""
    is_rewind: bool
    """Whether the stamp jumped back, as when a clock is set or a bag loops. That is a gap."""


def check_stamp(stamp: Any) -> float | None:
    if stamp is None:
        return None
    with contextlib.suppress(TypeError, OverflowError):
        if math.isfinite(stamp):
            return float(stamp)
    raise ImageError(f"a stamp must be a finite number of seconds, not {stamp!r}")


class Timeline:
    def __init__(self, stamp: float | None = None) -> None:
        self._stamp = stamp

    def advance(self, stamp: float | None) -> TimeStep:
        delta = None if stamp is None or self._stamp is None else stamp - self._stamp
        self._stamp = stamp
        if delta is not None and delta > 0:
            return TimeStep(delta, min(delta, _MAX_INTERVAL), False)
        return TimeStep(delta, UNSTAMPED_INTERVAL, delta is not None and delta < -_MAX_REORDERING)
