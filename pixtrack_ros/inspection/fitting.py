"""Fit the datum: a measured outline to the nominal one. Points are complex, in meters."""

import math
from typing import NamedTuple

import numpy as np

from pixtrack_ros.inspection.nominal import Comparison, NominalContour
from pixtrack_ros.tracking.drawing import compute_area

_OUTLIER_FACTOR = 3.0  # Of the 85th-percentile distance: only a local defect is an outlier.
_MIN_OUTLIER_DISTANCE = 0.3  # Blur sigmas.
MAX_ITERATIONS, CONVERGED_STEP = 8, 0.1  # Blur sigmas.
_RIDGE = 1e-18 * np.eye(3)  # For a round outline, whose levers are 0.
_MIN_LEVER = 0.02  # Of its radius. An outline with less does not fix the angle.


class OutlineFit(NamedTuple):
    points: np.ndarray
    """The measured points, less the fitted motion."""
    comparison: Comparison
    motion: np.ndarray
    """The x and y of the shift, and the rotation."""
    cofactors: np.ndarray
    """3x3: the covariance of `motion`, for independent points of unit variance."""
    gains: np.ndarray
    """(3, n): the change of `motion` with each point's distance."""
    has_angle: bool


def align_points(
    points: np.ndarray, anchors: np.ndarray, nominal_anchors: np.ndarray
) -> np.ndarray:
    """Apply the rigid motion or reflection that takes `anchors` to `nominal_anchors`."""
    if compute_area(anchors) < 0:
        points, anchors = points.conj(), anchors.conj()
    rotation = np.vdot(anchors - anchors.mean(), nominal_anchors)
    return nominal_anchors.mean() + (points - anchors.mean()) * (rotation / abs(rotation))


def fit_outline(nominal: NominalContour, points: np.ndarray, blur: float) -> OutlineFit:
    """Fit a rigid motion about the nominal's center. A round outline keeps its angle."""
    motion, center, radius = np.zeros(3), nominal.center, nominal.radius
    for _ in range(MAX_ITERATIONS):
        moved = remove_motion(points, center, motion)
        comparison = nominal.compare_points(moved, blur)
        distances, normals, *_ = comparison
        levers = ((moved - center).conj() * normals).imag
        limit = _OUTLIER_FACTOR * get_quantile(abs(distances), 0.85)
        weights = (1 + (distances / max(limit, _MIN_OUTLIER_DISTANCE * blur)) ** 2) ** -2
        weights *= weight_corners(comparison)
        jacobian = np.array([normals.real, normals.imag, levers])
        cofactors, gains = _invert_system(jacobian, weights)
        if not (has_angle := cofactors[2, 2] * weights.sum() < (_MIN_LEVER * radius) ** -2):
            jacobian[2] = 0
            cofactors, gains = _invert_system(jacobian, weights)
            cofactors[2, 2] = 0
        update = gains @ distances
        motion += update
        if math.hypot(*update[:2], radius * update[2]) < CONVERGED_STEP * blur:
            break
    comparison = comparison._replace(distances=distances - update @ jacobian)
    return OutlineFit(
        remove_motion(points, center, motion), comparison, motion, cofactors, gains, has_angle
    )


def remove_growth(nominal: NominalContour, fit: OutlineFit) -> np.ndarray:
    """Return the distances that remain if the piece may have any size."""
    distances, normals, *_ = fit.comparison
    radii = ((fit.points - nominal.center) * normals.conj()).real
    return distances - radii * (radii @ distances / (radii @ radii))


def measure_shape_error(nominal: NominalContour, fit: OutlineFit) -> float:
    """Return the distance that a quarter of the points exceed, whatever the piece's size."""
    return get_quantile(abs(remove_growth(nominal, fit)), 0.75)


def remove_motion(points: np.ndarray, center: complex, motion: np.ndarray) -> np.ndarray:
    dx, dy, angle = motion.tolist()
    return center + (points - (center + complex(dx, dy))) * complex(
        math.cos(angle), -math.sin(angle)
    )


def weight_corners(comparison: Comparison) -> np.ndarray:
    """A corner counts only where a contour has nothing else."""
    return np.where(comparison.allowances > 0, 0.01, 1)


def _invert_system(jacobian: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cofactors and the gains."""
    weighted = jacobian * weights
    cofactors = np.linalg.inv(weighted @ jacobian.T + _RIDGE)
    return cofactors, cofactors @ weighted


def get_quantile(values: np.ndarray, fraction: float) -> float:
    index = int(fraction * len(values))
    return float(np.partition(values, index)[index])
