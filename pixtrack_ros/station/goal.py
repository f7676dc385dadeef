"""The goal pose, and the target's offset from it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pixtrack_ros.errors import SettingError
from pixtrack_ros.settings.schema import DECIMAL_COMMA_HINT, parse_numbers, split_list
from pixtrack_ros.tracking.box import make_centered_box
from pixtrack_ros.tracking.estimate import MAX_POSITION_SIGMA, Estimate
from pixtrack_ros.vision.metric_pose import MetricPose
from pixtrack_ros.vision.pose_meter import PoseDifference

AXES = ("x", "y", "z", "tilt_x", "tilt_y", "angle")
MAX_GOAL_VALUE = 1e6
_MAX_TILT_SIGMA = math.radians(1)  # Above it, only a tilt of three sigmas counts as measured.


class Goal(NamedTuple):
    """In image coordinates, so that it stays valid when the calibration or geometry changes."""

    center_x: float
    center_y: float
    scale: float = 1.0
    angle: float = 0.0
    lean_x: float = 0.0
    lean_y: float = 0.0
    """The face's normal minus the taught one, toward x and y, in radians while they are small."""

    @property
    def has_valid_lean(self) -> bool:
        return math.hypot(self.lean_x, self.lean_y) < 2

    def predict_estimate(self, estimate: Estimate) -> Estimate:
        """Return `estimate` moved to the goal by a similarity transform."""
        scale_ratio, rotation = self.scale / estimate.scale, self.angle - estimate.angle
        cos, sin = scale_ratio * math.cos(rotation), scale_ratio * math.sin(rotation)
        box = make_centered_box(
            self.center_x, self.center_y, *(scale_ratio * side for side in estimate.box[2:])
        )
        similarity = np.array([[cos, -sin], [sin, cos]])
        warp, bend = similarity @ estimate.warp, similarity @ estimate.bend
        return replace(estimate, box=box, scale=self.scale, angle=self.angle, warp=warp, bend=bend)

    def replace_unmeasured(self, estimate: Estimate) -> "Goal":
        """Copy each coordinate that `estimate` does not measure, so that it adds no offset."""
        current = (*estimate.center, estimate.scale, estimate.angle)
        rows = zip(get_measured_mask(estimate), self, current, strict=False)
        values = [own if is_measured else other for is_measured, own, other in rows]
        return Goal._make([*values, *self[4:]])


class MeasuredGoal(NamedTuple):
    goal: Goal
    sigma: np.ndarray
    """The standard deviation of x, y, scale and angle, including vibration."""
    measured_axes: tuple[str, ...]

    def format_response(self) -> str:
        units = {"x": " px", "y": " px", "scale": "", "angle": " rad"}
        sigmas = ", ".join(
            f"{axis} {sigma:.2g}{unit}" if axis in self.measured_axes else f"{axis} not measured"
            for (axis, unit), sigma in zip(units.items(), self.sigma, strict=True)
        )
        values = "{:.4f},{:.4f},{:.6f},{:.6f}".format(*self.goal)
        values += ",{:.6f},{:.6f}".format(*self.goal[4:]) * any(self.goal[4:])
        return f"the goal is {values} (standard deviation, vibration included: {sigmas})"


def get_measured_mask(estimate: Estimate) -> tuple[bool, bool, bool, bool]:
    """Whether x, y, scale and angle are measured."""
    return estimate.has_x, estimate.has_y, estimate.has_scale, estimate.has_angle


def explain_unmeasured_axes(estimate: Estimate, required_axes: Iterable[str]) -> str:
    """Return a message that names the unmeasured `required_axes`. Empty if all are measured."""
    is_measured = dict(zip(("x", "y", "z", "angle"), get_measured_mask(estimate), strict=True))
    axes = " and ".join(axis for axis in required_axes if not is_measured.get(axis, True))
    return axes and (
        f"aligned_axes needs {axes}, which this image does not measure (x and y need a sigma "
        f"under {MAX_POSITION_SIGMA:g} px): teach a target with edges in both directions, "
        "uncover it, or change aligned_axes"
    )


def parse_axes(value: Any) -> tuple[str, ...]:
    # YAML 1.1, which ROS reads, parses an unquoted y as true.
    axes = ["y" if axis is True else axis for axis in split_list(value)]
    if not axes or not all(axis in AXES for axis in axes):
        raise SettingError(f"choose one or more of {','.join(AXES)}, not {value!r}")
    return tuple(axis for axis in AXES if axis in axes)


def parse_goal(value: Any) -> Goal | None:
    if value is None or not split_list(value):
        return None
    goal = Goal(
        *parse_numbers(
            value, [2, 4, 6], "a goal is x,y or x,y,scale,angle, and may add lean_x,lean_y"
        )
    )
    if not all(abs(number) < MAX_GOAL_VALUE for number in goal):
        raise SettingError(f"a goal needs finite numbers under {MAX_GOAL_VALUE:g}, not {value!r}")
    # With decimal commas, x,y is four numbers, of which y becomes the scale.
    if not 0.1 <= goal.scale <= 10:
        raise SettingError(
            f"a goal's scale is from 0.1 to 10, not {goal.scale:g} as in {value!r}; "
            f"{DECIMAL_COMMA_HINT}"
        )
    if not goal.has_valid_lean:
        raise SettingError(
            f"a goal's lean must be under 2, not as in {value!r}; {DECIMAL_COMMA_HINT}"
        )
    return goal


class Offset(NamedTuple):
    """Target minus goal, and its standard deviations, over `AXES`.

    An axis that is not measured has the value 0 and an infinite sigma.
    """

    value: np.ndarray
    sigma: np.ndarray


def make_offset(difference: PoseDifference, pose: MetricPose, estimate: Estimate) -> Offset:
    """`difference` and `pose` must be computed from `estimate`."""
    value, sigma = np.array(difference.value, float), np.sqrt(difference.variances)
    max_tilt_sigma = max(_MAX_TILT_SIGMA, math.hypot(*difference.value[3:5]) / 3)
    has_tilt = pose.tilt_measured and not pose.is_ambiguous and max(sigma[3:5]) < max_tilt_sigma
    has_x, has_y, has_z, has_angle = get_measured_mask(estimate)
    for axis, is_measured in enumerate((has_x, has_y, has_z, has_tilt, has_tilt, has_angle)):
        if not is_measured:
            value[axis], sigma[axis] = 0.0, math.inf
    return Offset(value, sigma)
