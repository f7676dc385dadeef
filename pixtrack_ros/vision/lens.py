"""Unproject pixels to rays, with OpenCV's distortion models, which may be non-monotonic."""

from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyval

from pixtrack_ros.errors import GeometryError
from pixtrack_ros.tracking.kernels.lens import Unprojector

COEFFICIENT_COUNTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}

_FIELD_ANGLES = np.linspace(0.0, np.radians(88), 8192)
_MIN_SLOPE = 0.1  # Of distorted over ideal radius. Below it, the model is about to fold back.


class Lens:
    """Normalized image points, on the plane z = 1, are complex numbers p = x + iy.

    The distorted point is gain(|p|) p + p (2 t conj(p) + conj(t) p), with t = p2 + i p1. The radial
    term is inverted by a lookup table, and the tangential term by fixed-point iteration.
    """

    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    """The center of projection, in the optical frame."""
    _INVALID_MESSAGE = (
        "the calibration's distortion model cannot be inverted at the target's position: "
        "keep it nearer the image center, or calibrate again with views that cover the corners"
    )

    def __init__(self, matrix: np.ndarray, model: str, coefficients: tuple[float, ...]) -> None:
        """`matrix` is the 3x3 camera matrix after ROI and binning."""
        (self._fx, _, self._cx), (_, self._fy, self._cy) = matrix[:2].tolist()
        k = [*coefficients, *[0.0] * 8]
        radii = np.tan(_FIELD_ANGLES)
        with np.errstate(all="ignore"):
            if model == "equidistant":
                tangential = 0.0, 0.0
                ideal_radii, gain = _FIELD_ANGLES, polyval(_FIELD_ANGLES**2, [1, *k[:4]])
            else:
                tangential = k[2], k[3]
                ideal_radii = radii
                gain = polyval(radii**2, [1, k[0], k[1], k[4]]) / polyval(radii**2, [1, *k[5:8]])
            distorted_radii = ideal_radii * gain
            is_increasing = np.diff(distorted_radii) > _MIN_SLOPE * np.diff(ideal_radii)
        monotonic_count = int(np.argmin(np.append(is_increasing, False))) + 1
        table = np.array([distorted_radii[:monotonic_count], radii[:monotonic_count]])
        self._unprojector = Unprojector(np.linalg.inv(matrix), table, *tangential)

    def unproject_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the undistorted normalized points of `pixels`, (n, 2). Raises GeometryError."""
        if (rays := self._unprojector.unproject_pixels(pixels)) is None:
            raise GeometryError(self._INVALID_MESSAGE)
        return rays

    def unproject(self, u: float, v: float) -> complex:
        return complex(*self.unproject_pixels(np.array([(u, v)], float))[0].tolist())

    def undistort(self, u: float, v: float) -> complex:
        """Return the pixel of the same ray in a pinhole camera without distortion or skew."""
        return self._project_rays(self.unproject(u, v))

    def undistort_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """As `undistort`, for a complex array."""
        rays = self.unproject_pixels(np.column_stack([pixels.real, pixels.imag]))
        return self._project_rays(rays @ (1, 1j))

    def _project_rays(self, rays: Any) -> Any:
        return self._fx * rays.real + self._cx + 1j * (self._fy * rays.imag + self._cy)


class RectifiedLens(Lens):
    """A point X of the optical frame projects to `matrix @ (rotation @ X + translation)`."""

    _INVALID_MESSAGE = (
        "the calibration's R rotates the target's ray behind the camera: calibrate again"
    )

    def __init__(self, matrix: np.ndarray, rotation: np.ndarray, translation: np.ndarray) -> None:
        identity_table = np.array([(0, 1e9), (0, 1e9)])
        self._unprojector = Unprojector(rotation.T @ np.linalg.inv(matrix), identity_table, 0, 0)
        self.origin = tuple((-rotation.T @ translation).tolist())
