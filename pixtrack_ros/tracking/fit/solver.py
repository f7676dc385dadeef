"""The Gauss-Newton update that the outline fit and the area fit share. See docs/methods.md.

An update has ten parameters, each in template pixels of displacement at `Template.radius`. The
four pose parameters are dx, dy, scale and angle. Three pairs of deformation parameters follow:
shape (stretch and skew), perspective, and lens distortion. `Warp.bend` holds the last two pairs.
"""

import math
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.warps import compose_update

PARAMETER_COUNT, POSE_COUNT = 10, 4


class NormalEquations(NamedTuple):
    system: np.ndarray
    """(10, 11): [H | g] for H·update = g, scaled so that H⁻¹ is the covariance."""

    @property
    def translation_precision(self) -> float:
        """The mean of the inverse variances of dx and dy."""
        return (self.system.item(0, 0) + self.system.item(1, 1)) / 2

    def compute_shift(self) -> float:
        """Return about how far these equations alone would translate the warp."""
        gradient = math.hypot(self.system.item(0, -1), self.system.item(1, -1))
        return gradient / (self.translation_precision + 1e-30)


def compute_jacobian(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return each parameter's displacement of `points` along `directions`, as (10, ...).

    Both arguments are (..., 2). `points` is in units of `Template.radius`.
    """
    (x, y), (u, v) = np.moveaxis(points, -1, 0), np.moveaxis(directions, -1, 0)
    radial, squared_radius = u * x + v * y, x * x + y * y
    pose = u, v, radial, v * x - u * y
    shape = u * x - v * y, u * y + v * x
    return np.array([*pose, *shape, radial * x, radial * y, u * squared_radius, v * squared_radius])


def constrain_equations(equations: NormalEquations, null_space: np.ndarray) -> np.ndarray:
    """Return the system that holds the update at zero along the columns of `null_space`."""
    system = equations.system
    if null_space.size:
        system = system.copy()
        penalty = 1e3 * equations.translation_precision
        system[:POSE_COUNT, :POSE_COUNT] += null_space @ null_space.T * penalty
    return system


def apply_update(warp: Warp, update: np.ndarray, radius: float) -> Warp:
    """Compose `warp` with `update`."""
    return Warp(*compose_update(warp, update, radius))
