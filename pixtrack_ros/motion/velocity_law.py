"""The continuous servo's control law and its stop conditions. Vectors are over `AXES`."""

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.limits import (
    ANGLE,
    ANGULAR,
    LINEAR,
    TILT,
    check_distance,
    clip_norms,
    compute_max_speed_change,
    compute_norms,
)
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.motion.watchdog import make_watchdogs
from pixtrack_ros.station.goal import AXES

_ROTATION_RADIUS = 0.2  # Of max_unseen_travel: the position error at which rotation is suspended.


class VelocityLaw:
    """One run, from enabling until `fault` is set."""

    def __init__(self, settings: ServoSettings, now: float, is_calibrated: bool = False) -> None:
        settings.check_complete()
        if settings.frame_id and not (settings.camera_to_stage or is_calibrated):
            raise MotionError("frame_id needs camera_to_stage or a calibration: call ~/calibrate")
        self.fault = ""
        """Why it disabled itself."""
        self.pause_reason = ""
        """Why it commands zero for the moment."""
        self._settings = settings
        matrix = None if is_calibrated else settings.camera_to_stage
        self._camera_to_stage = np.reshape(matrix or np.eye(3), (3, 3))
        # Angular velocity is a pseudovector: a mirror reverses it, hence the determinant.
        unit_axes = self._camera_to_stage / np.linalg.norm(self._camera_to_stage, axis=0)
        self._angular_to_stage = unit_axes * np.sign(np.linalg.det(unit_axes))
        self._jacobian: np.ndarray | None = None
        self._is_driven = np.isin(AXES, settings.axes)
        self._deadbands = [*2 * [settings.deadband], settings.deadband_z]
        self._deadbands += [*2 * [settings.deadband_tilt], settings.deadband_angle]
        self._max_speeds = settings.speeds
        self._error, self._velocity, self._travel = np.zeros((3, len(AXES)))
        self._valid_at = self._measured_at = self._commanded_at = now
        self._watchdogs = make_watchdogs(settings, now)

    def pause(self, reason: str) -> None:
        """Command zero until the next valid offset."""
        self.pause_reason = reason

    def add_offset(
        self,
        offset: np.ndarray,
        age: float,
        now: float,
        skew: float = 0.0,
        jacobian: np.ndarray | None = None,
    ) -> None:
        """`skew` was subtracted from `age`. `jacobian` is from the part's motion to the joints'."""
        settings, self._jacobian = self._settings, jacobian
        if not np.isfinite(offset).all():
            return self.pause("the offset is not finite")
        if problem := settings.explain_age("an offset", age):
            return self.pause(problem)
        self.pause_reason, self._valid_at, self._measured_at = "", now, now - max(age, 0.0)
        offset = np.where(self._is_driven, offset, 0.0)
        self._check_distance("offset", offset, "max_offset")
        if self.fault:
            return None
        error = self._apply_deadbands(offset)
        for watchdog in self._watchdogs:
            watchdog.add_offset(offset, error, self._measured_at, skew)
        # A Smith predictor: if the skew is real latency, the image lacks the latest travel.
        # If it is not, that travel counts twice, which slows the loop but cannot overshoot.
        unseen = sum(watchdog.get_unseen_travel() for watchdog in self._watchdogs)
        self._error = self._apply_deadbands(offset + self._is_driven * unseen)
        self._error[TILT] *= offset[TILT].any()  # An unmeasured tilt is exactly 0.
        limits = [watchdog.get_max_speed() for watchdog in self._watchdogs]
        self._max_speeds = np.minimum(settings.speeds, limits)
        return None

    def compute_twist(self, now: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the linear and the angular velocity, in the stage's frame."""
        settings = self._settings
        elapsed, self._commanded_at = now - self._commanded_at, now
        self._add_travel(self._velocity * elapsed, now)
        if not self.pause_reason and (age := now - self._measured_at) > settings.timeout:
            self.pause(f"no fresh offset: at an age of {age:.3f} s, the last is past timeout")
        if now - self._valid_at > settings.disable_after:
            self._fail(f"no valid offset for {settings.disable_after:g} s ({self.pause_reason})")
        if self.pause_reason or self.fault:
            self._velocity = np.zeros(len(AXES))
        else:
            change = self._clip(self._compute_velocity(), self._max_speeds) - self._velocity
            max_change = compute_max_speed_change(settings, elapsed)
            self._velocity = self._velocity + self._clip(change, max_change)
        linear = self._camera_to_stage @ self._velocity[LINEAR]
        angular = self._angular_to_stage @ self._velocity[ANGULAR]
        twist = self._clip(np.append(linear, angular), settings.speeds)
        return twist[LINEAR], twist[ANGULAR]

    def _add_travel(self, step: np.ndarray, now: float) -> None:
        self._travel += step
        self._check_distance("travel", self._travel, "max_travel")
        if self._jacobian is not None:
            step = np.linalg.solve(self._jacobian, step)
        for watchdog in self._watchdogs:
            watchdog.add_travel(step, now)
            self._fail(watchdog.find_fault(now))

    def _apply_deadbands(self, offset: np.ndarray) -> np.ndarray:
        return np.where(abs(offset) > self._deadbands, offset, 0.0)

    def _compute_velocity(self) -> np.ndarray:
        velocity = -self._settings.gain * self._error
        if self._jacobian is None:
            return velocity
        # The pivot is only as accurate as the integrated position, so translation has priority.
        radius = _ROTATION_RADIUS * self._settings.max_unseen_travel
        weight = max(1 - compute_norms(self._error)[0] / radius, 0)
        max_speed = self._max_speeds[1]
        velocity[ANGLE] = np.clip(velocity[ANGLE], -max_speed, max_speed) * weight
        return self._jacobian @ velocity

    def _clip(self, vector: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """With a calibration both parts shrink alike, so that the center of rotation stays."""
        if self._jacobian is not None:
            return clip_norms(vector, limits)
        return vector * np.repeat(limits / np.maximum(compute_norms(vector), limits), 3)

    def _fail(self, fault: str) -> None:
        self.fault = self.fault or fault

    def _check_distance(self, subject: str, vector: np.ndarray, limit: str) -> None:
        try:
            check_distance(subject, vector, limit, self._settings)
        except MotionError as error:
            self._fail(str(error))
