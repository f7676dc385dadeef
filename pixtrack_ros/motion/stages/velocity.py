"""A stage that takes twists. It reports no position, so the commands are integrated."""

import math
from collections.abc import Sequence

import numpy as np

from pixtrack_ros.motion.limits import clip_norms, compute_max_speed_change
from pixtrack_ros.motion.settings import RATE, ServoSettings
from pixtrack_ros.motion.stages.stage import Command, Stage
from pixtrack_ros.motion.trajectory import Trajectory, plan_trajectory

_STOP_DURATION = 0.5  # Seconds of zeros. Silence follows, so as not to override a jog pendant.
_POSITION_GAIN = 10.0  # 1/s. It compensates for late control cycles.


class VelocityStage(Stage):
    def __init__(self, settings: ServoSettings) -> None:
        super().__init__(settings)
        self._position, self._velocity = np.zeros((2, 3))
        self._trajectory: Trajectory | None = None
        self._started_at = self._commanded_at = self._zeros_until = self._moved_at = -math.inf
        self._is_active = False

    @property
    def position(self) -> np.ndarray:
        return self._position

    @property
    def is_stopping(self) -> bool:
        return not self._is_active and self._commanded_at < self._moved_at + _STOP_DURATION

    def shift_origin(self, origin: np.ndarray) -> None:
        self._position = self._position - origin

    def start_move(
        self, stops: Sequence[np.ndarray], speeds: np.ndarray, dwell: float, now: float
    ) -> Trajectory:
        path = [self._position, *stops]
        self._trajectory = plan_trajectory(path, speeds, self.settings.accelerations, dwell)
        self._started_at, self._is_active = now, True
        self.stopped_at = now + self._trajectory.duration
        return self._trajectory

    def has_arrived(self, now: float) -> bool:
        return now >= self.stopped_at

    def confirm_rest(self) -> None:
        self._trajectory = None

    def stop(self, now: float) -> None:
        if self._is_active:
            self._zeros_until = now + _STOP_DURATION
        self._trajectory, self._is_active = None, False

    def drive(self, twist: np.ndarray, now: float) -> Command:
        """Pass on a twist of the continuous servo, in place of `update`."""
        self._integrate(now)
        self._velocity, self._is_active = twist[[0, 0, 1], [0, 1, 2]], True
        if twist.any():  # z and tilt are not part of `_velocity`.
            self._moved_at = now
        return Command(twist)

    def update(self, now: float) -> Command:
        elapsed = self._integrate(now)
        if not self._is_active:
            self._velocity = np.zeros(3)
            return Command(np.zeros((2, 3)) if now < self._zeros_until else None)
        desired = np.zeros(3)
        if self._trajectory and now < self.stopped_at:
            time = now - self._started_at
            error = self._trajectory.sample(time).position - self._position
            desired = self._trajectory.sample(time + 0.5 / RATE).velocity + _POSITION_GAIN * error
        change = clip_norms(desired, self.settings.speeds) - self._velocity
        max_change = compute_max_speed_change(self.settings, elapsed)
        self._velocity = self._velocity + clip_norms(change, max_change)
        x, y, theta = self._velocity.tolist()
        return Command(np.array([[x, y, 0], [0, 0, theta]]))

    def _integrate(self, now: float) -> float:
        """Return the seconds since the last command."""
        elapsed, self._commanded_at = now - self._commanded_at, now
        if self._velocity.any():
            self._position, self._moved_at = self._position + self._velocity * elapsed, now
        return elapsed
