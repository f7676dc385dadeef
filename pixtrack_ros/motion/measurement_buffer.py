"""Each tracker's recent observations, and their average at rest. Times are seconds."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.station.observation import Observation, Pose2D
from pixtrack_ros.station.rest import measure_rest

REST_DURATION = 0.2
"""Seconds. A measurement at rest averages at least this long."""
LEVER_ARM_PX = 30.0
"""The radius at which an angle is compared with a distance. Their noise is then about equal."""

_MIN_TOLERANCE_PX = 0.02
_MAX_IMAGE_COUNT = 2048


class TimedObservation(NamedTuple):
    exposed_at: float
    observation: Observation


class RestMeasurement(NamedTuple):
    observations: dict[str, Observation]
    """With mean poses."""
    vibration: np.ndarray
    """The largest standard deviation of any target's position, px, and of any angle, rad."""
    is_precise: bool
    """False if averaging for longer would still reduce the error of a mean."""


class MeasurementBuffer:
    def __init__(self, trackers: Sequence[str]) -> None:
        self.history: dict[str, deque[TimedObservation]] = {
            name: deque(maxlen=_MAX_IMAGE_COUNT) for name in trackers
        }
        self.image_count = 0
        self.triggered_at = -math.inf
        self.pending: set[str] = set()
        """The trackers that have sent no result since `triggered_at`."""
        self._problems = dict.fromkeys(trackers, "it sends no status")
        self._skews = dict.fromkeys(trackers, 0.0)

    @property
    def latest(self) -> dict[str, Observation]:
        return {name: entries[-1].observation for name, entries in self.history.items()}

    @property
    def max_skew(self) -> float:
        """Seconds by which an exposure may precede its `exposed_at`, if a skew is real latency."""
        return max(self._skews.values())

    def start_request(self, now: float) -> None:
        self.triggered_at, self.pending = now, set(self.history)

    def complete_request(self, tracker: str) -> None:
        self.pending.discard(tracker)

    def add(self, tracker: str, observation: Observation, exposed_at: float, skew: float) -> None:
        self.history[tracker].append(TimedObservation(exposed_at, observation))
        self.image_count += 1
        self._skews[tracker] = skew
        self.set_problem(tracker, "its camera or its status has stopped")

    def set_problem(self, tracker: str, problem: str) -> None:
        self._problems[tracker] = problem

    def clear(self, tracker: str, problem: str) -> None:
        self.history[tracker].clear()
        self.set_problem(tracker, problem)

    def find_missing(self, since: float) -> str:
        """Describe a tracker that has no observation exposed since then, if there is one."""
        for name, entries in self.history.items():
            if not entries or entries[-1].exposed_at < since:
                return f"{name} does not measure its target: {self._problems[name]}"
        return ""

    def average_at_rest(
        self, since: float, duration: float, tolerance_px: float, tolerance_angle: float
    ) -> RestMeasurement | None:
        """Average the observations exposed since then. None unless every target is at rest."""
        means, vibration, is_precise = {}, np.zeros(2), True
        for name, entries in self.history.items():
            recent = []
            for entry in reversed(entries):
                if entry.exposed_at < since:
                    break
                recent.append(entry)
            result = recent and _average_target(
                recent[::-1], duration, tolerance_px, tolerance_angle
            )
            if not result:
                return None
            means[name], is_precise = result[0], is_precise and result[2]
            np.maximum(vibration, result[1], out=vibration)
        return RestMeasurement(means, vibration, is_precise)


def _average_target(
    entries: list[TimedObservation], duration: float, tolerance_px: float, tolerance_angle: float
) -> tuple[Observation, tuple[float, float], bool] | None:
    """Return the fields of `RestMeasurement`, for one target."""
    last = entries[-1].observation
    rows = [
        (time, pose.point.real, pose.point.imag, pose.angle - last.pose.angle)
        for time, (pose, *_) in entries
    ]
    times, *coordinates = np.array(rows).T
    coordinates[2] = LEVER_ARM_PX * last.has_angle * ((coordinates[2] + np.pi) % math.tau - np.pi)
    tolerances = 2 * [max(tolerance_px, 2 * last.sigma)]
    tolerances.append(LEVER_ARM_PX * max(tolerance_angle, 2 * last.sigma_angle))
    results, is_precise = [], True
    for values, tolerance in zip(coordinates, tolerances, strict=True):
        tolerance = max(tolerance, _MIN_TOLERANCE_PX)
        if (result := measure_rest(times, values, tolerance, duration)) is None:
            return None
        results.append(result)
        is_precise = is_precise and result.standard_error <= tolerance / 3
    x, y, arc = results
    pose = Pose2D(complex(x.mean, y.mean), last.pose.angle + arc.mean / LEVER_ARM_PX)
    vibration = max(x.vibration, y.vibration), arc.vibration / LEVER_ARM_PX
    return last._replace(pose=pose), vibration, is_precise
