"""Everything that moves a stage: the continuous servo, the two jobs, and their calibration."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pixtrack_ros.errors import MotionError, PixtrackError
from pixtrack_ros.motion.calibration.file import load_calibration, save_calibration
from pixtrack_ros.motion.calibration.model import StageCalibration
from pixtrack_ros.motion.correction import Correction, compute_correction
from pixtrack_ros.motion.jobs.align import AlignJob
from pixtrack_ros.motion.jobs.calibrate import CalibrateJob
from pixtrack_ros.motion.jobs.job import Job, ServoState
from pixtrack_ros.motion.measurement_buffer import MeasurementBuffer
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.motion.stages.position import PositionStage
from pixtrack_ros.motion.stages.stage import Command
from pixtrack_ros.motion.stages.velocity import VelocityStage
from pixtrack_ros.motion.velocity_law import VelocityLaw
from pixtrack_ros.station.observation import Observation


class Controller:
    """Runs `servo` or `job`, never both. A start that is refused raises MotionError."""

    def __init__(self, settings: ServoSettings) -> None:
        self._stage = (PositionStage if settings.joints else VelocityStage)(settings)
        self._buffer = MeasurementBuffer(settings.trackers)
        self.calibration: StageCalibration | None = None
        self.servo: VelocityLaw | None = None
        self.job: Job | None = None
        """It stays set after a failure, until the stage has stopped."""
        self.file_problem = self._servo_fault = ""
        self._corrected_at = -math.inf
        self._identities: dict[tuple[str, str], str] = {}
        if settings.calibration_file:
            try:
                self.calibration = load_calibration(settings.calibration_file)
            except (PixtrackError, OSError) as error:
                self.file_problem = "" if isinstance(error, FileNotFoundError) else str(error)

    @property
    def settings(self) -> ServoSettings:
        """May be replaced while the state is disabled."""
        return self._stage.settings

    @settings.setter
    def settings(self, settings: ServoSettings) -> None:
        self._stage.settings = settings

    @property
    def state(self) -> ServoState:
        if self.job:
            return self.job.STATE
        return ServoState.ENABLED if self.servo else ServoState.DISABLED

    @property
    def fault(self) -> str:
        """Why the servo last disabled itself, or why the last stop is not confirmed."""
        return self._servo_fault or self._stage.fault

    @property
    def is_stopping(self) -> bool:
        return self._stage.is_stopping

    @property
    def joint_positions(self) -> dict[str, float]:
        """The last readings, as the controller reports them."""
        stage = self._stage
        if not (isinstance(stage, PositionStage) and math.isfinite(stage.joints.updated_at)):
            return {}
        positions = stage.joints.position + stage.joints.wrap_offset
        return dict(zip(self.settings.joints, positions.tolist(), strict=False))

    def enable(self, now: float) -> None:
        if self.servo:
            return
        self._check_idle()
        if self.settings.joints or self.settings.camera_trigger:
            raise MotionError(
                "a stage with joints, or under a triggered camera, is moved by ~/align"
            )
        if not self.calibration and (self.file_problem or len(self.settings.trackers) > 1):
            raise MotionError(self.file_problem or "several trackers need ~/calibrate first")
        self.servo, self._servo_fault = VelocityLaw(self.settings, now, bool(self.calibration)), ""

    def calibrate(self, now: float) -> Job:
        self._check_idle()
        self.job = CalibrateJob(self._stage, self._buffer, now, self._store_calibration)
        return self.job

    def align(self, now: float) -> Job:
        self._check_idle()
        if self.calibration is None:
            raise MotionError(
                self.file_problem or "there is no calibration: call ~/calibrate first"
            )
        self.job = AlignJob(self._stage, self._buffer, now, self.calibration)
        return self.job

    def stop(self, reason: str, now: float) -> Command:
        """Return the first stop command, to be sent at once. `update` returns the others."""
        if self.job and self.job.succeeded is None:
            self.job.fail(reason)
        self.servo = None
        self._stage.stop(now)
        return self.update(now)

    def update(self, now: float) -> Command:
        """Call at `RATE`."""
        if self.servo and isinstance(self._stage, VelocityStage):
            twist = np.array(self.servo.compute_twist(now))
            if not self.servo.fault:
                return self._stage.drive(twist, now)
            self._servo_fault = f"disabled itself: {self.servo.fault}"
            return self.stop("", now)
        job, needs_trigger = self.job, False
        if job and job.succeeded is None:
            needs_trigger = job.step(now)
            if job.succeeded is not None:
                self._stage.stop(now)
        was_stopping, command = self.is_stopping, self._stage.update(now)
        if job and job.succeeded is not None and (job.succeeded or not self.is_stopping):
            if was_stopping and self._stage.fault:
                job.fail(self._stage.fault)
            job.finish(now)
            self.job = None
        return command._replace(trigger_cameras=needs_trigger)

    def add_joints(
        self, names: Sequence[str], positions: Sequence[float], age: float, now: float
    ) -> None:
        if isinstance(self._stage, PositionStage):
            self._stage.joints.add(names, positions, age, now, self.settings)

    def check_identity(self, tracker: str, subject: str, identity: str, now: float) -> Command:
        """Stop if the tracker's `subject`, such as its target, has changed. Returns the stop."""
        previous = self._identities.get((tracker, subject))
        self._identities[tracker, subject] = identity
        if not previous or previous == identity:
            return Command()
        reason = f"{tracker} has changed its {subject}"
        self._buffer.clear(tracker, reason)
        if self.servo:
            self._servo_fault = f"disabled itself: {reason}"
        return self.stop(reason, now)

    def add_observation(
        self, tracker: str, observation: Observation, age: float, now: float, skew: float = 0.0
    ) -> Correction | None:
        """Return the correction, if this image completes one. `skew` was subtracted from `age`."""
        settings, buffer, exposed_at = self.settings, self._buffer, now - max(age, 0.0)
        if not observation.has_position:
            problem = f"its position is not measured: sigma is {observation.sigma:.3g} px"
            self.add_problem(tracker, problem, age, now)
            return None
        # However long its search took, the answer to a request is fresh. The stage is at rest.
        is_requested = bool(settings.camera_trigger and self.job)
        is_requested = is_requested and exposed_at >= buffer.triggered_at - settings.timeout
        if problem := settings.explain_age("an image", min(age, 0.0) if is_requested else age):
            self.add_problem(tracker, problem, age, now)
            return None
        buffer.add(tracker, observation, exposed_at, skew)
        if is_requested:
            buffer.complete_request(tracker)
        try:
            return self._update_correction(exposed_at if is_requested else now, now)
        except MotionError as error:
            if self.servo:
                self.servo.pause(str(error))
            return None

    def add_problem(self, tracker: str, problem: str, age: float, now: float) -> None:
        """Take the reason why an image that was stamped `age` seconds ago has no observation."""
        self._buffer.set_problem(tracker, problem)
        # A camera that also streams delivers images from before the request.
        if tracker in self._buffer.pending and now - age >= self._buffer.triggered_at:
            self._buffer.clear(tracker, problem)
            self._buffer.complete_request(tracker)
        if self.servo and self.calibration:
            self.servo.pause(f"{tracker}: {problem}")

    def add_repeat(self, tracker: str) -> None:
        """A repeated image is no measurement, but an occasional one must not pause the servo."""
        self._buffer.set_problem(tracker, "its camera is frozen: it repeats one image")

    def _update_correction(self, reference_time: float, now: float) -> Correction | None:
        buffer, stage, calibration = self._buffer, self._stage, self.calibration
        if not calibration:
            return None
        if missing := buffer.find_missing(reference_time - 2 * self.settings.timeout):
            raise MotionError(missing)
        if isinstance(stage, PositionStage) and stage.joints.find_problem(now, self.settings):
            return None
        exposed_at = min(entries[-1].exposed_at for entries in buffer.history.values())
        if exposed_at <= self._corrected_at:  # Each tracker must have a new image.
            return None
        self._corrected_at = exposed_at
        correction = compute_correction(calibration, buffer.latest, stage.position, self.settings)
        if self.servo:
            jacobian = calibration.compute_jacobian(correction.motion.center, stage.position)
            offset = -correction.motion.vector
            self.servo.add_offset(offset, now - exposed_at, now, buffer.max_skew, jacobian)
        return correction

    def _check_idle(self) -> None:
        if self.job or self.servo:
            raise MotionError(f"the servo is {self.state.value}: wait, or call ~/enable with false")

    def _store_calibration(self, calibration: StageCalibration) -> str:
        if isinstance(self._stage, VelocityStage):  # After a restart, it starts at position zero.
            self._stage.shift_origin(calibration.origin)
            calibration = replace(calibration, origin=np.zeros(3))
        self.calibration, self.file_problem = calibration, ""
        if not (path := self.settings.calibration_file):
            return "it is not saved, as calibration_file is empty"
        try:
            save_calibration(path, calibration)
        except OSError as error:
            raise MotionError(f"calibrated until a restart only: cannot save: {error}") from None
        return f"saved {path}"
