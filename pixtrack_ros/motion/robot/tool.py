"""The tool's recent poses, and since when it has been at rest."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pixtrack_ros.motion.robot.settings import RobotSettings

_MAX_READING_COUNT = 10_000  # 10 s at 1 kHz.
_AVERAGING_RADIUS = 0.1  # Seconds.


class ToolPose(NamedTuple):
    position: np.ndarray
    rotation: Rotation
    frame_id: str = ""


class Reading(NamedTuple):
    """One `tool_pose` message."""

    stamp: float
    arrival_time: float
    """Steady seconds."""
    position: Sequence[float]
    quaternion: Sequence[float]
    """x, y, z, w."""
    frame_id: str = ""


class ToolHistory:
    def __init__(self) -> None:
        self._readings: deque[Reading] = deque(maxlen=_MAX_READING_COUNT)
        self.problem = "no tool_pose has arrived: check its topic"
        """Why there is no reading. Otherwise empty."""

    @property
    def latest(self) -> Reading | None:
        return self._readings[-1] if self._readings else None

    def add_reading(self, reading: Reading) -> None:
        """An invalid reading or a stamp that jumps back discards the earlier readings."""
        latest, norm = self.latest, math.hypot(*reading.quaternion)
        self.problem = ""
        if not (abs(norm - 1) < 0.01 and math.isfinite(sum(reading.position))):
            self.problem = (
                "tool_pose is invalid: it needs a finite position and a unit quaternion, "
                f"not {tuple(reading.position)} and a norm of {norm:g}"
            )
        if self.problem or (
            latest and (reading.stamp < latest.stamp or reading.frame_id != latest.frame_id)
        ):
            self._readings.clear()
        if not self.problem:
            self._readings.append(reading)

    def list_rest_readings(self, settings: RobotSettings) -> list[Reading]:
        """Return the last readings that agree with the latest one, oldest first."""
        readings: list[Reading] = []
        if latest := self.latest:
            negated = [-value for value in latest.quaternion]
            for reading in reversed(self._readings):
                chord = min(
                    math.dist(reading.quaternion, latest.quaternion),
                    math.dist(reading.quaternion, negated),
                )
                if (
                    math.dist(reading.position, latest.position) > settings.rest_tolerance
                    or 2 * chord > settings.rest_tolerance_angle
                ):
                    break
                readings.append(reading)
        return readings[::-1]


def average_readings(readings: Sequence[Reading], stamp: float) -> ToolPose:
    """Return the mean pose of the `readings` nearest to `stamp`."""
    radius = min(abs(reading.stamp - stamp) for reading in readings) + _AVERAGING_RADIUS
    nearest = [reading for reading in readings if abs(reading.stamp - stamp) <= radius]
    return ToolPose(
        np.mean([reading.position for reading in nearest], axis=0),
        Rotation.from_quat([reading.quaternion for reading in nearest]).mean(),
        nearest[0].frame_id,
    )
