"""Follow one move on the joints' readings, until they arrive or evidently will not."""

import itertools
from collections.abc import Sequence

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.limits import compute_ratio
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.motion.stages.joint_monitor import JointMonitor

ARRIVAL_DURATION = 0.1
"""Seconds for which the joints must be steady at the end of a move."""

_MIN_SPEED_SCALE = 0.1  # The lowest setting of a robot's speed override that is waited for.
_PROGRESS_FRACTION = 0.5  # Of `joint_tolerances`: a displacement that is clear of encoder noise.
_ONSET_FRACTION = 0.1  # Of a move. A short one departs only halfway, which lag delays as well.


class MoveMonitor:
    def __init__(
        self,
        path: Sequence[np.ndarray],
        duration: float,
        dwell: float,
        joints: JointMonitor,
        settings: ServoSettings,
        now: float,
    ) -> None:
        """`path` has the expected readings at the start and at each stop."""
        self.started_at, self.has_departed = now, False
        self.min_duration = sum(
            compute_ratio(end - start, settings.speeds) for start, end in itertools.pairwise(path)
        )
        """Seconds that the path takes at the speed limits."""
        self.latency = 0.0
        """Seconds until the joints left the start. Until they have, it is a lower bound."""
        self.onset_latency = 0.0
        """Seconds until the joints began to move. Encoder noise may shorten it."""
        self._path, self._duration, self._joints, self._settings = path, duration, joints, settings
        self._dwell = dwell
        self._tolerances = np.array(settings.joint_tolerances)
        excursion = max(self._measure_distance(stop, path[0]) for stop in path)
        self._departure_distance = _PROGRESS_FRACTION * min(excursion, 1.0)
        self._onset_distance = _ONSET_FRACTION * excursion
        self._progress_position, self._progressed_at = path[0], now
        # A stall is an interval without progress, which a slow or dwelling move also has.
        crawl = _PROGRESS_FRACTION * duration / max(excursion, 1.0)
        self.start_timeout = settings.disable_after + crawl
        self._stall_timeout = settings.disable_after + (crawl + dwell) / _MIN_SPEED_SCALE
        self.deadline = now + self._stall_timeout + duration / _MIN_SPEED_SCALE

    def update_latency(self, now: float) -> None:
        if not self.has_departed:
            self.latency = min(now - self.started_at, self.start_timeout)
            distance = self._measure_distance(self._joints.position, self._path[0])
            self.has_departed = distance >= self._departure_distance
            if distance < self._onset_distance:
                self.onset_latency = self.latency

    def get_possible_dwell(self) -> float:
        """Return for how long joints at rest may only be pausing before the run-up."""
        is_at_stop = self._measure_distance(self._joints.position, self._path[1]) <= 1
        return self._dwell if is_at_stop else 0.0

    def has_arrived(self, now: float) -> bool:
        """Raises MotionError."""
        joints, settings, end = self._joints, self._settings, self._path[-1]
        if problem := joints.find_problem(now, settings):
            raise MotionError(problem)
        self.update_latency(now)
        if self._measure_distance(joints.position, self._progress_position) > _PROGRESS_FRACTION:
            self._check_deviation()
            self._progress_position, self._progressed_at = joints.position, now
        timeout = self._stall_timeout if self.has_departed else self.start_timeout
        is_overdue = now > min(self._progressed_at + timeout, self.deadline)
        is_near = self._measure_distance(joints.position, end) <= 1
        if is_near and now >= self.started_at + self._duration:
            # The dwell before a run-up may lie within tolerance of the end.
            last_segment = (end - self._path[-2]) / self._tolerances
            remaining = (end - joints.position) / self._tolerances
            is_past_middle = 2 * remaining @ last_segment <= last_segment @ last_segment
            may_be_friction = is_overdue and not self._dwell  # It can absorb a short move.
            if may_be_friction or (self.has_departed and is_past_middle):
                if not (motion := joints.find_motion(ARRIVAL_DURATION, settings)):
                    return True
                if is_overdue:
                    raise MotionError(motion)
        if is_overdue:
            raise MotionError(self._explain_stall(end - joints.position, now))
        return False

    def _measure_distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """In units of `joint_tolerances`."""
        return max(map(abs, ((first - second) / self._tolerances).tolist()))

    def _check_deviation(self) -> None:
        settings, errors = self._settings, []
        limits = np.array([*2 * [settings.max_unseen_travel], settings.max_unseen_turn])
        for start, end in itertools.pairwise(self._path):
            segment, offset = (end - start) / limits, (self._joints.position - start) / limits
            fraction = min(max(offset @ segment / (segment @ segment + 1e-30), 0.0), 1.0)
            errors.append(offset - fraction * segment)
        if not any(error @ error <= 1 for error in errors):
            raise MotionError(
                "the joints left the commanded path by more than max_unseen_travel or "
                "max_unseen_turn: an axis is jammed, or the controller obeys another node"
            )

    def _explain_stall(self, error: np.ndarray, now: float) -> str:
        index = int(np.argmax(abs(error) / self._tolerances))
        name, elapsed = self._settings.joints[index], now - self.started_at
        if not self.has_departed:
            return (
                f"the controller did not move {name} within {elapsed:.1f} s: check that it is "
                "active, that it listens on trajectory_topic, and that the axis is not jammed"
            )
        return (
            f"the controller left {name} {abs(error[index]):.3g} from its command after "
            f"{elapsed:.1f} s: it was paused or deactivated, or the axis is jammed. "
            f"For a standing error, raise {'backlash_angle' if index == 2 else 'backlash'}"
        )
