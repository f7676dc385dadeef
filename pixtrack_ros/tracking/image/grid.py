"""An image that is resampled on a square grid in template coordinates, and its edges."""

import functools
import math

import cv2
import numpy as np

from pixtrack_ros.tracking.image.pyramid import to_point_array
from pixtrack_ros.tracking.image.sampling import Size
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.sampling import BlurredImage


class Grid:
    """Points that are `step` template pixels apart, and cover `extent` with a margin of one."""

    def __init__(self, extent: Size | np.ndarray, step: float) -> None:
        self.step = step
        self._center = np.ceil(np.divide(extent, 2 * step)).astype(int) + 1
        x, y = (np.arange(-count, count + 1) * step for count in self._center)
        self.points = np.dstack(np.meshgrid(x, y))
        """(rows, columns, 2)."""
        self.shape = len(y), len(x)
        self.point_array = to_point_array(self.points)

    def find_cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and the columns that are nearest to template offsets (..., 2)."""
        cells = np.rint(points / self.step).astype(int) + self._center
        cells = np.minimum(np.maximum(cells, 0), 2 * self._center)
        return cells[..., 1], cells[..., 0]

    def compute_distances(self, is_source: np.ndarray) -> np.ndarray:
        """Return each cell's distance from the nearest source cell, in template pixels."""
        distances = cv2.distanceTransform((~is_source).view(np.uint8), cv2.DIST_L2, 3)
        return distances.clip(0, sum(self.shape)) * self.step


class GridImage:
    def __init__(self, grid: Grid, image: BlurredImage, warp: Warp) -> None:
        self.grid, self.source, self.warp = grid, image, warp
        self.values = image.sample_points(warp, grid.point_array)
        self.dx, self.dy = (
            cv2.Scharr(self.values, cv2.CV_32F, order, 1 - order, scale=1 / 32) for order in (1, 0)
        )
        self.slopes = cv2.magnitude(self.dx, self.dy)
        """In gray levels per step."""

    @functools.cached_property
    def is_edge(self) -> np.ndarray:
        """Whether the slope is a maximum along the gradient, however small."""
        factor = 2e4 / (float(self.slopes.max()) + 1e-20)
        dx, dy = ((component * factor).astype(np.int16) for component in (self.dx, self.dy))
        return cv2.Canny(dx, dy, 1, 1, L2gradient=True) > 0

    def get_normals(self, is_selected: np.ndarray) -> np.ndarray:
        """Return (n, 2) unit vectors from dark to bright."""
        gradients = np.column_stack([self.dx[is_selected], self.dy[is_selected]])
        return gradients / self.slopes[is_selected][:, None]


def make_rays(points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return (4, n): the x and y of each of `points` (n, 2), and of that point plus its step."""
    return np.concatenate([to_point_array(points), to_point_array(points + steps)])


def compute_reference_magnitude(magnitudes: np.ndarray) -> float:
    """Return a typical strong gradient: the 90th percentile of those over 1/4 of the maximum."""
    return float(np.percentile(magnitudes[magnitudes >= magnitudes.max() / 4], 90)) + 1e-20


def compute_slope_noise(noise_sigma: float, blur: float) -> float:
    """Return the sigma of a slope, per pixel, in white noise that is blurred by sigma `blur`."""
    return noise_sigma / (math.sqrt(8 * math.pi) * blur**2)
