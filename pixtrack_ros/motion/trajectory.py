"""Trajectories within speed and acceleration limits. Vectors are x, y and theta."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.motion.limits import compute_ratio

_LIMIT_FRACTION = 0.97  # So that rounding exceeds no limit.
_MIN_PHASE_DURATION = 0.02  # Seconds. A controller cannot follow a shorter phase.


class Waypoint(NamedTuple):
    time: float
    position: np.ndarray
    velocity: np.ndarray


class Trajectory(NamedTuple):
    waypoints: list[Waypoint]
    """The first is the start, which is not sent. The acceleration is constant between two."""

    @property
    def duration(self) -> float:
        return self.waypoints[-1].time

    def sample(self, time: float) -> Waypoint:
        for before, after in itertools.pairwise(self.waypoints):
            if time < after.time:
                elapsed = max(time - before.time, 0.0)
                change = (after.velocity - before.velocity) * elapsed / (after.time - before.time)
                position = before.position + (before.velocity + change / 2) * elapsed
                return Waypoint(time, position, before.velocity + change)
        return self.waypoints[-1]

    def translate(self, shift: np.ndarray) -> "Trajectory":
        return Trajectory(
            [waypoint._replace(position=waypoint.position + shift) for waypoint in self.waypoints]
        )


def plan_trajectory(
    path: Sequence[np.ndarray], speeds: np.ndarray, accelerations: np.ndarray, dwell: float
) -> Trajectory:
    """Join the positions by straight segments with trapezoidal speed, `dwell` seconds apart.

    `speeds` and `accelerations` are the linear and the angular limit.
    """
    zero = np.zeros(3)
    waypoints = [Waypoint(0.0, path[0], zero)]
    for start, end in itertools.pairwise(path):
        if len(waypoints) > 1:
            waypoints.append(Waypoint(waypoints[-1].time + dwell, start, zero))
        time, segment = waypoints[-1].time, end - start
        min_span = compute_ratio(segment, speeds) / _LIMIT_FRACTION
        span_times_ramp = compute_ratio(segment, accelerations) / _LIMIT_FRACTION
        # The peak velocity is segment / span, and is reached after `ramp` seconds.
        span = max(min_span, math.sqrt(span_times_ramp), _MIN_PHASE_DURATION)
        ramp = max(span_times_ramp / span, _MIN_PHASE_DURATION)
        span = span if span == ramp else max(span, ramp + _MIN_PHASE_DURATION / 10)
        ramp_distance = segment * ramp / span / 2
        waypoints.append(Waypoint(time + ramp, start + ramp_distance, segment / span))
        if span > ramp:
            waypoints.append(Waypoint(time + span, end - ramp_distance, segment / span))
        waypoints.append(Waypoint(time + span + ramp, end, zero))
    return Trajectory(waypoints)
