"""Speed and travel limits.

A vector is over `AXES`, or over a stage's joints, of which only the last is angular.
"""

import math

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.settings import RATE, ServoSettings
from pixtrack_ros.station.goal import AXES

LINEAR, ANGULAR, TILT, ANGLE = slice(0, 3), slice(3, 6), slice(3, 5), 5
"""Indices into a vector over `AXES`."""


def _measure_parts(vector: np.ndarray) -> tuple[float, float]:
    values = vector.tolist()
    start = ANGULAR.start if len(values) == len(AXES) else -1
    return math.hypot(*values[:start]), math.hypot(*values[start:])


def compute_norms(vector: np.ndarray) -> np.ndarray:
    """Return the norms of the linear and the angular part."""
    return np.array(_measure_parts(vector))


def compute_ratio(vector: np.ndarray, limits: np.ndarray) -> float:
    """Return the larger of the two norms, each divided by its limit."""
    length, angle = _measure_parts(vector)
    return max(length / limits.item(0), angle / limits.item(1))


def clip_norms(vector: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Shorten `vector` to the linear and the angular limit, keeping its direction."""
    return vector / max(compute_ratio(vector, limits), 1.0)


def compute_max_speed_change(settings: ServoSettings, elapsed: float) -> np.ndarray:
    """A late control cycle must not jump in speed, so `elapsed` counts for at most two periods."""
    return settings.accelerations * min(max(elapsed, 1e-9), 2 / RATE)


def check_distance(subject: str, vector: np.ndarray, limit: str, settings: ServoSettings) -> None:
    """Raise MotionError if `vector` exceeds the setting named `limit`, or max_turn."""
    length, angle = compute_norms(vector)
    if not length <= (max_length := getattr(settings, limit)):
        raise MotionError(f"the {subject} of {length:.4g} m is past {limit}={max_length:g}")
    if not angle <= settings.max_turn:
        raise MotionError(
            f"the {subject} of {angle:.3f} rad is past max_turn={settings.max_turn:g}"
        )
