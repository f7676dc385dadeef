"""The offset from the goal, from all targets together, and the joint step that cancels it."""

import cmath
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.calibration.model import Displacement, StageCalibration
from pixtrack_ros.motion.calibration.view import View
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.station.observation import Observation, Pose2D

SIGMA_COUNT = 3.0
"""An error of this many standard deviations is still expected."""
# Per pixel from the goal: the change of magnification that an uncalibrated lens may add.
_MAX_SCALE_GRADIENT = 2e-4


class Correction(NamedTuple):
    motion: Displacement
    """Of the part to its goal, along the driven axes."""
    step: np.ndarray
    """Of the joints."""
    calibration_sigmas: np.ndarray
    """How far the calibration may be off for `motion`: its length, and its angle."""
    step_sigmas: np.ndarray
    """Of each joint's step, by the calibration and the measurement."""


def compute_correction(
    calibration: StageCalibration,
    observations: Mapping[str, Observation],
    position: np.ndarray,
    settings: ServoSettings,
) -> Correction:
    """Raises MotionError if there is none that can be trusted."""
    calibration.check_setup(observations, settings.joints)
    goals = {}
    for name, observation in observations.items():
        if observation.goal is None:
            raise MotionError(f"{name} has no goal: call its ~/set_goal first")
        goals[name] = observation.goal
        _check_size(name, observation, observation.goal, calibration.views[name], settings)
    x, y, rotates = (axis in settings.axes for axis in ("x", "y", "angle"))
    calibrated_axes = ("x", "y", "angle") if calibration.has_turn else ("x", "y")
    for axis in settings.axes:
        if axis not in calibrated_axes:
            raise MotionError(f"the calibration has no {axis}: take it out of axes")
    motion = calibration.compute_displacement(observations, goals)
    if rotates and motion.angle is None:
        raise MotionError("no angle shows: add a second target, or take angle out of axes")
    sigmas = _estimate_calibration_sigmas(calibration, observations, goals, motion)
    if motion.spacing_error > settings.max_spacing_error + SIGMA_COUNT * sigmas[0]:
        rotated = "" if calibration.has_turn else "rotated, which this stage cannot correct, or "
        raise MotionError(
            f"the targets' spacing is {1e6 * motion.spacing_error:.0f} µm off the taught one, "
            f"past max_spacing_error: the part is {rotated}another part, "
            "or a target is wrong, or a camera was knocked"
        )
    shift = complex(x * motion.shift.real, y * motion.shift.imag)
    motion = motion._replace(shift=shift, angle=motion.angle if rotates else 0.0)
    sigmas, is_driven = sigmas * (1, rotates), (x, y, rotates)
    sigma_angle = math.hypot(sigmas[1], motion.sigma_angle) if rotates else 0.0
    # The angle's error is a shift of the joints too, by the distance to the pivot.
    by_angle = calibration.compute_joint_step(
        Displacement(motion.center, 0j, sigma_angle), position
    )
    step_sigmas = np.hypot(by_angle, math.hypot(sigmas[0], motion.sigma) * np.array([1, 1, 0]))
    step = calibration.compute_joint_step(motion, position)
    return Correction(motion, step * is_driven, sigmas, step_sigmas * is_driven)


def _estimate_calibration_sigmas(
    calibration: StageCalibration,
    observations: Mapping[str, Observation],
    goals: Mapping[str, Pose2D],
    motion: Displacement,
) -> np.ndarray:
    """Return those of the worst target. What is common to its pose and its goal cancels."""
    rotation, rows = cmath.exp(1j * (motion.angle or 0.0) * calibration.has_turn), []
    for name, observation in observations.items():
        points, angles = calibration.views[name].compute_errors(observation.pose.point)
        goal_points, goal_angles = _compute_goal_errors(calibration.views[name], goals[name].point)
        differences = goal_points - rotation * points, goal_angles - angles
        rows.append([math.sqrt(np.vdot(values, values).real) for values in differences])
    return np.array(rows).max(axis=0)


@functools.lru_cache(maxsize=16)
def _compute_goal_errors(view: View, pixel: complex) -> tuple[np.ndarray, np.ndarray]:
    """A goal is the same in every image. The caller must not modify the result."""
    return view.compute_errors(pixel)


def _check_size(
    name: str, observation: Observation, goal: Pose2D, view: View, settings: ServoSettings
) -> None:
    """The calibration holds for one plane, so a target of another size is another part."""
    magnification = view.map_to_plane(observation.pose)[1] / view.map_to_plane(goal)[1]
    ratio = observation.scale_to_goal * magnification
    distance = abs(observation.pose.point - goal.point)
    if abs(ratio - 1) > settings.max_size_error + _MAX_SCALE_GRADIENT * distance:
        raise MotionError(
            f"the target of {name} has {ratio:.3f} times its size at the goal, past "
            f"max_size_error={settings.max_size_error:g}: it is another part, or at another height"
        )
