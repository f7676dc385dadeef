"""A camera's calibration to a robot: from an instance in pixels to a part in the plane."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import RequestError
from pixtrack_ros.motion.calibration.model import Mounting
from pixtrack_ros.motion.calibration.view import View
from pixtrack_ros.motion.robot.acquisition import Capture
from pixtrack_ros.motion.robot.plane import Plane
from pixtrack_ros.motion.robot.tool import ToolPose
from pixtrack_ros.station.observation import Pose2D
from pixtrack_ros.station.snapshot import Instance
from pixtrack_ros.tracking.image.warp import Warp

MOUNTINGS = {"fixed": Mounting(False, 1), "wrist": Mounting(True, -1)}


class Part(NamedTuple):
    """An instance in plane coordinates."""

    point: complex
    angle: float
    """0 for a round part."""
    size: float
    """Meters per template pixel."""
    sigma: float
    """The measurement's radial standard deviation, in meters."""
    sigma_angle: float
    pixel: complex
    view_angle: float
    """The rotation from the view's coordinates to the plane's."""


@dataclass(frozen=True, eq=False)
class RobotCalibration:
    plane: Plane
    mounting: str
    """A key of `MOUNTINGS`."""
    view: View
    base_frame: str
    held_out_error: float
    """Meters, RMS."""
    product_id: str
    """Of the calibration target."""
    part_size: float
    """The calibration target's `Part.size`."""

    def check_capture(self, capture: Capture) -> None:
        """Raise RequestError unless the camera is the calibrated one, in its calibrated pose."""
        if capture.snapshot.camera != self.view.camera:
            raise RequestError(
                f"the calibration is for the camera {self.view.camera!r}, not "
                f"{capture.snapshot.camera!r}: calibrate again"
            )
        if capture.tool:
            self.check_frame(capture.tool)
        if self.mounting == "fixed":
            return
        assert capture.tool is not None
        plane, (*_, height, tilt) = self.plane, self.plane.measure_tool(capture.tool)
        if abs(height) > plane.height_tolerance:
            raise RequestError(
                f"the wrist camera is {1000 * height:+.2f} mm from its calibrated height, and the "
                f"limit is {1000 * plane.height_tolerance:.2f} mm: return to that height"
            )
        if tilt > plane.tilt_tolerance:
            raise RequestError(
                f"the wrist camera is {math.degrees(tilt):.3f}° from its calibrated tilt, and the "
                f"limit is {math.degrees(plane.tilt_tolerance):.3f}°: return to that tilt"
            )

    def check_frame(self, tool: ToolPose) -> None:
        if tool.frame_id != self.base_frame:
            raise RequestError(
                f"tool_pose has the frame_id {tool.frame_id!r}, but the calibration is for "
                f"{self.base_frame!r}: restore it, or calibrate again"
            )

    def measure_part(self, instance: Instance, capture: Capture) -> Part:
        warp = read_warp(instance)
        pixel, variances = complex(warp.x, warp.y), instance.covariance.diagonal()
        (point, angle), pixel_size = self.view.map_to_plane(
            Pose2D(pixel, warp.angle), complex(warp.stretch, warp.skew)
        )
        view_angle = 0.0
        if self.mounting == "wrist":
            assert capture.tool is not None
            x, y, theta, *_ = self.plane.measure_tool(capture.tool)
            view_angle = theta + math.pi  # The view shows the tool's position minus the part's.
            point = complex(x, y) + cmath.rect(1, view_angle) * point
        is_round = capture.snapshot.symmetry_order == 0
        return Part(
            point,
            0.0 if is_round else angle + view_angle,
            pixel_size * warp.scale,
            pixel_size * math.sqrt(variances[0] + variances[1]),
            0.0 if is_round else math.sqrt(variances[3]),
            pixel,
            view_angle,
        )

    def compute_errors(self, part: Part) -> tuple[np.ndarray, np.ndarray]:
        """Return `View.compute_errors` of the part's point and angle, in plane coordinates."""
        point_errors, angle_errors = self.view.compute_errors(part.pixel)
        return cmath.rect(1, part.view_angle) * point_errors, angle_errors

    def compute_size_errors(self, part: Part) -> np.ndarray:
        """Return the relative errors of the part's size: half the divergence of the point's."""
        pixels = part.pixel + np.array([0, 1, 1j])
        points = np.array([self.view.map_to_plane(Pose2D(pixel, 0.0))[0].point for pixel in pixels])
        errors, _ = self.view.compute_errors(pixels)
        return ((errors[1:] - errors[0]) / (points[1:, None] - points[0])).real.mean(axis=0)


def read_warp(instance: Instance) -> Warp:
    """Return the instance's warp at its center of symmetry."""
    return Warp.from_rows(np.column_stack([instance.warp, instance.symmetry_center]).tolist())


def explain_unmeasured(instance: Instance, needs_angle: bool) -> str:
    """Return which axes are missing. Empty if none is."""
    axes = ("x", "y", "angle") if needs_angle else ("x", "y")
    missing = [axis for axis in axes if axis not in instance.measured_axes]
    return f"its {' and '.join(missing)} is not measured" if missing else ""
