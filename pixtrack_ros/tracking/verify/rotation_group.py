"""The order and the center of a target's rotational symmetry."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.image.warp import Warp


class RotationGroup(NamedTuple):
    order: int = 1
    """The number of equivalent angles: 1 without symmetry, and 0 for a round target."""
    center: tuple[float, float] = (0.0, 0.0)
    """An offset from the taught box's center, in template pixels."""


def find_fixed_point(rotations: Sequence[Warp]) -> tuple[float, float]:
    """Return the point that `rotations` move least."""
    rows = np.concatenate([np.array(warp.to_rows()) - np.eye(2, 3) for warp in rotations])
    x, y = np.linalg.lstsq(rows[:, :2], -rows[:, 2], rcond=None)[0].tolist()
    return x, y


def fit_rotation_group(rotations: Sequence[Warp], tolerance: float, radius: float) -> RotationGroup:
    """Return the group that `rotations` generate, or the trivial one if they are inconsistent.

    `tolerance` is in pixels, and applies to the center and to a point at `radius`.
    """
    if not rotations:
        return RotationGroup()
    center = find_fixed_point(rotations)
    if any(warp.translate(*center).distance_to(Warp(*center)) > tolerance for warp in rotations):
        return RotationGroup()
    # A few rotations may be missing, so their count is only a lower bound of the order.
    for order in range(len(rotations) + 1, 2 * len(rotations) + 3):
        pitch = math.tau / order
        max_error = min(tolerance / radius, pitch / 4)
        if all(abs(math.remainder(warp.angle, pitch)) < max_error for warp in rotations):
            return RotationGroup(order, center)
    return RotationGroup()
