"""Edge points in template coordinates, and their counterparts in an image.

A counterpart is the nearest edge along the point's normal that has the same direction and polarity.
A contour is a connected set of edge points. Distances are in steps, which equal the image's blur.
"""

import functools
import math

import cv2
import numpy as np

from pixtrack_ros.tracking.image.grid import Grid, GridImage, make_rays
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.contours import measure_distances
from pixtrack_ros.tracking.kernels.sampling import BlurredImage

MIN_FEATURE_STEPS = 4.5
"""A contour that is less across may be dust."""

_MIN_RELATIVE_SLOPE = 0.25  # Of the expected slope. A weaker edge is no counterpart.
_GAP_KERNEL = np.ones((2, 2), np.uint8)  # It bridges a gap of one cell.
_MAX_OPENNESS = 0.4  # The length of a closed contour's mean normal.


class EdgeSet:
    def __init__(
        self, grid: Grid, points: np.ndarray, normals: np.ndarray, slopes: np.ndarray
    ) -> None:
        """`points` and `normals` are (n, 2), and `slopes` are in gray levels per step."""
        self.grid, self.points, self.normals = grid, points, normals
        self.slopes = np.ascontiguousarray(slopes, np.float32)

    @functools.cached_property
    def _rays(self) -> np.ndarray:
        return make_rays(self.points, self.grid.step * self.normals)

    @staticmethod
    def from_image(image: GridImage, is_selected: np.ndarray) -> "EdgeSet":
        """Return the edges among the selected cells, at their sub-pixel positions."""
        grid, is_edge = image.grid, image.is_edge & is_selected
        points, normals = grid.points[is_edge], image.get_normals(is_edge)
        edges = EdgeSet(grid, points, normals, image.slopes[is_edge])
        distances = edges.measure_shifts(image.source, image.warp, 1.0, 1.0)
        points = points + grid.step * distances[:, None] * normals
        return EdgeSet(grid, points, normals, edges.slopes).select(abs(distances) < 1)

    def __len__(self) -> int:
        return len(self.slopes)

    def select(self, indices: np.ndarray) -> "EdgeSet":
        return EdgeSet(self.grid, self.points[indices], self.normals[indices], self.slopes[indices])

    def transform(self, rows: np.ndarray) -> "EdgeSet":
        """Apply a 2x3 matrix that nearly preserves lengths. It may be a reflection."""
        points, normals = self.points @ rows[:, :2].T + rows[:, 2], self.normals @ rows[:, :2].T
        return EdgeSet(self.grid, points, normals, self.slopes)

    def match_offsets(
        self, image: BlurredImage, warp: Warp, gain: float, offsets: np.ndarray
    ) -> np.ndarray:
        """Return the fraction of the points that are found at each of `offsets`, in steps."""
        points = (self.points + offsets[:, None] * self.grid.step).reshape(-1, 2)
        normals, slopes = (
            np.tile(self.normals, (len(offsets), 1)),
            np.tile(self.slopes, len(offsets)),
        )
        is_found = EdgeSet(self.grid, points, normals, slopes).find_counterparts(
            image, warp, gain, 1.0
        )
        return is_found.reshape(len(offsets), -1).mean(axis=1)

    def measure_shifts(
        self, image: BlurredImage, warp: Warp, gain: float, max_distance: float
    ) -> np.ndarray:
        """Return the signed distance to each counterpart, if that is within `max_distance`.

        Otherwise it is at least `max_distance`, and under `NOT_FOUND` only if the counterpart's
        flank reaches that near. `gain` is the image's relative contrast.
        """
        if not len(self):
            return np.zeros(0, np.float32)
        min_gain, radius = _MIN_RELATIVE_SLOPE * gain, math.ceil(max_distance - 0.5)
        return measure_distances(image, warp, self._rays, self.slopes, min_gain, radius)

    def find_counterparts(
        self, image: BlurredImage, warp: Warp, gain: float, tolerance: float
    ) -> np.ndarray:
        """Return whether each point has a counterpart within `tolerance`."""
        return abs(self.measure_shifts(image, warp, gain, tolerance)) < tolerance

    def is_closed(self, indices: np.ndarray, max_openness: float = _MAX_OPENNESS) -> bool:
        return math.hypot(*self.normals[indices].sum(axis=0)) < max_openness * len(indices)

    def compute_width(self, indices: np.ndarray) -> float:
        """Return 4·area / perimeter of a closed contour, in template pixels: a disc's diameter."""
        offsets = self.points[indices] - self.points[indices].mean(axis=0)
        return 2 * abs(float(np.vdot(offsets, self.normals[indices]))) / len(indices)

    def mark_cells(self) -> np.ndarray:
        is_marked = np.zeros(self.grid.shape, bool)
        is_marked[self.grid.find_cells(self.points)] = True
        return is_marked

    def split_contours(self, min_extent: float) -> list[np.ndarray]:
        """Return the point indices of each contour that is at least `min_extent` steps across."""
        if len(self) < min_extent:
            return []
        cells, marks = self.grid.find_cells(self.points), np.zeros(self.grid.shape, np.uint8)
        marks[cells] = 1
        labels = cv2.connectedComponents(cv2.dilate(marks, _GAP_KERNEL))[1][cells]
        is_long = np.bincount(labels) > min_extent / 2
        contours = ((labels == label).nonzero()[0] for label in is_long.nonzero()[0])
        return [indices for indices in contours if self._compute_extent(indices) >= min_extent]

    def _compute_extent(self, indices: np.ndarray) -> float:
        return (
            2 * cv2.minEnclosingCircle(self.points[indices].astype(np.float32))[1] / self.grid.step
        )
