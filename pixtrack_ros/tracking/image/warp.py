"""The transform from template coordinates to image coordinates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.kernels.warps import compute_rows, decompose_matrix, make_polynomial

_NO_BEND = (0.0,) * 4


def compute_monomials(points: np.ndarray) -> np.ndarray:
    """Return 1, x, y, x², xy and y² of `points` (..., 2), as (..., 6)."""
    x, y = points[..., 0], points[..., 1]
    return np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1).astype(np.float32)


class Warp(NamedTuple):
    """Maps an offset q from the taught box's center to a pixel: (x, y) + A·(q + q(p·q) + b|q|²).

    A = scale · R(angle) · [[k + stretch, skew], [skew, k - stretch]], where k gives the last
    factor a determinant of 1. `bend` holds the quadratic coefficients (px, py, bx, by): p models
    perspective to second order, and b models lens distortion.
    """

    x: float
    y: float
    scale: float = 1.0
    angle: float = 0.0
    stretch: float = 0.0
    skew: float = 0.0
    bend: tuple[float, ...] = _NO_BEND

    @staticmethod
    def from_rows(rows: Sequence[Sequence[float]], bend: tuple[float, ...] = _NO_BEND) -> "Warp":
        """The inverse of `to_rows`, for a matrix without reflection."""
        (a, b, x), (c, d, y) = rows
        scale, angle, stretch, skew = decompose_matrix(a, b, c, d)
        return Warp(x, y, scale, angle, stretch, skew, bend)

    def to_rows(self) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
        """Return the 2x3 affine matrix."""
        return compute_rows(self)

    def to_polynomial(self) -> np.ndarray:
        """Return the 2x6 matrix that maps the result of `compute_monomials` to pixels."""
        return make_polynomial(self)

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Return the image coordinates of template offsets (..., 2)."""
        return compute_monomials(points) @ self.to_polynomial().T

    def compose(self, other: "Warp") -> "Warp":
        """Return the affine warp q -> self(other(q)). Both `bend`s are dropped."""
        (e, f, u), (g, h, v) = other.to_rows()
        rows = [(a * e + b * g, a * f + b * h, a * u + b * v + x) for a, b, x in self.to_rows()]
        return Warp.from_rows(rows)

    def invert(self) -> "Warp":
        """Return the inverse of the affine part. `bend` is dropped."""
        ((a, b, _), (c, d, _)), (x, y) = self.to_rows(), self.offset_to(Warp(0, 0))
        factor = self.scale**-2
        return Warp.from_rows([(d * factor, -b * factor, x), (-c * factor, a * factor, y)])

    def compute_separation(self, other: "Warp", radius: float) -> float:
        """Return the approximate distance between the two images of a point at `radius`."""
        return self.distance_to(other) + self.angle_to(other.angle) * radius * self.scale

    def angle_to(self, angle: float) -> float:
        return abs(math.remainder(angle - self.angle, math.tau))

    def compute_scale_xy(self) -> tuple[float, float]:
        (a, b, _), (c, d, _) = self.to_rows()
        return math.hypot(a, c), math.hypot(b, d)

    def compute_axis_ratio(self) -> float:
        """Return the ratio of the largest to the smallest magnification."""
        return math.exp(2 * math.asinh(math.hypot(self.stretch, self.skew)))

    def with_center(self, x: float, y: float) -> "Warp":
        return Warp(x, y, self.scale, self.angle, self.stretch, self.skew, self.bend)

    def clamp_to_image(self, image_size: tuple[int, int]) -> "Warp":
        """Return this warp with its center clamped to the image."""
        width, height = image_size
        return self.with_center(
            min(max(self.x, 0.0), width - 1.0), min(max(self.y, 0.0), height - 1.0)
        )

    def translate(self, dx: float, dy: float) -> "Warp":
        """Return this warp shifted by `dx` and `dy` template pixels, along the template's axes."""
        (a, b, x), (c, d, y) = self.to_rows()
        return self.with_center(x + a * dx + b * dy, y + c * dx + d * dy)

    def offset_to(self, other: "Warp") -> tuple[float, float]:
        """Return the `dx` and `dy` for which `translate` moves the center to `other`'s."""
        (a, b, _), (c, d, _) = self.to_rows()
        dx, dy, determinant = other.x - self.x, other.y - self.y, self.scale**2
        return (d * dx - b * dy) / determinant, (a * dy - c * dx) / determinant

    def distance_to(self, other: "Warp") -> float:
        return math.hypot(self.x - other.x, self.y - other.y)
