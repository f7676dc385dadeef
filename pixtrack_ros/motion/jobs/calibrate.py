"""`~/calibrate`: jog the stage, measure the targets, and fit."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.calibration.fit import Sample, fit_calibration
from pixtrack_ros.motion.calibration.model import StageCalibration
from pixtrack_ros.motion.jobs.job import MIN_GAIN, Job, MeasurementError, ServoState, Steps
from pixtrack_ros.motion.jobs.jog_planner import JogPlanner
from pixtrack_ros.motion.limits import compute_norms
from pixtrack_ros.motion.measurement_buffer import MeasurementBuffer
from pixtrack_ros.motion.stages.stage import Stage
from pixtrack_ros.station.observation import Observation

# The first probes stay in view for pixels this fine and a pivot this distant, both in meters.
_MIN_PIXEL_SIZE, _MAX_PIVOT_DISTANCE = 5e-8, 1.0
_MIN_MARGIN_PX = 15.0
_MAX_PROBE_PX = 12.0
_MAX_PROBE_ANGLE = 0.06  # Radians. The planner takes a probe to be about linear.
_PROBE_FRACTION = 1 / 8  # Of the margin. Each of three joints makes two probes of this length.
_ROTATION_FRACTION = 0.5  # Of the central margin: how far the largest rotation moves a target.
_PROBE_DURATION = 0.15  # Seconds. It limits the speed while the scale is unknown.
_MIN_SHIFT_PX, _MIN_SHIFT_SIGMAS, _MIN_ROTATION = 0.25, 5.0, 0.01  # Less than this may be noise.
_DELAY_WINDOW = 0.3  # Seconds of images after a probe of x, from which the delay is estimated.
_SETTLING_DURATION = 0.5  # Seconds, where no image can confirm the rest.
# Arguments of `plan_jog`. A positive step needs no run-up, so they form two ascending sequences.
_PATTERN = [
    *[(-1, -1, -1), (0, -1, -1), (1, -1, 0), (1, 0, 0), (1, 1, 1)],
    *[(-1, -1, -1), (-1, 0, 0), (-1, 1, 0), (0, 1, 1), (1, 1, 1)],
]
# If those span half the image, the corners are sampled again: they are now predicted well enough
# to approach the edges, and they determine the distortion.
_LARGE_AREA_PATTERN = [(-1, 1, 1), (-1, -1, 0), (1, -1, -1), (1, 1, 0)]


class _Probe(NamedTuple):
    """A step of one joint, with its backlash taken up."""

    step: np.ndarray
    before: Mapping[str, Observation]
    after: Mapping[str, Observation]


class CalibrateJob(Job):
    STATE = ServoState.CALIBRATING

    def __init__(
        self,
        stage: Stage,
        buffer: MeasurementBuffer,
        now: float,
        store_calibration: Callable[[StageCalibration], str],
    ) -> None:
        """`store_calibration` returns the last clause of the answer."""
        super().__init__(stage, buffer, now)
        settings, self._store_calibration = stage.settings, store_calibration
        self._has_turn = len(settings.joints) == 3 if settings.joints else "angle" in settings.axes
        self._joint_names = settings.joints or ("x", "y", "theta")
        self._has_moved = False

    def finish(self, now: float) -> None:
        if self.succeeded or not self._has_moved:
            return
        offset, stage = self._stage.position - self._origin, self._stage
        length, angle = compute_norms(offset)
        if stage.fault or stage.find_problem(now):
            self.fail("the stage's position is unknown")
            return
        distance = f"{1e3 * length:.3f} mm" + f" and {math.degrees(angle):.3f}°" * self._has_turn
        source = "joint_states" if self._settings.joints else "the sum of its commands"
        self.fail(f"the stage is {distance} from its start, according to {source}")

    def _run(self) -> Steps[str]:
        settings, axes = self._settings, np.array([True, True, self._has_turn])
        travel = min(settings.calibration_travel, settings.max_travel / 2**0.5)
        limits = np.array([travel, travel, min(settings.calibration_turn, settings.max_turn)])
        max_jogs = (0.99 * limits - settings.backlashes) * axes
        if (max_jogs < 2 * settings.backlashes * axes).any():
            raise MotionError(
                "calibration_travel and calibration_turn must exceed "
                "three times backlash and backlash_angle"
            )
        observations = yield from self._measure(self._now)
        self._origin = self._stage.position
        try:
            samples = yield from self._collect_samples(observations, max_jogs, axes)
        except MeasurementError as error:
            self.message = str(error)  # A stop request or a fault during the return appends to it.
            yield from self._return_to_start()
            self.message = ""
            raise
        calibration = fit_calibration(samples, settings, self._has_turn, self._delay)
        carried = "camera" if calibration.mounting.carries_camera else "part"
        clauses = [
            f"calibrated with a held-out error of {1e6 * (calibration.error or 0):.2f} µm",
            *(
                f"{name} has {1e6 * view.map_to_plane(observations[name].pose)[1]:.2f} µm a pixel"
                for name, view in calibration.views.items()
            ),
            *[f"the stage carries the {carried}"] * self._has_turn,
            f"the delay is {self._delay:.3f} s",
        ]
        return "; ".join([*clauses, self._store_calibration(calibration)])

    def _check_move(self) -> None:
        """Without a calibration, there is no expected image motion to compare with."""

    def _return_to_start(self) -> Steps[None]:
        """Raises MotionError if the stage has a fault."""
        stage, reports_position = self._stage, bool(self._settings.joints)
        if not self._has_moved:
            return
        stage.stop(self._now)
        while stage.is_stopping:
            yield
        yield from self._wait_until(self._now + _SETTLING_DURATION)
        if problem := stage.fault or stage.find_problem(self._now):
            raise MotionError(problem)
        # Only the images show whether a velocity stage obeys.
        if reports_position or not self._buffer.find_missing(
            self._now - self._settings.loss_timeout
        ):
            yield from self._move_to(self._origin, needs_targets=not reports_position)
            yield from self._wait_until(self._now + _SETTLING_DURATION)

    def _collect_samples(
        self, observations: Mapping[str, Observation], max_jogs: np.ndarray, axes: np.ndarray
    ) -> Steps[list[Sample]]:
        planner = yield from self._probe_axes(observations, max_jogs, axes)
        samples: list[Sample] = []
        previous = np.full(3, np.inf)

        def take_sample(jog: np.ndarray) -> Steps[None]:
            nonlocal previous
            # A joint that stays has already taken up its backlash.
            yield from self._move_to(self._origin + jog, axes & (jog != previous))
            measured = yield from self._measure(self._stage.stopped_at + 2 * self._delay)
            samples.append(Sample(self._stage.position, measured))
            planner.add_sample(self._stage.position - self._origin, _stack_margins(measured))
            previous = jog

        home = planner.plan_home(self._stage.position - self._origin)
        yield from take_sample(home)
        for multiples in _PATTERN:
            yield from take_sample(planner.plan_jog(multiples, previous))
        extent = np.ptp([sample.position for sample in samples], axis=0)[:2].max()
        if extent * self._gains[0] > planner.image_radius:
            for multiples in _LARGE_AREA_PATTERN:
                yield from take_sample(planner.plan_jog(multiples, previous))
        yield from take_sample(home)
        if home.any():
            yield from self._move_to(self._origin)
            yield from self._measure(self._stage.stopped_at + self._delay)
        return samples

    def _probe_axes(
        self, observations: Mapping[str, Observation], max_jogs: np.ndarray, axes: np.ndarray
    ) -> Steps[JogPlanner]:
        """Find each joint's effect, and return a planner that knows it."""
        margin, name = min((value.margin_px, key) for key, value in observations.items())
        if margin < _MIN_MARGIN_PX:
            raise MeasurementError(
                f"{name} is too near the edge of its image or search_region to jog"
            )
        probe_px, probes = min(_PROBE_FRACTION * margin, _MAX_PROBE_PX), []
        max_probes = np.minimum(max_jogs, (np.inf, np.inf, _MAX_PROBE_ANGLE))
        self._has_moved = True
        for axis in np.flatnonzero(axes).tolist():
            first_step = (
                margin * _MIN_PIXEL_SIZE,
                probe_px / self._gains[0],
                margin / (self._gains[0] * _MAX_PIVOT_DISTANCE),
            )[axis]
            probe = yield from self._probe_axis(
                axis, first_step, max_probes[axis], probe_px, observations
            )
            probes.append(probe)
            observations = probe.after
            shift = max(_measure_shifts(probe.before, probe.after).values())
            self._gains[axis] = max(shift / probe.step[axis], MIN_GAIN)
        central_margin = min(value.central_margin_px for value in observations.values())
        self._limit_run_ups(central_margin)
        planner = JogPlanner(
            self._gains,
            max(math.hypot(*value.image_size) for value in observations.values()) / 2,
            np.minimum(
                max_jogs, (np.inf, np.inf, _ROTATION_FRACTION * central_margin / self._gains[2])
            ),
            self._run_ups * axes,
        )
        position = self._stage.position - self._origin
        planner.add_sample(position, _stack_margins(observations))
        for step, before, after in probes:
            planner.add_probe(position, step, _stack_margins(after) - _stack_margins(before))
        return planner

    def _probe_axis(
        self,
        axis: int,
        step: float,
        max_jog: float,
        probe_px: float,
        before: Mapping[str, Observation],
    ) -> Steps[_Probe]:
        """Advance one joint in growing steps, until one moves a target by about `probe_px`.

        Backlash hides part of a step, so only a step after the first motion shows the scale.
        """
        start, initial, direction = self._stage.position, before, np.eye(3)[axis]
        step, jog, is_engaged = min(step, max_jog / 4), 0.0, False
        while True:
            step = min(step, max_jog - jog)
            started_at, jog = self._now, jog + step
            duration = yield from self._move_to(
                start + direction * jog, max_speed=step / _PROBE_DURATION
            )
            since = self._stage.stopped_at + 2 * self._delay + _DELAY_WINDOW * (axis == 0)
            while axis == 0 and self._settings.camera_trigger and self._now < since:
                yield from self._take_image()
            after = yield from self._measure(since)
            shift = max(_measure_shifts(before, after).values())
            noise = max(map(_compute_noise, after.values()))
            is_conclusive = is_engaged and shift > max(probe_px / 3, noise)
            if is_conclusive or jog > 0.99 * max_jog:
                break
            if is_engaged:
                step *= max(probe_px / (shift + noise), 2.0)
            elif shift > noise:
                step *= min(probe_px / shift, 1.0)
            else:
                step *= 2
            is_engaged = is_engaged or shift > noise or jog >= self._settings.backlashes[axis]
            before = after
        self._check_response(axis, jog, initial, after)
        if axis == 0:
            started_at += self._stage.dead_time
            self._delay = max(
                self._estimate_delay(name, before[name], after[name], started_at, duration)
                for name in after
            )
        return _Probe(direction * step, before, after)

    def _check_response(
        self,
        axis: int,
        jog: float,
        before: Mapping[str, Observation],
        after: Mapping[str, Observation],
    ) -> None:
        unmoved = []
        for name, shift in _measure_shifts(before, after).items():
            rotation = abs(after[name].pose.angle - before[name].pose.angle)
            has_rotated = axis == 2 and after[name].has_angle and rotation > _MIN_ROTATION
            if shift <= _compute_noise(after[name]) and not has_rotated:
                unmoved.append(name)
        # One of several targets may lie on the pivot.
        if unmoved and (axis < 2 or len(unmoved) == len(after)):
            raise MeasurementError(
                f"{unmoved[0]} did not see {self._joint_names[axis]} move by {jog:.3g}: "
                "the axis is jammed or does not obey, or the target is not on the moving part"
            )

    def _estimate_delay(
        self, name: str, before: Observation, after: Observation, started_at: float, duration: float
    ) -> float:
        """Integrate the area between the commanded and the observed step, both normalized."""
        times, fractions, step = [0.0], [0.0], after.pose.point - before.pose.point
        for exposed_at, observation in self._buffer.history[name]:
            if exposed_at > started_at:
                times.append(exposed_at - started_at)
                fractions.append(((observation.pose.point - before.pose.point) / step).real)
        remaining = 1 - (np.array(fractions[1:]) + fractions[:-1]) / 2
        return max(float(remaining @ np.diff(times)) - duration / 2, 0.0)


def _measure_shifts(
    before: Mapping[str, Observation], after: Mapping[str, Observation]
) -> dict[str, float]:
    return {name: abs(after[name].pose.point - before[name].pose.point) for name in after}


def _compute_noise(observation: Observation) -> float:
    """Return the largest shift, px, that does not prove a motion."""
    return max(_MIN_SHIFT_PX, _MIN_SHIFT_SIGMAS * observation.sigma)


def _stack_margins(observations: Mapping[str, Observation]) -> np.ndarray:
    return np.concatenate([observation.margins for observation in observations.values()])
