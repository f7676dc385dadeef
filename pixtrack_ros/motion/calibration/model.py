"""A stage's calibration: each camera's view of its plane, and each joint's effect there.

Points of the plane are complex, in meters along the stage's x and y. With the joints at t = x + iy
and θ, both counted from `origin`, a point P of the part is seen at t + R(θ)·P if the stage carries
the part, and at R(θ)·(P + t) if it carries the camera. R(θ) is exp(i·sense·θ).
"""

import cmath
import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.calibration.view import View
from pixtrack_ros.station.observation import Observation, Pose2D
from pixtrack_ros.tracking.estimate import MAX_ANGLE_SIGMA

_MIN_BASELINE_WEIGHT = 1e4  # 1/rad². With a sigma below 0.01 rad, the baseline checks each angle.
_MAX_ANGLE_DISAGREEMENT = 0.05  # Radians.
_PLANAR_BLOCK = np.ix_((0, 1, 5), (0, 1, 5))  # x, y and angle, in a matrix over `AXES`.


class Mounting(NamedTuple):
    carries_camera: bool = False
    sense: int = 1
    """-1 if a positive θ rotates from y toward x."""

    def transform_point(self, point: complex | np.ndarray, joints: np.ndarray) -> np.ndarray:
        """Return where the part's `point` is seen, for joints (..., 3) counted from the origin."""
        shift = joints[..., 0] + 1j * joints[..., 1]
        rotation = np.exp(1j * self.sense * joints[..., 2])
        return rotation * (point + shift) if self.carries_camera else shift + rotation * point


class Displacement(NamedTuple):
    """A rigid motion of the part: a rotation about `center`, and a shift of that point."""

    center: complex
    shift: complex
    angle: float | None
    """None if it is not measured."""
    spacing_error: float = 0.0
    """Meters by which the targets' relative positions differ from the taught ones."""
    sigma: float = 0.0
    sigma_angle: float = 0.0

    @property
    def vector(self) -> np.ndarray:
        """Over `AXES`."""
        return np.array([self.shift.real, self.shift.imag, 0.0, 0.0, 0.0, self.angle or 0.0])


@dataclass(frozen=True, eq=False)
class StageCalibration:
    joints: tuple[str, ...]
    """Empty for a velocity stage."""
    origin: np.ndarray
    has_turn: bool
    mounting: Mounting
    views: Mapping[str, View]
    residual: float
    """Meters, RMS."""
    delay: float
    """Seconds from a command to the image that shows it."""
    error: float | None = None
    """Meters, RMS, of samples that were held out of the fit. An old file has none."""

    def check_setup(self, observations: Mapping[str, Observation], joints: tuple[str, ...]) -> None:
        """Raise MotionError unless it was made for these trackers, cameras and joints."""
        cameras = {name: observation.camera for name, observation in observations.items()}
        calibrated_cameras = {name: view.camera for name, view in self.views.items()}
        for subject, expected, actual in (
            ("joints", self.joints, joints),
            ("cameras", calibrated_cameras, cameras),
        ):
            if expected != actual:
                raise MotionError(
                    f"the calibration is for the {subject} {expected}, not {actual}: "
                    "calibrate again"
                )

    def compute_displacement(
        self, observations: Mapping[str, Observation], goals: Mapping[str, Pose2D]
    ) -> Displacement:
        """Fit the motion from `observations` to `goals`, by weighted least squares."""
        rows = []
        for name, observation in observations.items():
            start, meters_per_pixel = self.views[name].map_to_plane(observation.pose)
            end = self.views[name].map_to_plane(goals[name])[0]
            rotation = cmath.exp(1j * (end.angle - start.angle))
            angle_weight = observation.has_angle / observation.sigma_angle**2
            sigma = observation.sigma * meters_per_pixel
            rows.append((start.point, end.point - start.point, sigma, rotation, angle_weight))
        # Plain numbers are faster than arrays of one or two targets.
        starts, shifts, sigmas, rotations, angle_weights = zip(*rows, strict=True)
        weights = [sigma**-2.0 for sigma in sigmas]
        fractions = [weight / sum(weights) for weight in weights]
        center, shift = _dot(fractions, starts), _dot(fractions, shifts)
        # Each term of `total` is a rotation times its inverse variance.
        total = 0j
        if self.has_turn:
            arms = [start - center for start in starts]
            for arm, weight, target_shift in zip(arms, weights, shifts, strict=True):
                total += arm.conjugate() * weight * (arm + target_shift - shift)
        else:
            arms = self._locate_in_first_view(observations)
        if abs(total) > _MIN_BASELINE_WEIGHT:  # A symmetric target may report an equivalent angle.
            angle_weights = tuple(
                weight * (abs(cmath.phase(rotation / total)) < _MAX_ANGLE_DISAGREEMENT)
                for weight, rotation in zip(angle_weights, rotations, strict=True)
            )
        total += _dot(angle_weights, rotations)
        sigma_angle = abs(total) ** -0.5 if total else math.inf
        angle = cmath.phase(total) if sigma_angle < MAX_ANGLE_SIGMA else None
        chord = cmath.exp(1j * (angle or 0.0)) - 1
        residuals = [value - arm * chord for value, arm in zip(shifts, arms, strict=True)]
        spacing_error = max(abs(first - second) for first in residuals for second in residuals)
        # The weights vary between frames, so the result refers to the unweighted centroid.
        center = sum(starts) / len(starts)
        shift += chord * (sum(arms) / len(arms) - _dot(fractions, arms))
        # Vibration is common to all targets, so more of them do not reduce the sigma.
        sigma = _dot(fractions, sigmas).real
        return Displacement(center, shift, angle, spacing_error, sigma, sigma_angle)

    def compute_joint_step(self, motion: Displacement, position: np.ndarray) -> np.ndarray:
        """Return how far each joint must move from `position`, to make that motion."""
        x, y, theta = (position - self.origin).tolist()
        sense, angle = self.mounting.sense, motion.angle or 0.0
        chord = 1 - cmath.exp(1j * angle)
        if self.mounting.carries_camera:
            step = (motion.shift + chord * motion.center) * cmath.exp(-1j * (sense * theta + angle))
        else:
            step = motion.shift + chord * (motion.center - complex(x, y))
        return np.array([step.real, step.imag, sense * angle])

    def compute_jacobian(self, center: complex, position: np.ndarray) -> np.ndarray:
        """6x6, from the part's velocity at `center` to the joints'. Both are over `AXES`."""
        delta = 1e-6
        x, y, theta = (
            self.compute_joint_step(Displacement(center, shift, angle), position) / delta
            for shift, angle in ((delta, 0.0), (delta * 1j, 0.0), (0, delta))
        )
        jacobian = np.eye(6)
        jacobian[_PLANAR_BLOCK] = np.array([x, y, theta]).T
        return jacobian

    def _locate_in_first_view(self, observations: Mapping[str, Observation]) -> list[complex]:
        """Without a calibrated rotation, each view has its own origin.

        The targets' relative positions are then known only if one camera sees them all.
        """
        if len({view.camera for view in self.views.values()}) > 1:
            return [0j] * len(observations)
        view = next(iter(self.views.values()))
        return [view.map_to_plane(pose)[0].point for pose, *_ in observations.values()]


def _dot(first: Iterable[complex], second: Iterable[complex]) -> complex:
    return sum(map(operator.mul, first, second))
