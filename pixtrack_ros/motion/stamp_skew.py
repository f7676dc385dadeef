"""Separate a constant stamp age from messages that are delayed beyond it.

usb_cam 0.8.1 stamps up to a second too early, by another amount at each start. So the minimum age
is estimated when a camera starts, and may then only decrease. Ages cannot tell such a skew from
real latency, so whoever uses a corrected age must be safe under both.
"""

import math
from collections import deque

import numpy as np

MAX_SKEW = 1.0
"""Seconds. Older stamps are a recording's, or another clock's."""

_SAMPLE_COUNT = 5


class StampSkew:
    def __init__(self) -> None:
        self.skew = 0.0
        """Seconds to subtract from every age."""
        self._min_age, self._period = 0.0, 0.0
        self._arrived_at = self._stamp = -math.inf
        self._samples: deque[tuple[float, float]] = deque(maxlen=_SAMPLE_COUNT)
        self._is_estimating = True

    def correct_age(self, age: float, now: float, timeout: float) -> float:
        """Return the age, less the skew, of a message that arrives `now`."""
        stamp = now - age
        # A blocked queue also delivers late, but leaves no gap in the stamps.
        if now - self._arrived_at > timeout and not 0 <= stamp - self._stamp < 2 * self._period:
            self._is_estimating = True
            self._samples.clear()
        self._arrived_at, self._stamp = now, stamp
        if self._is_estimating:
            self._add_sample(stamp, age, timeout)
        if age > -timeout:
            self._min_age = min(self._min_age, age)
        # The minimum age includes the camera's latency, so a part of the timeout is left for it.
        is_in_time = self._min_age + 1.5 * self._period <= timeout
        self.skew = 0.0 if is_in_time else max(self._min_age - timeout / 4, 0.0)
        return age - self.skew

    def _add_sample(self, stamp: float, age: float, timeout: float) -> None:
        self._samples.append((stamp, age))
        if len(self._samples) < _SAMPLE_COUNT:
            return
        stamps, ages = np.array(self._samples).T
        is_constant = np.ptp(ages) < min(timeout, stamps[-1] - stamps[0]) / 2
        if is_constant and -timeout < ages.min() <= MAX_SKEW + timeout:
            self._min_age, self._period = float(ages.min()), float(np.median(np.diff(stamps)))
            self._is_estimating = False
