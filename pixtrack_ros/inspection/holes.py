"""Match measured holes to nominal ones, and fit them all at once. Points are complex, in meters."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from pixtrack_ros.inspection.fitting import CONVERGED_STEP, MAX_ITERATIONS, weight_corners
from pixtrack_ros.inspection.nominal import Comparison, NominalContour, compare_to_circles
from pixtrack_ros.inspection.polygons import Groups, to_rows

_RIDGE = 1e-9 * np.eye(3)  # A pinhole of two points then gets a large sigma, and no error.


class HoleFits(NamedTuple):
    """An entry for each of k holes that were found, or for each of their n points."""

    hole_indices: np.ndarray
    is_matched: np.ndarray
    """For each point of all measured holes: whether it is one of the n."""
    groups: Groups
    points: np.ndarray
    """Less their hole's shift."""
    comparison: Comparison
    """It includes the growth."""
    motions: np.ndarray
    """(k, 3): the x and y of the shift, and the growth along the normals."""
    cofactors: np.ndarray
    """(k, 3, 3): the covariance of a motion, for independent points of unit variance."""
    weighted_jacobian: np.ndarray
    """(n, 3)."""

    def solve_motions(self, distances: np.ndarray) -> np.ndarray:
        """Return the motions (k, 3) that `distances` (n) along the normals would cause."""
        sums = self.groups.compute_sums(self.weighted_jacobian * distances[:, None])
        return (self.cofactors @ sums[..., None])[..., 0]


class NominalHoles:
    def __init__(self, contours: list[NominalContour]) -> None:
        self.contours = contours
        self.centers = np.array([hole.center for hole in contours], complex)
        self.radii = np.array([hole.radius for hole in contours])
        self._mean_points = np.array([hole.points.mean() for hole in contours], complex)
        self._tree = cKDTree(to_rows(self._mean_points))

    def fit_holes(self, points: np.ndarray, groups: Groups, blur: float) -> HoleFits | None:
        """`groups` divides `points` into the measured holes. Returns None if none matches."""
        if not (self.contours and len(points)):
            return None
        mean_points = groups.compute_means(points)
        radii = groups.compute_means(abs(points - mean_points[groups.indices]))
        distances, hole_indices = self._tree.query(to_rows(mean_points))
        # A nominal hole takes the nearest measured one that overlaps it.
        order, is_used = np.argsort(distances), np.zeros(len(radii), bool)
        is_used[order[np.unique(hole_indices[order], return_index=True)[1]]] = True
        is_used &= distances < radii + self.radii[hole_indices]
        if not is_used.any():
            return None
        is_matched, hole_indices = is_used[groups.indices], hole_indices[is_used]
        points, groups = points[is_matched], Groups(groups.counts[is_used])
        shifts = mean_points[is_used] - self._mean_points[hole_indices]
        for _ in range(MAX_ITERATIONS):
            moved = points - shifts[groups.indices]
            comparison = self._compare_points(moved, groups, hole_indices, blur)
            jacobian = np.column_stack([to_rows(comparison.normals), np.ones(len(points))])
            weighted = jacobian * weight_corners(comparison)[:, None]
            cofactors = np.linalg.inv(
                groups.compute_sums(weighted[:, :, None] * jacobian[:, None]) + _RIDGE
            )
            fits = HoleFits(
                hole_indices, is_matched, groups, moved, comparison, shifts, cofactors, weighted
            )
            motions = fits.solve_motions(comparison.distances)
            updates = motions[:, 0] + 1j * motions[:, 1]
            shifts = shifts + updates
            if abs(updates).max() < CONVERGED_STEP * blur:
                break
        motions[:, :2], updates = to_rows(shifts), updates[groups.indices]
        distances = comparison.distances - (updates * comparison.normals.conj()).real
        comparison = comparison._replace(distances=distances)
        return fits._replace(points=moved - updates, comparison=comparison, motions=motions)

    def _compare_points(
        self, points: np.ndarray, groups: Groups, hole_indices: np.ndarray, blur: float
    ) -> Comparison:
        offsets = points - self.centers[hole_indices][groups.indices]
        comparison = compare_to_circles(offsets, groups, self.radii[hole_indices], blur)
        for hole_index, span in zip(hole_indices.tolist(), groups.slices, strict=True):
            if not (hole := self.contours[hole_index]).circle:
                for array, values in zip(
                    comparison, hole.compare_points(points[span], blur), strict=True
                ):
                    array[span] = values
        return comparison
