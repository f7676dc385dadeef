"""Tell an edge that is hidden from one that the part lacks, by the gray levels beside it."""

import numpy as np

from pixtrack_ros.tracking.fit.fitter import Fit
from pixtrack_ros.tracking.image.pyramid import to_point_array
from pixtrack_ros.tracking.image.template import is_on_image
from pixtrack_ros.tracking.verify.coverage import CoverageModel

_OUTLINE_STEPS = 5.0  # The outline's edges lie this near to the outside of the silhouette.
_SIDE_STEPS = 3.0  # From an edge to where its blur has nearly ended.
_MAX_MOVED_STEPS = 6.0  # A feature that is found within this distance has moved, and is not hidden.
_MIN_CHANGE = 0.6  # Of a gray level that counts as changed, in slopes of the edge.
_CLIPPED_FRACTION = 0.99999  # Of the highest gray level. Only saturated pixels have no noise.
_MIN_DARKER_FRACTION = 0.2  # Of the edges, which glare leaves clearly unsaturated.


class OcclusionTest:
    def __init__(self, model: CoverageModel) -> None:
        self._model, edges = model, model.counted
        self.is_outline = np.zeros(len(edges), bool)
        """Whether each counted edge lies on the silhouette."""
        self._outward = edges.normals
        if silhouette := model.template.silhouette:
            grid, is_inside = silhouette.foreground.grid, silhouette.is_inside
            depths = grid.compute_distances(~is_inside) - grid.compute_distances(is_inside)
            behind, center, ahead = (
                depths[grid.find_cells(edges.points + distance * grid.step * edges.normals)]
                for distance in (-2, 0, 2)
            )
            self.is_outline = center < _OUTLINE_STEPS * grid.step
            self._outward = np.where((ahead > behind)[:, None], -edges.normals, edges.normals)
        offsets = self._outward * (_SIDE_STEPS * edges.grid.step)
        self._points = to_point_array(np.array([edges.points - offsets, edges.points + offsets]))
        self._taught = model.image.source.sample_points(model.image.warp, self._points)
        """(2, n): the gray levels inside and outside of each edge."""

    def is_clipped(self, fit: Fit, indices: np.ndarray) -> bool:
        """Whether glare saturates these edges. Unlike a cover, it need not cross the outline."""
        values = fit.image.sample_points(fit.warp, self._points).max(axis=0)
        is_clipped = values[indices] > _CLIPPED_FRACTION * values.max()
        # An overexposed part is saturated all over, and so is a hole that it lacks.
        is_local = np.quantile(values, _MIN_DARKER_FRACTION) < 0.95 * values.max()
        return bool(is_local and is_clipped.mean() > 0.5)

    def find_hidden(self, fit: Fit, indices: np.ndarray, is_new_outline: bool) -> np.ndarray:
        """Return which of a feature's edges may be hidden. `indices` are in the counted edges.

        A cover, a shadow or glare changes a feature's surroundings too. So does another outline,
        which shows the table or the part on both sides. `is_new_outline` tests for that as well.
        """
        edges = self._model.counted.select(indices)
        x, y = fit.warp.project_points(edges.points).T
        is_outside = ~is_on_image(x, y, fit.image_size, edges.grid.step * fit.warp.scale)
        is_moved = edges.find_counterparts(fit.image, fit.warp, 2 * fit.gain, _MAX_MOVED_STEPS)
        if is_moved.mean() > 0.9:
            return is_outside
        values = fit.image.sample_points(fit.warp, self._points) / fit.gain
        values -= np.median(values[0] - self._taught[0])
        table_change = (
            np.median((values[1] - self._taught[1])[self.is_outline]) if is_new_outline else 0
        )
        values, taught = values[:, indices], self._taught[:, indices]
        min_changes = _MIN_CHANGE * edges.slopes
        if is_new_outline:
            part, table = taught[0], taught[1] + table_change
            changes = np.minimum(abs(values - part).max(axis=0), abs(values - table).max(axis=0))
            is_cover = (changes > min_changes) & (abs(values[0] - values[1]) < min_changes)
            is_cover |= (
                np.minimum(abs(values - part), abs(values - table)).min(axis=0) > min_changes
            )
            return is_outside | is_cover | (abs(part - table) < 2 * min_changes)
        offsets = edges.points - edges.points.mean(axis=0)
        is_inward = (offsets * self._outward[indices]).sum(axis=1) < 0
        return is_outside | (np.where(is_inward, *abs(values - taught)) > min_changes)
