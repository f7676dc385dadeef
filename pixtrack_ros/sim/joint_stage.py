"""The simulated stage. It accepts twists, and trajectories as ros2_control does.

Vectors are x, y, theta and optionally z, tilt_x and tilt_y, in meters and radians. Only a stage
without z has encoders and accepts trajectories. The inner loop uses plain floats, as a test runs
thousands of jobs.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pixtrack_ros.motion.trajectory import Waypoint
from pixtrack_ros.settings.schema import Settings, setting

_COMMAND_TIMEOUT = 0.25  # Seconds without a twist, after which the stage stops.
_MAX_TIME_STEP = 0.0101  # Seconds.

_SplinePoint = tuple[float, list[float], list[float]]
"""Time, position and velocity."""


@dataclass(frozen=True)
class ControllerSettings(Settings):
    controller_active: bool = setting(True, "If false, trajectories are dropped.")
    speed_scale: float = setting(1.0, "Speed override of trajectories.", limits=(0.0, 1.0))
    command_delay: float = setting(0.0, "Transport delay of trajectories, s.", limits=(0.0, 10.0))
    lost_stops: int = setting(
        0, "Number of stop messages dropped after each move's start.", limits=(0, 10**6)
    )
    encoder_offset: float = setting(
        0.0, "Reading minus command at rest, in x and y, m.", limits=(-0.01, 0.01)
    )
    dead_zone: float = setting(
        0.0, "Position error that friction leaves in x and y, m.", limits=(0.0, 0.01)
    )
    theta_origin: float = setting(0.0, "Theta's reading at the start, rad.", limits=(-7.0, 7.0))
    theta_wrap: str = setting(
        "none", "Theta's reading wraps at ±π, or at 0 and 2π.", choices=("none", "pi", "two_pi")
    )


class JointStage:
    def __init__(
        self,
        backlash: Sequence[float],
        lag: float,
        now: float,
        travel_limits: Sequence[tuple[float, float]] | None = None,
    ) -> None:
        """`backlash` has one value per axis, and `lag` is a time constant in seconds, or 0.

        `travel_limits` are each axis's lower and upper bound under a twist, relative to the start.
        """
        self._axis_count = count = len(backlash)
        self.settings = ControllerSettings()
        self.joints = [0.0] * count
        """The motors' positions relative to the start, before backlash."""
        self.true_position = [0.0] * count
        """The load's position relative to the start, after backlash."""
        self.setpoint_velocity = [0.0] * count
        self._backlash, self._lag = backlash, lag
        self._travel_limits = travel_limits or [(-math.inf, math.inf)] * count
        self._is_jammed = [False] * count
        self._setpoint, self._drive = [0.0] * count, [0.0] * count
        self._joint_velocity, self._twist = [0.0] * count, [0.0] * count
        self._in_transit: deque[tuple[float, Sequence[Waypoint]]] = deque()
        self._points: list[_SplinePoint] = []
        self._time, self._twist_at, self._trajectory_time = now, -math.inf, 0.0
        self._stop_count = 0

    def apply_settings(self, settings: ControllerSettings) -> None:
        self.settings = settings

    def jam_axis(self, axis: int) -> None:
        self._is_jammed[axis] = True

    def read_encoders(self) -> list[float]:
        settings, (x, y, theta) = self.settings, self.joints
        theta += settings.theta_origin
        if settings.theta_wrap == "pi":
            theta = math.remainder(theta, math.tau)
        elif settings.theta_wrap == "two_pi":
            theta %= math.tau
        return [x + settings.encoder_offset, y + settings.encoder_offset, theta]

    def set_velocity(self, velocity: Sequence[float], now: float) -> None:
        """A non-finite component counts as 0. Components beyond the stage's axes are ignored."""
        velocity = velocity[: self._axis_count]
        self.advance(now)
        self._points, self._twist_at = [], now
        self._twist = [float(value) if math.isfinite(value) else 0.0 for value in velocity]

    def follow_trajectory(self, waypoints: Sequence[Waypoint], now: float) -> None:
        """Waypoint times are relative to the message's arrival, and must increase."""
        self.advance(now)
        self._stop_count = self._stop_count + 1 if len(waypoints) == 1 else 0
        if not 0 < self._stop_count <= self.settings.lost_stops:
            self._in_transit.append((now + self.settings.command_delay, waypoints))

    def advance(self, now: float) -> None:
        while (remaining := now - self._time) > 1e-9:
            while self._in_transit and self._in_transit[0][0] <= self._time + 1e-9:
                self._start_trajectory(self._in_transit.popleft()[1])
            time_step = remaining / math.ceil(remaining / _MAX_TIME_STEP)
            self._time += time_step
            self._update_setpoint(time_step)
            self._update_mechanics(time_step)

    def _start_trajectory(self, waypoints: Sequence[Waypoint]) -> None:
        """Start from the encoder reading, whatever its distance to the first waypoint."""
        settings = self.settings
        if not settings.controller_active:
            return
        start = np.add(self.joints, (settings.encoder_offset, settings.encoder_offset, 0))
        origin = np.array([0, 0, settings.theta_origin])
        if settings.theta_wrap != "none":  # Only the first segment takes the shortest rotation.
            revolution_count = round((waypoints[0].position[2] - origin[2] - start[2]) / math.tau)
            origin[2] += math.tau * revolution_count
        self._points = [(0.0, start.tolist(), list(self._joint_velocity))]
        self._points += [
            (time, (position - origin).tolist(), velocity.tolist())
            for time, position, velocity in waypoints
        ]
        self._trajectory_time = 0.0

    def _update_setpoint(self, time_step: float) -> None:
        points, scale = self._points, self.settings.speed_scale
        if not points:
            is_fresh = self._time - self._twist_at < _COMMAND_TIMEOUT
            self.setpoint_velocity = self._twist if is_fresh else [0.0] * self._axis_count
            for axis, speed in enumerate(self.setpoint_velocity):
                if speed:
                    lower, upper = self._travel_limits[axis]
                    setpoint = self._setpoint[axis] + speed * time_step
                    self._setpoint[axis] = _clamp(setpoint, lower, upper)
            return
        if not self.settings.controller_active:
            self._points, self.setpoint_velocity = [], [0.0] * 3
            return
        self._trajectory_time += scale * time_step
        while len(points) > 1 and points[1][0] <= self._trajectory_time:
            del points[0]
        if len(points) == 1:
            self._setpoint, self._points, self.setpoint_velocity = points[0][1], [], [0.0] * 3
            return
        # A cubic Hermite spline, as with interpolation_method: splines. With the tangents m0
        # and m1, p(s) = p0 + m0·s + c2·s² + c3·s³ for s from 0 to 1.
        (t0, p0, v0), (t1, p1, v1) = points[:2]
        duration = t1 - t0
        s = (self._trajectory_time - t0) / duration
        self.setpoint_velocity = [0.0] * 3
        for axis in range(3):
            distance, m0, m1 = p1[axis] - p0[axis], v0[axis] * duration, v1[axis] * duration
            c2, c3 = 3 * distance - 2 * m0 - m1, m0 + m1 - 2 * distance
            self._setpoint[axis] = p0[axis] + s * (m0 + s * (c2 + s * c3))
            self.setpoint_velocity[axis] = scale * (m0 + s * (2 * c2 + 3 * s * c3)) / duration

    def _update_mechanics(self, time_step: float) -> None:
        """Apply friction, a first-order lag with a first-order hold, then backlash."""
        step_gain = -math.expm1(-time_step / self._lag) if self._lag else 1.0
        ramp_gain = 1 - step_gain * self._lag / time_step
        for axis, setpoint in enumerate(self._setpoint):
            dead_zone = self.settings.dead_zone if axis < 2 else 0.0
            previous, joint = self._drive[axis], self.joints[axis]
            self._drive[axis] = _clamp(previous, setpoint - dead_zone, setpoint + dead_zone)
            step = step_gain * (previous - joint) + ramp_gain * (self._drive[axis] - previous)
            step = 0.0 if self._is_jammed[axis] else step
            self.joints[axis], self._joint_velocity[axis] = joint + step, step / time_step
            half_backlash = self._backlash[axis] / 2
            lower, upper = joint + step - half_backlash, joint + step + half_backlash
            self.true_position[axis] = _clamp(self.true_position[axis], lower, upper)


def _clamp(value: float, lower: float, upper: float) -> float:
    """Several times faster than `min` and `max`."""
    return lower if value < lower else upper if value > upper else value
