"""A grasp relative to a part, and the pick pose that it gives on another instance."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from pixtrack_ros.motion.robot.calibration import Part, RobotCalibration
from pixtrack_ros.motion.robot.plane import rotate_about_z, split_rotation
from pixtrack_ros.motion.robot.tool import ToolPose


class Grasp(NamedTuple):
    """The part and the tool as they were shown, both in plane coordinates."""

    part: Part
    tool: ToolPose


class Pick(NamedTuple):
    tool: ToolPose
    """In the base frame."""
    sigma: float
    """The position's radial standard deviation, from measurement and calibration, in meters."""


def compute_pick(
    calibration: RobotCalibration,
    grasp: Grasp,
    part: Part,
    symmetry_order: int,
    present_tool: ToolPose | None,
) -> Pick:
    """Of equivalent grasps, take the nearest to `present_tool`, or else to the one shown."""
    shown, plane, present_angle = grasp.part, calibration.plane, 0.0
    if present_tool:
        present_rotation = plane.to_plane(present_tool).rotation
        present_angle, _ = split_rotation(present_rotation * grasp.tool.rotation.inv())
    angle = present_angle
    if symmetry_order:
        angle += math.remainder(part.angle - shown.angle - angle, math.tau / symmetry_order)
    rotation, (x, y, height) = cmath.rect(1, angle), grasp.tool.position
    lever = rotation * (complex(x, y) - shown.point)
    point = part.point + lever
    tool = ToolPose(
        np.array([point.real, point.imag, height]), rotate_about_z(angle) * grasp.tool.rotation
    )

    # The calibration's errors at the two pixels are correlated, and partly cancel.
    point_errors, angle_errors = calibration.compute_errors(part)
    shown_point_errors, shown_angle_errors = calibration.compute_errors(shown)
    errors = point_errors - rotation * shown_point_errors
    if symmetry_order:
        errors = errors + 1j * lever * (angle_errors - shown_angle_errors)
    lever_sigma = abs(lever) * math.hypot(part.sigma_angle, shown.sigma_angle)
    sigma = math.hypot(float(np.linalg.norm(errors)), part.sigma, shown.sigma, lever_sigma)
    return Pick(plane.to_base(tool), sigma)
