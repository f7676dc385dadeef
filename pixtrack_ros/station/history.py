"""The recent estimates, from which the rest pose and the hold at the goal are computed."""

import math
from collections import deque
from itertools import takewhile

import numpy as np

from pixtrack_ros.errors import RequestError
from pixtrack_ros.station.goal import AXES, Goal, MeasuredGoal, Offset, explain_unmeasured_axes
from pixtrack_ros.station.rest import STAMP_TOLERANCE, measure_rest
from pixtrack_ros.station.settings import AlignmentSettings
from pixtrack_ros.tracking.estimate import Estimate
from pixtrack_ros.tracking.timeline import TimeStep
from pixtrack_ros.vision.metric_pose import MetricPose

_MIN_REST_DURATION = 0.3  # Seconds.
_MAX_HISTORY_DURATION = 2.4  # Seconds.
_MIN_HISTORY_LENGTH = 3  # For a slow camera: `measure_rest` needs this many samples.
_MAX_HISTORY_LENGTH = 4096
_LEAN_SAMPLE_COUNT = 9
_SIGMA_MULTIPLIER = 3.0


class MeasurementHistory:
    def __init__(self, is_triggered: bool = False) -> None:
        """If `is_triggered`, only the last frame is kept."""
        self._is_triggered = is_triggered
        self._time = 0.0
        self._refined_samples: deque[tuple[float, Estimate]] = deque(
            maxlen=1 if is_triggered else _MAX_HISTORY_LENGTH
        )
        self._poses: deque[MetricPose] = deque(maxlen=1 if is_triggered else _LEAN_SAMPLE_COUNT)
        self._hold_start_time: float | None = None

    def clear(self) -> None:
        self._refined_samples.clear()
        self._poses.clear()
        self.restart_hold()

    def restart_hold(self) -> None:
        self._hold_start_time = None

    def add_estimate(
        self,
        estimate: Estimate,
        time_step: TimeStep,
        is_repeated: bool = False,
        pose: MetricPose | None = None,
    ) -> None:
        """Call for every frame, before `update_hold`. A repeated image is no new measurement."""
        self._time += time_step.interval
        # A triggered camera's repeated image is stale: the part may have been replaced since.
        if time_step.is_rewind or not estimate.refined or (is_repeated and self._is_triggered):
            self.clear()
        if estimate.refined and not is_repeated:
            self._refined_samples.append((self._time, estimate))
            self._poses.extend([pose] if pose else [])
            min_time = self._time - _MAX_HISTORY_DURATION - STAMP_TOLERANCE
            while (
                len(self._refined_samples) > _MIN_HISTORY_LENGTH
                and self._refined_samples[0][0] < min_time
            ):
                self._refined_samples.popleft()

    def measure_goal(self, settings: AlignmentSettings) -> MeasuredGoal:
        """Average the part's rest pose. Raises RequestError if it is unmeasured or moving."""
        times, estimates = self._select_goal_samples(settings.aligned_axes)
        last = estimates[-1]
        poses = np.array([(*sample.center, sample.scale, sample.angle) for sample in estimates])
        poses[:, 3] = np.unwrap(poses[:, 3])
        # The fit's error is mostly systematic, so averaging does not reduce it.
        sigmas = np.sqrt(
            np.median([sample.noise_covariance.diagonal() for sample in estimates], axis=0)
        )
        mean = poses[-1].copy()
        if not self._is_triggered:
            radius = max(last.box[2:]) / 2
            for index, pixels_per_unit in enumerate((1.0, 1.0, radius / last.scale, radius)):
                tolerance = (
                    settings.rest_tolerance
                    + 2 * _SIGMA_MULTIPLIER * sigmas[index] * pixels_per_unit
                )
                values = poses[:, index] * pixels_per_unit
                rest = measure_rest(times, values, tolerance, _MIN_REST_DURATION)
                if rest is None:
                    raise RequestError(_explain_motion(times, values, settings.rest_tolerance))
                mean[index] = rest.mean / pixels_per_unit
                sigmas[index] = math.hypot(sigmas[index], rest.vibration / pixels_per_unit)
        x, y, scale, angle = mean.tolist()
        goal = Goal(x, y, scale, math.remainder(angle, math.tau), *self._measure_lean(settings))
        return MeasuredGoal(goal, sigmas, last.measured_axes)

    def update_hold(self, offset: Offset | None, settings: AlignmentSettings) -> bool:
        """Return whether |offset| + 3 sigma has been within tolerance for `hold_time`."""
        if (
            offset is None
            or not self._refined_samples
            or not all(
                abs(offset.value[AXES.index(axis)]) <= margin
                for axis, margin in _compute_margins(offset.sigma, settings)
            )
        ):
            self._hold_start_time = None
            return False
        if self._hold_start_time is None:
            self._hold_start_time = self._time
        hold_duration = (
            self._refined_samples[-1][0] - self._hold_start_time
        )  # Up to the last new image.
        return self._is_triggered or hold_duration >= settings.hold_time - STAMP_TOLERANCE

    def _measure_lean(self, settings: AlignmentSettings) -> list[float]:
        """Return the goal's lean, which is 0 without a pose. Raises RequestError."""
        needs_tilt = any(axis.startswith("tilt") for axis in settings.aligned_axes)
        if needs_tilt and any(pose.is_ambiguous for pose in self._poses):
            raise RequestError(
                "two tilts fit the part alike: move it sideways and back, or teach it at the goal"
            )
        return np.median([pose.lean for pose in self._poses] or [(0.0, 0.0)], axis=0).tolist()

    def _select_goal_samples(self, axes: tuple[str, ...]) -> tuple[np.ndarray, list[Estimate]]:
        """Return the latest consecutive frames usable for a goal, or raise RequestError."""
        samples = list(
            takewhile(
                lambda sample: not _explain_unusable_goal(sample[1], axes),
                reversed(self._refined_samples),
            )
        )[::-1]
        times = np.array([time for time, _ in samples])
        if samples and (
            self._is_triggered
            or (
                len(times) >= _MIN_HISTORY_LENGTH
                and np.ptp(times) >= _MIN_REST_DURATION - STAMP_TOLERANCE
            )
        ):
            return times, [estimate for _, estimate in samples]
        if len(samples) < len(self._refined_samples):
            raise RequestError(
                _explain_unusable_goal(self._refined_samples[-1 - len(samples)][1], axes)
            )
        period = f"throughout the last {_MIN_REST_DURATION} s and {_MIN_HISTORY_LENGTH} images"
        raise RequestError(
            "the part was not tracked and refined "
            + ("in the last image" if self._is_triggered else period)
        )


