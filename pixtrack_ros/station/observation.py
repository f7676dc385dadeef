"""One frame's measurement as the servo needs it, in pixels, and its encoding on `~/status`."""

import cmath
import contextlib
import math
from collections.abc import Mapping
from typing import NamedTuple

from pixtrack_ros.station.goal import Goal
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.estimate import MAX_ANGLE_SIGMA, MAX_POSITION_SIGMA, Estimate
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.lens import Lens
from pixtrack_ros.vision.metric_pose import GeometrySettings


class Pose2D(NamedTuple):
    point: complex
    """x + iy."""
    angle: float


class Observation(NamedTuple):
    """Poses are in pixels of the undistorted image."""

    pose: Pose2D
    goal: Pose2D | None
    sigma: float
    sigma_angle: float
    margin_px: float
    """Distance that the target can move in any direction and still be tracked."""
    camera: str
    """The properties that a calibration depends on: the frame_id, the image size, and the lens."""
    image_size: tuple[int, int]
    scale_to_goal: float = 1.0
    """The target's apparent size divided by its apparent size at the goal."""
    side_margins_px: tuple[float, ...] = ()
    """`margin_px` toward the left, the top, the right and the bottom, if known."""

    @property
    def margins(self) -> tuple[float, ...]:
        """`side_margins_px`, or their lower bound."""
        return self.side_margins_px or 4 * (self.margin_px,)

    @property
    def central_margin_px(self) -> float:
        """`margin_px` in the middle of the area in which the target can be tracked."""
        left, top, right, bottom = self.margins
        return min(left + right, top + bottom) / 2

    @property
    def has_position(self) -> bool:
        return self.sigma < MAX_POSITION_SIGMA

    @property
    def has_angle(self) -> bool:
        return self.sigma_angle < MAX_ANGLE_SIGMA

    def to_values(self) -> dict[str, str]:
        return {
            "place": _format_pose(self.pose),
            "goal": _format_pose(self.goal) if self.goal else "",
            "scale_to_goal": f"{self.scale_to_goal:.6f}" if self.goal else "",
            "sigma_angle": f"{self.sigma_angle:.6g}",
            "room": f"{self.margin_px:.1f}",
            "margins": ",".join(f"{margin:.2f}" for margin in self.side_margins_px),
            "camera": self.camera,
        }

    @staticmethod
    def from_values(values: Mapping[str, str]) -> "Observation | None":
        """None if a value is missing or invalid."""
        with contextlib.suppress(KeyError, ValueError):
            sigma, sigma_angle, margin_px = (
                float(values[key]) for key in ("sigma", "sigma_angle", "room")
            )
            scale = float(values.get("scale_to_goal") or 1)
            pose = _parse_pose(values["place"])
            goal = _parse_pose(values["goal"]) if values["goal"] else None
            margins = (
                tuple(map(float, values["margins"].split(","))) if values.get("margins") else ()
            )
            is_finite = math.isfinite(sigma + sigma_angle + margin_px + scale + sum(margins))
            is_valid = is_finite and len(margins) in (0, 4)
            width, height = map(int, values["camera"].split(" ")[0].split("x"))
            if is_valid and min(width, height) > 0 and min(sigma, sigma_angle, scale) > 0:
                return Observation(
                    pose,
                    goal,
                    sigma,
                    sigma_angle,
                    margin_px,
                    values["camera"],
                    (width, height),
                    scale,
                    margins,
                )
        return None


def select_lens(
    camera: Camera | None, image_size: tuple[int, int], settings: GeometrySettings
) -> Lens | None:
    """Return None unless the images are distorted. Raises GeometryError."""
    if camera and camera.has_distortion and not settings.rectified:
        return camera.get_lens(image_size)
    return None


def describe_camera(image_size: tuple[int, int], lens: Lens | None) -> str:
    """Return `Observation.camera`."""
    return "{}x{}".format(*image_size) + (" undistorted" if lens else "")


def make_observation(
    estimate: Estimate,
    goal: Goal | None,
    image_size: tuple[int, int],
    region: Box | None,
    lens: Lens | None,
) -> Observation:
    """`lens` is None if it does not distort. Raises GeometryError."""
    (x, y), (left, top, w, h) = estimate.center, estimate.box
    margins = [left, top, image_size[0] - left - w, image_size[1] - top - h]
    if region:
        to_region = (
            x - region[0],
            y - region[1],
            region[0] + region[2] - x,
            region[1] + region[3] - y,
        )
        margins = list(map(min, margins, to_region))
    pose, scale = _undistort_pose(x, y, estimate.scale, estimate.angle, lens)
    goal_pose, goal_scale = None, scale
    if goal:
        goal_pose, goal_scale = _undistort_pose(
            goal.center_x, goal.center_y, goal.scale, goal.angle, lens
        )
    variances = estimate.covariance.diagonal()
    return Observation(
        pose,
        goal_pose,
        math.sqrt(max(variances[:2])),
        math.sqrt(variances[3]),
        min(margins),
        describe_camera(image_size, lens),
        image_size,
        scale / goal_scale,
        tuple(margins),
    )


def _undistort_pose(
    x: float, y: float, scale: float, angle: float, lens: Lens | None
) -> tuple[Pose2D, float]:
    """Return the pose and the scale in the undistorted image."""
    if lens is None:
        return Pose2D(complex(x, y), angle), scale
    point = lens.undistort(x, y)
    # The columns of the undistortion's Jacobian, by finite differences.
    x_derivative, y_derivative = lens.undistort(x + 1, y) - point, lens.undistort(x, y + 1) - point
    determinant = abs((x_derivative.conjugate() * y_derivative).imag)
    return Pose2D(point, angle + cmath.phase(x_derivative - 1j * y_derivative)), scale * math.sqrt(
        determinant
    )


def _format_pose(pose: Pose2D) -> str:
    return f"{pose.point.real:.5f},{pose.point.imag:.5f},{pose.angle:.8f}"


def _parse_pose(text: str) -> Pose2D:
    """Raises ValueError, as `float` does."""
    x, y, angle = map(float, text.split(","))
    if not math.isfinite(x + y + angle):
        raise ValueError(f"the pose {text!r} is not finite")
    return Pose2D(complex(x, y), angle)
