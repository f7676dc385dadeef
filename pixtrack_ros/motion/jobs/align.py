"""`~/align`: measure at rest, move, and measure again, until the part is inside the deadbands."""

import math
from collections.abc import Mapping

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.calibration.model import StageCalibration
from pixtrack_ros.motion.correction import SIGMA_COUNT, Correction, compute_correction
from pixtrack_ros.motion.jobs.job import MIN_GAIN, Job, ServoState, Steps
from pixtrack_ros.motion.limits import compute_norms
from pixtrack_ros.motion.measurement_buffer import REST_DURATION, MeasurementBuffer
from pixtrack_ros.motion.stages.stage import Stage
from pixtrack_ros.motion.watchdog import Watchdog, make_watchdogs
from pixtrack_ros.station.observation import Observation, Pose2D

_MAX_MISS_FRACTION = 0.015  # Of a move's length. A valid calibration misses by a tenth of that.
_MAX_APPROACH_COUNT = 6  # Of moves that stop short. Each covers at least half of the way.
_GOAL_MARGIN_FRACTION = 0.9  # Of a target's margin at its goal, which a run-up may use.
_MIN_RUN_UP_PX = 5.0  # Even at the edge. A target is still tracked that far beyond it.


class AlignJob(Job):
    STATE = ServoState.ALIGNING

    def __init__(
        self, stage: Stage, buffer: MeasurementBuffer, now: float, calibration: StageCalibration
    ) -> None:
        super().__init__(stage, buffer, now)
        self._calibration, self._delay = calibration, calibration.delay
        self._watchdogs: tuple[Watchdog, ...] = ()
        self._checked_position, self._checked_at = stage.position, now
        self._goals: list[Pose2D | None] = []

    def _run(self) -> Steps[str]:
        settings, stage, move_count, approach_count = self._settings, self._stage, 0, 0
        observations = yield from self._measure(self._now + self._delay)
        self._origin = stage.position
        self._goals = [observation.goal for observation in observations.values()]
        correction = self._compute_correction(observations)
        self._meters_per_pixel = min(
            self._calibration.views[name].map_to_plane(observation.pose)[1]
            for name, observation in observations.items()
        )
        self._fit_run_ups_to_view(observations)
        while True:
            motion = correction.motion
            sigmas = np.array([motion.sigma, motion.sigma_angle])
            # The targets' disagreement counts in full, since any one may be the right one.
            uncertainty = self._format_distance(*SIGMA_COUNT * sigmas + (motion.spacing_error, 0))
            error = motion.vector
            length, angle = compute_norms(error)
            offset = self._format_distance(length, angle)
            total_count = move_count + approach_count
            moves = f"{total_count} move{'s' * (total_count != 1)}"
            if max(abs(error[:2])) <= settings.deadband and angle <= settings.deadband_angle:
                return f"aligned to {offset}, with an uncertainty of {uncertainty}, in {moves}"
            if move_count == settings.max_tries:
                is_shortened = bool((self._run_ups < settings.backlashes).any())
                hint = ". The view shortens the run-up, so a goal near its edge may be the cause"
                raise MotionError(
                    f"still {offset} off after {moves} (max_tries), with an uncertainty of "
                    f"{uncertainty}: raise deadband or deadband_angle{hint * is_shortened}"
                )
            if length > settings.max_offset:
                raise MotionError(f"the offset of {length:.4g} m is past max_offset")
            # Where the calibration is uncertain, stop short, so as not to pass the goal.
            margin = SIGMA_COUNT * correction.calibration_sigmas[0]
            is_approach = bool(margin > max(_MAX_MISS_FRACTION * length, settings.backlash))
            is_approach &= approach_count < _MAX_APPROACH_COUNT
            remainder = motion.shift * min(margin / length, 0.5) if is_approach and length else 0j
            step = self._calibration.compute_joint_step(
                motion._replace(shift=motion.shift - remainder), stage.position
            )
            end = stage.position + step * (correction.step != 0)
            self._checked_position, self._checked_at = stage.position, self._now
            self._watchdogs = make_watchdogs(settings, self._now)
            yield from self._move_to(end, correction.step != 0)
            # Later moves mostly correct measurement noise, so each averages for longer.
            duration = REST_DURATION * 2 ** min(move_count, 2)
            observations = yield from self._measure(stage.stopped_at + self._delay, duration)
            previous, correction = correction, self._compute_correction(observations)
            self._check_landing(previous, correction, end, remainder)
            approach_count, move_count = (
                approach_count + is_approach,
                move_count + (not is_approach),
            )

    def _fit_run_ups_to_view(self, observations: Mapping[str, Observation]) -> None:
        """Shorten the run-ups until every target stays in view on its way to the goal."""
        jacobians = {
            name: self._compute_image_jacobian(name, value.goal or value.pose)
            for name, value in observations.items()
        }
        self._gains = np.linalg.norm(list(jacobians.values()), axis=1).max(axis=0) + MIN_GAIN
        self._limit_run_ups(min(value.central_margin_px for value in observations.values()))
        is_driven = [axis in self._settings.axes for axis in ("x", "y", "angle")]
        for name, value in observations.items():
            shift = (value.goal or value.pose).point - value.pose.point
            margins = np.add(value.margins, (shift.real, shift.imag, -shift.real, -shift.imag))
            x, y = jacobians[name] @ (self._run_ups * is_driven)
            ratios = (x, y, -x, -y) / np.maximum(_GOAL_MARGIN_FRACTION * margins, _MIN_RUN_UP_PX)
            self._run_ups = self._run_ups / max(ratios.max(), 1.0)

    def _compute_image_jacobian(self, name: str, pose: Pose2D) -> np.ndarray:
        """2x3, from the joints to the pixels of a target at `pose`."""
        point, right, below = (
            self._calibration.views[name].map_to_plane(Pose2D(pose.point + step, 0.0))[0].point
            for step in (0, 1, 1j)
        )
        per_pixel = np.array([right - point, below - point])
        per_joint = np.array([self._map_to_part(step, point)[:2] for step in np.eye(3)]).T
        return np.linalg.solve([per_pixel.real, per_pixel.imag], per_joint)

    def _compute_correction(self, observations: Mapping[str, Observation]) -> Correction:
        self._check_goals(observations)
        return compute_correction(
            self._calibration, observations, self._stage.position, self._settings
        )

    def _format_distance(self, length: float, angle: float) -> str:
        text = f"{1e6 * length:.2f} µm"
        return f"{text} and {math.degrees(angle):.4f}°" if "angle" in self._settings.axes else text

    def _check_goals(self, observations: Mapping[str, Observation]) -> None:
        if [observation.goal for observation in observations.values()] != self._goals:
            raise MotionError("the goal changed while aligning")

    def _check_landing(
        self, before: Correction, after: Correction, end: np.ndarray, remainder: complex
    ) -> None:
        """After a miss the calibration is no longer valid, and so neither is the goal."""
        settings = self._settings
        distance = (abs(before.motion.shift) + math.hypot(*before.step[:2])) / 2
        fraction = _MAX_MISS_FRACTION * settings.tolerance_factor
        # The joints' backlash before the first move is unknown. Theta's shifts the part as well.
        swing = self._map_to_part(np.array([0, 0, settings.backlash_angle]), after.motion.center)
        backlash = settings.backlash + compute_norms(swing)[0] * bool(before.step[2])
        limits = np.array(
            [
                fraction * distance + backlash / 3 + 5 * self._calibration.residual,
                fraction * abs(before.step[2]) + settings.backlash_angle,
            ]
        )
        limits += 2 * SIGMA_COUNT * np.array([after.motion.sigma, after.motion.sigma_angle])
        limits += SIGMA_COUNT * (before.calibration_sigmas + after.calibration_sigmas)
        # What the joints themselves fell short by is no fault of the calibration.
        limits += compute_norms(self._map_to_part(end - self._stage.position, after.motion.center))
        miss = compute_norms(after.motion._replace(shift=after.motion.shift - remainder).vector)
        if (miss > limits).any():
            raise MotionError(
                f"the move missed by {self._format_distance(*miss)}: "
                "a camera was knocked since calibrating, or an axis is jammed, or the part slips. "
                "After a knock, calibrate and set the goal again"
            )

    def _check_move(self) -> None:
        history, position = self._buffer.history, self._stage.position
        exposed_at = min(entries[-1].exposed_at for entries in history.values())
        if exposed_at <= self._checked_at and position is self._checked_position:
            return
        self._check_goals(observations := self._buffer.latest)
        goals = {name: value.goal or value.pose for name, value in observations.items()}
        motion = self._calibration.compute_displacement(observations, goals)
        travel = self._map_to_part(position - self._checked_position, motion.center)
        for watchdog in self._watchdogs:
            watchdog.add_travel(travel, self._now)
            if exposed_at > self._checked_at:
                offset = -motion.vector
                watchdog.add_offset(offset, offset, exposed_at, self._buffer.max_skew)
            if fault := watchdog.find_fault(self._now):
                raise MotionError(fault)
        self._checked_position, self._checked_at = position, max(exposed_at, self._checked_at)

    def _map_to_part(self, joint_step: np.ndarray, center: complex) -> np.ndarray:
        """Return the motion of the part at `center`, over `AXES`."""
        x, y, theta = joint_step.tolist()
        jacobian = self._calibration.compute_jacobian(center, self._stage.position)
        return np.linalg.solve(jacobian, (x, y, 0.0, 0.0, 0.0, theta))