def explain_imprecision(sigma_at_goal: np.ndarray, settings: AlignmentSettings) -> str:
    """Return a message that names the axes whose 3 sigma exceeds their tolerance, if any."""
    margins = _compute_margins(sigma_at_goal, settings)
    axes = " and ".join(axis for axis, margin in margins if margin <= 0)
    return axes and (
        f"{axes} can't be measured to within tolerance, so ~/aligned stays false: "
        "increase the tolerance, change aligned_axes, or teach a more distinct target. "
        "If the pieces' sizes vary on a table, set planar"
    )


def _explain_unusable_goal(estimate: Estimate, aligned_axes: tuple[str, ...]) -> str:
    if not (estimate.has_angle or estimate.is_round):
        return (
            "the angle is not measured: uncover the mark that determines it, "
            "or teach a more distinct target"
        )
    return explain_unmeasured_axes(estimate, [axis for axis in aligned_axes if axis != "angle"])


def _explain_motion(times: np.ndarray, values: np.ndarray, rest_tolerance: float) -> str:
    recent_count = np.count_nonzero(times[-1] - times <= _MIN_REST_DURATION + STAMP_TOLERANCE)
    start = -max(int(recent_count), _MIN_HISTORY_LENGTH)
    return (
        f"the part was not at rest: it moved {np.ptp(values[start:]):.2f} px in the last "
        f"{times[-1] - times[start]:.1f} s, and rest_tolerance is {rest_tolerance:g} px"
    )


def _compute_margins(sigma: np.ndarray, settings: AlignmentSettings) -> list[tuple[str, float]]:
    """Each of `aligned_axes`, with its tolerance minus three sigma."""
    return [
        (axis, settings.get_tolerance(axis) - _SIGMA_MULTIPLIER * sigma[AXES.index(axis)])
        for axis in settings.aligned_axes
    ]
