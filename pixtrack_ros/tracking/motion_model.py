"""Predict the target's pose in the next frame."""

import math
from typing import NamedTuple

from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kalman import Kalman
from pixtrack_ros.tracking.timeline import PREDICTION_HORIZON, UNSTAMPED_INTERVAL

LOCATOR_PREDICTION_GAIN = 0.3
"""The fraction of the predicted motion that is applied, if only the locator saw the target."""

_FIT_VARIANCE = 0.01  # Of a fitted center, relative to the locator's.
_MAX_ROTATION_STEP = 0.3  # Radians. A larger step is a change of piece, and gives no rate.
_MAX_SCALE_RATE = 5.0  # 1/s, of the logarithm.


class MotionModel(NamedTuple):
    pose: Warp
    """The best estimate so far. While the target is missing, it may follow something else."""
    kalman: Kalman
    missing_time: float = math.inf
    """Seconds since the target was last tracked. Infinite if it never was."""
    is_fitted: bool = False
    """Whether `pose` is from a verified fit."""
    prediction_gain: float = 1.0
    scale_rate: float = 0.0
    angular_rate: float = 0.0

    @staticmethod
    def from_pose(pose: Warp, missing_time: float) -> "MotionModel":
        return MotionModel(pose, Kalman(pose.x, pose.y), missing_time)

    def predict(self, interval: float) -> tuple["MotionModel", Warp]:
        """Return the model after `interval` seconds, and the predicted pose."""
        pose, kalman, gain = self.pose, self.kalman.predict(interval), self.prediction_gain
        x, y = kalman.x, kalman.y
        if self.missing_time:
            x, y = pose.x + kalman.vx * interval, pose.y + kalman.vy * interval
        duration = interval if interval <= PREDICTION_HORIZON else 0.0
        return MotionModel(pose, kalman, *self[2:]), Warp(
            pose.x + gain * (x - pose.x),
            pose.y + gain * (y - pose.y),
            pose.scale * math.exp(self.scale_rate * duration),
            pose.angle + self.angular_rate * duration,
            *pose[4:],
        )

    def add_fit(self, pose: Warp, interval: float, is_continuous: bool) -> "MotionModel":
        # The process noise falls with the interval's cube, so a fast camera's filter would lag.
        variance = _FIT_VARIANCE * min(interval / UNSTAMPED_INTERVAL, 1.0) ** 3 + 1e-12
        kalman = self._correct(pose, variance, is_continuous)
        rotation = math.remainder(pose.angle - self.pose.angle, math.tau)
        if not (is_continuous and self.is_fitted and abs(rotation) < _MAX_ROTATION_STEP):
            return MotionModel(pose, kalman, 0.0, True)
        duration = max(interval, PREDICTION_HORIZON / 100)
        scale_rate = math.log(pose.scale / self.pose.scale) / duration
        scale_rate = max(-_MAX_SCALE_RATE, min(scale_rate, _MAX_SCALE_RATE))
        return MotionModel(pose, kalman, 0.0, True, 1.0, scale_rate, rotation / duration)

    def add_location(self, pose: Warp, is_continuous: bool, gain: float) -> "MotionModel":
        """Take a pose from the locator alone."""
        return MotionModel(pose, self._correct(pose, 1.0, is_continuous), 0.0, False, gain)

    def add_miss(self, pose: Warp, interval: float) -> "MotionModel":
        """Take a guess, for a frame in which the target was not tracked."""
        missing_time = self.missing_time + interval
        return MotionModel(pose, self.kalman, missing_time, False, self.prediction_gain)

    def _correct(self, pose: Warp, variance: float, is_continuous: bool) -> Kalman:
        kalman = self.kalman if is_continuous else Kalman(pose.x, pose.y)
        return kalman.correct(pose.x, pose.y, variance)
