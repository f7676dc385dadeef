"""The rest test, which `~/set_goal` and the servo's jobs share. See docs/methods.md."""

import math
from typing import NamedTuple

import numpy as np

MAX_VIBRATION = 0.5
"""Pixels, RMS. A larger oscillation is motion."""
STAMP_TOLERANCE = 1e-6
"""Seconds. Absorbs the rounding of stamps in comparisons of durations."""

_MIN_SAMPLE_COUNT = 3
_MIN_SWING_COUNT = 3  # A drift or a step has one swing, and an out-and-back move has two.


class RestStatistics(NamedTuple):
    mean: float
    vibration: float
    """Standard deviation of the samples about `mean`."""
    standard_error: float
    """Standard error of `mean`."""


def measure_rest(
    times: np.ndarray, values: np.ndarray, tolerance: float, min_duration: float
) -> RestStatistics | None:
    """Average the latest samples of one coordinate, in pixels. None if it is not at rest.

    It is at rest if it stayed within a range of `tolerance` for the last `min_duration` seconds.
    Otherwise it must oscillate: the longest such window, of 1, 2, 4, ... times that, is averaged.
    """
    if len(times) < _MIN_SAMPLE_COUNT or times[-1] - times[0] < min_duration - STAMP_TOLERANCE:
        return None
    ages = times[-1] - times
    sample_count = max(
        int(np.count_nonzero(ages <= min_duration + STAMP_TOLERANCE)), _MIN_SAMPLE_COUNT
    )
    if np.ptp(values[-sample_count:]) <= tolerance:
        return _compute_statistics(values[-sample_count:])
    for doubling_count in range(math.ceil(math.log2(len(values) / sample_count)), -1, -1):
        window = values[-(sample_count << doubling_count) :]
        if _count_swings(window) >= _MIN_SWING_COUNT and window.std() < MAX_VIBRATION:
            return _compute_statistics(window)
    return None


def _count_swings(values: np.ndarray) -> int:
    """Count the transitions between the lowest and the highest third of the values' range."""
    thirds = np.minimum((3 * (values - values.min()) / np.ptp(values)).astype(int), 2)
    return int(np.count_nonzero(np.diff(thirds[thirds != 1])))


def _compute_statistics(values: np.ndarray) -> RestStatistics:
    deviation = float(values.std(ddof=1))
    return RestStatistics(float(values.mean()), deviation, deviation / math.sqrt(len(values)))
