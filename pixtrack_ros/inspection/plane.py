"""Maps from pixels to meters in the part's plane. Both are complex arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import GeometryError
from pixtrack_ros.inspection.polygons import to_complex, to_rows
from pixtrack_ros.tracking.box import Box, get_box_center
from pixtrack_ros.tracking.target import Target
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.lens import Lens
from pixtrack_ros.vision.metric_pose import GeometrySettings

PlaneMap = Callable[[np.ndarray], np.ndarray]
"""It may raise GeometryError."""


class Optics(NamedTuple):
    """The calibrations that are there. The first that gives a scale applies."""

    stage_map: PlaneMap | None
    camera: Camera | None
    settings: GeometrySettings

    @property
    def is_perspective(self) -> bool:
        has_depth = self.settings.teach_distance or self.settings.target_width
        return bool(has_depth and not self.stage_map)

    def make_map(
        self, image_size: tuple[int, int], box: Box, normal: complex, taught_scale: float = 0.0
    ) -> PlaneMap:
        """`box` is the taught one, and `taught_scale` in meters per pixel. Raises GeometryError."""
        if self.stage_map:
            return self.stage_map
        if self.is_perspective:
            if self.camera is None:
                raise GeometryError("there is no camera_info or calibration for these images")
            lens = self.camera.get_lens(image_size, self.settings.rectified)
            return _make_perspective_map(lens, box, self.settings, normal)
        if meters_per_pixel := self.settings.meters_per_pixel or taught_scale:
            return lambda pixels: meters_per_pixel * pixels
        raise GeometryError(
            "the metric scale is unknown: set meters_per_pixel, teach_distance with a calibrated "
            "camera, or stage_calibration"
        )

    def make_target_map(self, target: Target) -> PlaneMap:
        """Raises GeometryError."""
        normal = complex(*target.plane_normal[:2]) if target.plane_normal else 0j
        normal = (target.drawing and target.drawing.plane_normal) or normal
        return self.make_map(target.image_size, target.box, normal, target.meters_per_pixel)


def _make_perspective_map(
    lens: Lens, box: Box, settings: GeometrySettings, normal: complex
) -> PlaneMap:
    """`normal` is ζ, as `vision/plane_normal.py` defines it with the plane's axes v(ζ)."""
    square = abs(normal) ** 2
    axes = np.array([1 - normal**2, 1j + 1j * normal**2, -2 * normal]) / (1 + square)

    def intersect_rays(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the points and their depths, for a plane at some distance."""
        rays = to_complex(lens.unproject_pixels(to_rows(pixels)))
        depths = 1 / (2 * (rays * normal.conjugate()).real + 1 - square)
        return depths * (axes[0] * rays.real + axes[1] * rays.imag + axes[2]), depths

    center = complex(*get_box_center(box))
    (_, left, right), (depth, _, _) = intersect_rays(center + np.array([0, -0.5, 0.5]) * box[2])
    factor = settings.teach_distance / depth or settings.target_width / abs(right - left)
    return lambda pixels: factor * intersect_rays(pixels)[0]


def measure_pixel_size(plane_map: PlaneMap, pixel: complex) -> float:
    """Return the meters per pixel there."""
    origin, right, below = plane_map(pixel + np.array([0, 1, 1j]))
    return float(abs(((right - origin).conjugate() * (below - origin)).imag) ** 0.5)
