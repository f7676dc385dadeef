"""The map from one camera's pixels to a plane, and its uncertainty across the image.

Points are complex. With z a pixel's offset from the image's center, over half the diagonal, a lens
is undone by w = z + b·|z|² + k1·z·|z|² + k2·z·|z|⁴. The complex b stands for a center of distortion
that is not the image's. A homography then maps the pixel of w to the plane.

An update has 12 entries: a homography near the identity (8) that acts on w, and then b, k1 and k2.
"""

import cmath
import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pixtrack_ros.station.observation import Pose2D

UPDATE_SIZE = 12


@dataclass(frozen=True, eq=False)
class View:
    camera: str
    homography: np.ndarray
    """3x3, from undistorted pixels to the plane."""
    image_size: tuple[int, int] = (1, 1)
    distortion: tuple[float, ...] = (0.0,) * 4
    """The real and imaginary parts of b, and k1 and k2."""
    uncertainty: np.ndarray = field(default_factory=lambda: np.zeros((UPDATE_SIZE, 0)))
    """Each column is an update of one standard deviation. None are known of an old file."""

    @functools.cached_property
    def _normalization(self) -> tuple[complex, float]:
        width, height = self.image_size
        return complex(width - 1, height - 1) / 2, math.hypot(width, height) / 2

    @functools.cached_property
    def _rows(self) -> list[list[float]]:
        return self.homography.tolist()

    @property
    def is_mirrored(self) -> bool:
        _, along, across = self._map_undistorted(self._normalization[0])
        return bool(abs(across) > abs(along))

    @property
    def perspective(self) -> np.ndarray:
        """The homography's denominator at z = 1 and z = i, relative to the center, minus 1."""
        (center, radius), row = self._normalization, self.homography[2]
        return row[:2] * radius / (row @ (center.real, center.imag, 1))

    def map_to_plane(self, pose: Pose2D, shape: complex = 0j) -> tuple[Pose2D, float]:
        """Return the pose in the plane, and the meters per pixel there.

        `shape` is the stretch + i·skew of the part's warp. The angle is that of the whole map from
        the template to the plane, so it differs from the part's by a constant.
        """
        (center, radius), (bx, by, k1, k2) = self._normalization, self.distortion
        z, b = (pose.point - center) / radius, complex(bx, by)
        square = abs(z) ** 2
        point, along, across = self._map_undistorted(center + radius * self._undistort(z))
        # Each map's derivative is the pair ∂/∂z, ∂/∂z̄.
        by_z = 1 + b * z.conjugate() + square * (2 * k1 + 3 * k2 * square)
        by_conjugate = b * z + z * z * (k1 + 2 * k2 * square)
        along, across = (
            along * by_z + across * by_conjugate.conjugate(),
            along * by_conjugate + across * by_z.conjugate(),
        )
        area, rotation = abs(along) ** 2 - abs(across) ** 2, cmath.exp(1j * pose.angle)
        isotropic = math.hypot(1, abs(shape))
        if area > 0:
            angle = pose.angle + cmath.phase(
                along * isotropic + across * (shape * rotation**2).conjugate()
            )
        else:
            angle = cmath.phase(across * isotropic + along * shape * rotation**2) - pose.angle
        return Pose2D(point, angle), math.sqrt(abs(area))

    def map_pixels(self, pixels: np.ndarray) -> np.ndarray:
        center, radius = self._normalization
        undistorted = center + radius * self._undistort((pixels - center) / radius)
        return self._map_undistorted(undistorted)[0]

    def compute_sensitivities(self, pixels: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the changes of the plane's points and angles by each entry of an update.

        They are (12) for one complex pixel, and (n, 12) for an array of them.
        """
        center, radius = self._normalization
        z = (pixels - center) / radius
        w, square, zero = self._undistort(z), abs(z) ** 2, 0 * z
        _, along, across = self._map_undistorted(center + radius * w)
        x, y = w.real, w.imag
        shifts = np.array(
            [x, y, zero + 1, 1j * x, 1j * y, zero + 1j, -w * x, -w * y]
            + [square, 1j * square, z * square, z * square**2]
        )
        # Half the curl of each shift. The radial ones have none.
        curls = (
            np.array(
                [
                    zero,
                    zero - 1,
                    zero,
                    zero + 1,
                    zero,
                    zero,
                    -y,
                    x,
                    -2 * z.imag,
                    2 * z.real,
                    zero,
                    zero,
                ]
            ).real
            / 2
        )
        points = radius * (along * shifts + across * shifts.conj())
        return points.T, (np.sign(abs(along) - abs(across)) * curls).T

    def compute_errors(self, pixels: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the errors of the plane's point and angle, for each column of `uncertainty`."""
        points, angles = self.compute_sensitivities(pixels)
        return points @ self.uncertainty, angles @ self.uncertainty

    def apply_update(self, update: np.ndarray) -> "View":
        center, radius = self._normalization
        to_pixels = np.array([(radius, 0, center.real), (0, radius, center.imag), (0, 0, 1)])
        normalized = (
            self.homography @ to_pixels @ (np.eye(3) + np.append(update[:8], 0).reshape(3, 3))
        )
        homography = normalized / normalized[2, 2] @ np.linalg.inv(to_pixels)
        distortion = tuple((self.distortion + update[8:]).tolist())
        return replace(self, homography=homography, distortion=distortion)

    def _undistort(self, z: Any) -> Any:
        (bx, by, k1, k2), square = self.distortion, abs(z) ** 2
        return z + square * (complex(bx, by) + z * (k1 + k2 * square))

    def _map_undistorted(self, pixel: Any) -> tuple[Any, Any, Any]:
        """Return the homography's point, and its derivatives by the pixel and by its conjugate."""
        (a, b, c), (d, e, f), (g, h, i) = self._rows
        by_u, by_v, u, v = complex(a, d), complex(b, e), pixel.real, pixel.imag
        denominator = g * u + h * v + i
        point = (by_u * u + by_v * v + complex(c, f)) / denominator
        by_u, by_v = (by_u - point * g) / denominator, (by_v - point * h) / denominator
        return point, (by_u - 1j * by_v) / 2, (by_u + 1j * by_v) / 2
