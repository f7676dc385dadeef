"""A part's nominal contours, as a target stores them. Points are complex, in meters."""

from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import TargetError
from pixtrack_ros.tracking.box import Box

MAX_HOLE_COUNT = 5000
_MAX_LENGTH = 1e6  # Meters.


class Drawing(NamedTuple):
    contours: tuple[np.ndarray, ...]
    """The vertices of the outline, and then of each hole. Each polygon is counterclockwise."""
    placement: tuple[complex, ...] = (0j, 1 + 0j, 0j, 0j, 0j, 0j)
    """The coefficients of `compute_terms` that give a point's pixel in the taught image."""
    plane_normal: complex = 0j
    """ζ of `vision/plane_normal.py`, as a calibrated camera saw the drawing."""

    def project_points(self, points: np.ndarray) -> np.ndarray:
        return compute_terms(points) @ np.array(self.placement)

    def fit_placement(self, points: np.ndarray, pixels: np.ndarray) -> "Drawing":
        """Return this drawing with the placement that maps `points` nearest to `pixels`."""
        coefficients = np.linalg.lstsq(compute_terms(points), pixels, rcond=None)[0]
        return self._replace(placement=tuple(coefficients.tolist()))

    def compute_box(self) -> Box:
        """Return the bounds of the outline in the taught image, in whole pixels."""
        pixels = self.project_points(self.contours[0])
        left, top = round(pixels.real.min()), round(pixels.imag.min())
        return left, top, round(pixels.real.max()) + 1 - left, round(pixels.imag.max()) + 1 - top

    @property
    def is_mirrored(self) -> bool:
        """Whether the image shows the back face. A drawing's y points up, and an image's down."""
        return compute_area(self.project_points(self.contours[0])) > 0

    def check(self) -> None:
        """Raise TargetError unless the fields are plausible."""
        if not 0 < len(self.contours) <= MAX_HOLE_COUNT + 1:
            raise TargetError(f"a drawing needs an outline, and at most {MAX_HOLE_COUNT} holes")
        for index, vertices in enumerate(self.contours):
            is_finite = vertices.ndim == 1 and (abs(vertices) < _MAX_LENGTH).all()
            if not (is_finite and compute_area(vertices) > 0):
                raise TargetError(f"the drawing's contour {index} is no counterclockwise polygon")
        if len(self.placement) != 6 or not np.isfinite(self.placement).all():
            raise TargetError("the drawing's placement must be six finite numbers")
        if not abs(self.plane_normal) < 1:
            raise TargetError(f"the drawing's plane normal {self.plane_normal} is out of range")


def compute_terms(points: np.ndarray) -> np.ndarray:
    """Return (n, 6): 1, z, z̄, z², z·z̄ and z̄². The last three model perspective."""
    conjugates = points.conj()
    squares = points * points, points * conjugates, conjugates * conjugates
    return np.array([np.ones(len(points)), points, conjugates, *squares]).T


def compute_area(vertices: np.ndarray) -> float:
    """Return a polygon's area, which is negative if it is clockwise."""
    offsets = vertices - vertices[:1]
    return float(np.vdot(offsets[:-1], offsets[1:]).imag / 2)
