"""The plane in which the tool moved during calibration, and coordinates in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from pixtrack_ros.errors import RequestError
from pixtrack_ros.motion.robot.tool import ToolPose

_MIN_ROTATION = math.radians(10)
_MAX_SAMPLE_HEIGHT, _MAX_SAMPLE_TILT = 0.0005, 0.003  # Meters and radians, from the median.
_MIN_HEIGHT_TOLERANCE, _MIN_TILT_TOLERANCE = 0.0002, 0.0003
_TOLERANCE_PER_RMS = 4.0
_LEVER = 0.1  # Meters. It weighs the rotations against the positions.
_MIN_SPREAD_RATIO, _MIN_SPREAD = 0.1, 0.0002  # Of the minor to the major axis; meters, RMS.


@dataclass(frozen=True, eq=False)
class Plane:
    origin: np.ndarray
    """The tool's mean position in the base frame, which defines the calibrated height."""
    axes: Rotation
    """From plane coordinates to the base frame. Its z is the normal."""
    tool_rotation: Rotation
    """The tool's orientation at θ = 0 in plane coordinates, which defines the calibrated tilt."""
    height_tolerance: float = 0.0
    tilt_tolerance: float = 0.0

    def to_plane(self, tool: ToolPose) -> ToolPose:
        inverse = self.axes.inv()
        return ToolPose(inverse.apply(tool.position - self.origin), inverse * tool.rotation)

    def to_base(self, tool: ToolPose) -> ToolPose:
        return ToolPose(self.origin + self.axes.apply(tool.position), self.axes * tool.rotation)

    def measure_tool(self, tool: ToolPose) -> tuple[float, float, float, float, float]:
        """Return x, y, θ, and the deviations in height and tilt."""
        (x, y, height), rotation, _ = self.to_plane(tool)
        angle, tilt = split_rotation(rotation * self.tool_rotation.inv())
        return x, y, angle, height, tilt


def split_rotation(rotation: Rotation) -> tuple[float, float]:
    """Return the angle about z, from -π to π, and the angle by which z tilts."""
    x, y, z, w = rotation.as_quat().tolist()
    angle = math.remainder(2 * math.atan2(z, w), math.tau)
    return angle, 2 * math.atan2(math.hypot(x, y), math.hypot(z, w))


def rotate_about_z(angle: float) -> Rotation:
    return Rotation.from_rotvec([0.0, 0.0, angle])


def fit_plane(tools: Sequence[ToolPose]) -> Plane:
    """Raises RequestError, which names the missing motion or the deviating sample."""
    positions = np.array([tool.position for tool in tools])
    rotations = Rotation.from_quat([tool.rotation.as_quat() for tool in tools])
    offsets = positions - positions.mean(axis=0)
    _check_spread(offsets)
    span = max((rotations * tool.rotation.inv()).magnitude().max() for tool in tools)
    if span < _MIN_ROTATION:
        raise RequestError(
            f"the tool's rotation spans only {math.degrees(span):.1f}°: add samples that rotate "
            f"it about the plane's normal, by at least {math.degrees(_MIN_ROTATION):g}°"
        )
    # The normal is the direction that is constant in the tool's frame, and has no translation.
    matrices = rotations.as_matrix()
    rotation_rows = (matrices - matrices.mean(axis=0)).transpose(0, 2, 1).reshape(-1, 3)
    axis = _find_null_vector(rotation_rows)
    _check_tilts(rotations.inv().apply(axis))
    normal = _find_null_vector(np.vstack([offsets, _LEVER * rotation_rows]))
    # A ramp in height would tilt `normal`, which then shows in the rotations.
    directions = rotations.inv().apply(normal)
    is_ramp = _measure_deviations(directions).max() > _MAX_SAMPLE_TILT
    _check_heights(offsets @ (axis if is_ramp else normal), normal)

    x_axis = np.eye(3)[int(abs(normal[0]) > 0.9)]
    y_axis = np.cross(normal, x_axis) / np.linalg.norm(np.cross(normal, x_axis))
    axes = Rotation.from_matrix(np.column_stack([np.cross(y_axis, normal), y_axis, normal]))
    plane = Plane(positions.mean(axis=0), axes, axes.inv() * tools[0].rotation)
    angles = np.array([plane.measure_tool(tool)[2] for tool in tools])
    mean_angle = float(np.angle(np.exp(1j * angles).sum()))
    corrections = Rotation.from_rotvec(np.outer(mean_angle - angles, (0, 0, 1)))
    plane = replace(plane, tool_rotation=(corrections * axes.inv() * rotations).mean())
    deviations = np.array([plane.measure_tool(tool)[3:] for tool in tools])
    height_rms, tilt_rms = np.sqrt(np.mean(deviations**2, axis=0)).tolist()
    return replace(
        plane,
        height_tolerance=max(_TOLERANCE_PER_RMS * height_rms, _MIN_HEIGHT_TOLERANCE),
        tilt_tolerance=max(_TOLERANCE_PER_RMS * tilt_rms, _MIN_TILT_TOLERANCE),
    )


def is_collinear(offsets: np.ndarray, min_spread: float) -> bool:
    """Whether `offsets` (n, dimensions) from their mean lie along one line."""
    major, minor = np.linalg.svd(offsets, compute_uv=False)[:2] / math.sqrt(len(offsets))
    return bool(minor < max(_MIN_SPREAD_RATIO * major, min_spread))


def _find_null_vector(rows: np.ndarray) -> np.ndarray:
    """The sign makes its largest component positive."""
    vector = np.linalg.svd(rows, full_matrices=False)[2][-1]
    return vector * np.sign(vector[abs(vector).argmax()])


def _measure_deviations(values: np.ndarray) -> np.ndarray:
    """Return each row's distance from the median row."""
    return np.linalg.norm(values - np.median(values, axis=0), axis=1)


def _check_spread(offsets: np.ndarray) -> None:
    if is_collinear(offsets, _MIN_SPREAD):
        raise RequestError(
            "the tool's positions lie on one line or at one point: add samples that translate "
            "it along both x and y of the plane"
        )


def _check_tilts(directions: np.ndarray) -> None:
    tilts = _measure_deviations(directions)
    if tilts.max() > _MAX_SAMPLE_TILT:
        raise RequestError(
            f"the tool's tilt differs by {math.degrees(tilts.max()):.2f}° in sample "
            f"{tilts.argmax() + 1}: clear the samples, and rotate only about the plane's normal"
        )


def _check_heights(heights: np.ndarray, normal: np.ndarray) -> None:
    deviations = _measure_deviations(heights[:, None])
    if deviations.max() > _MAX_SAMPLE_HEIGHT:
        raise RequestError(
            f"the tool's height differs by {1000 * deviations.max():.2f} mm in sample "
            f"{deviations.argmax() + 1}, along the rotation axis {(normal.round(2) + 0).tolist()}: "
            "clear the samples, and keep one height"
        )
