"""Pose proposals, from a coarse-to-fine correlation of the image's gradients with the template's.

A cell is one pixel of the downsampled image. A feature is a cell on one of the template's edges,
with its gradient's direction. A pose's response is the mean projection of the image's saturated
gradients on its features. The coarse stage bounds the responses of 2x2 positions at once, with a
subset of the features. The fine stage evaluates the peaks of that bound.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.tracking.image.grid import compute_reference_magnitude
from pixtrack_ros.tracking.image.pyramid import ImagePyramid, Region
from pixtrack_ros.tracking.image.template import Template
from pixtrack_ros.tracking.kernels.proposals import (
    pool_projections,
    refine_peaks,
    saturate_field,
    sum_features,
)
from pixtrack_ros.tracking.kernels.sampling import BlurredImage
from pixtrack_ros.tracking.kernels.score import compute_gradients

# The box's size in cells: its geometric-mean side, its shorter side, and its diagonal.
_SIDE_CELLS, _MIN_SHORT_SIDE_CELLS, _MAX_DIAGONAL_CELLS = 24, 5, 64
_MIN_CELL_PX, _MAX_COARSENING = 1.6, 1.8  # A small target's cells grow by up to this factor.
_BLUR_CELLS = 0.5
_ANGLE_STEP_CELLS = 1.5  # The displacement of the outermost edges between consecutive angles.
_FEATURE_COUNT, _COARSE_STRIDE = 144, 3  # The coarse stage takes every third feature.
_MAX_TILE_SIZE = 256  # Cells. A larger image is correlated in tiles, to bound time and memory.
# The gradient magnitude that saturates to 1/2, as a fraction of the reference magnitude.
_FEATURE_HALF_SATURATION, _IMAGE_HALF_SATURATION = 0.4, 0.15
_TEXTURE_RATIO = 8.0  # The half saturation is at most this multiple of the image's median gradient.
_MIN_RESPONSE = 0.25  # The response to the template itself is 1.
_MAX_PEAKS_PER_TILE, _MAX_ANGLES_PER_PEAK = 512, 6
_MIN_ANGLE_RESPONSE = 0.75  # Of the highest response at the same peak.
_NEIGHBOR_KERNEL = np.ones((3, 3), np.uint8)


class Features(NamedTuple):
    """The template's features as complex numbers x + iy, in template pixels."""

    positions: np.ndarray
    directions: np.ndarray
    """Scaled so that the response to the template is 1."""
    cell_size: float
    half_saturation: float
    """For the image's gradients, in gray levels per cell."""

    @staticmethod
    def from_template(template: Template) -> "Features":
        diagonal = math.hypot(*template.extent)
        cell_size = min(template.side / _SIDE_CELLS, min(template.size) / _MIN_SHORT_SIDE_CELLS)
        cell_size = max(cell_size, diagonal / _MAX_DIAGONAL_CELLS, 1.0)
        columns, rows = (math.ceil(length / cell_size / 2) * 2 + 1 for length in template.extent)
        points = (np.mgrid[:columns, :rows].T - (columns // 2, rows // 2)) * cell_size
        is_in_box = (abs(points) <= np.divide(template.extent, 2) + cell_size / 4).all(axis=2)
        mask = (is_in_box & template.is_visible(points, 0.7 * cell_size)).astype(np.float32, "C")
        image = template.make_blurred_image(_BLUR_CELLS * cell_size, is_cubic=False)
        field = _sample_gradients(image, points[0, 0] + template.patch_warp[:2], cell_size, mask)

        gradients = (field[0] + 1j * field[1]).ravel()
        magnitudes = abs(gradients) + 1e-20
        relative = magnitudes / compute_reference_magnitude(magnitudes)
        # Sampling cells in proportion to their weight gives features of equal weight.
        weights = np.cumsum(relative**2 / (relative**2 + _FEATURE_HALF_SATURATION**2))
        quantiles = (np.arange(_FEATURE_COUNT) + 0.5) / _FEATURE_COUNT
        cells = np.searchsorted(weights, quantiles * weights[-1])
        response = np.sum(relative[cells] / (relative[cells] + _IMAGE_HALF_SATURATION))
        return Features(
            (points @ (1, 1j)).ravel()[cells],
            gradients[cells] / magnitudes[cells] / response,
            cell_size,
            _IMAGE_HALF_SATURATION * compute_reference_magnitude(magnitudes),
        )

    def apply_shape(self, shape: complex) -> "Features":
        """Return them under a warp whose stretch + i·skew is `shape`."""
        isotropic = math.hypot(1, abs(shape))
        directions = isotropic * self.directions - shape * self.directions.conj()
        return self._replace(
            positions=isotropic * self.positions + shape * self.positions.conj(),
            directions=directions * abs(self.directions / directions),
        )

    def compute_cell_size(self, scale: float) -> float:
        """In frame pixels. After the blur of a lens, smaller cells would add little but cost."""
        cell_size = self.cell_size * scale
        return max(cell_size, min(_MAX_COARSENING * cell_size, _MIN_CELL_PX), 1.0)

    def make_angles(self, scale: float) -> np.ndarray:
        """Return evenly spaced angles from 0, a multiple of four."""
        radius = np.sort(abs(self.positions))[-_FEATURE_COUNT // 20] * scale
        step_count = math.tau * radius / self.compute_cell_size(scale) / _ANGLE_STEP_CELLS
        return np.linspace(0, math.tau, 4 * math.ceil(step_count / 4 + 1e-9), endpoint=False)


class ProposalGenerator:
    """For one search: of `region`, at one `scale` and some `angles`."""

    def __init__(
        self, features: Features, region: Region, scale: float, angles: np.ndarray
    ) -> None:
        self._region, self._scale, self._angles = region, scale, angles
        self._cell_size = cell_size = features.compute_cell_size(scale)
        self._half_saturation = features.half_saturation
        self._size = [
            max(round((region[2 + axis] - region[axis]) / cell_size), 1) for axis in (0, 1)
        ]
        self._tile_size = [
            2 * math.ceil(length / math.ceil(length / _MAX_TILE_SIZE) / 2) for length in self._size
        ]
        self.tiles = [
            (column, row)
            for row in range(0, self._size[1], self._tile_size[1])
            for column in range(0, self._size[0], self._tile_size[0])
        ]
        """The first cell of each."""

        # A tile's field has a margin for the features, and one cell more for the fine stage.
        self._margin = math.ceil(abs(features.positions).max() * scale / cell_size) + 1
        self._shape = height, width = [
            size + 2 * self._margin + 3 for size in self._tile_size[::-1]
        ]
        rotations = np.exp(1j * angles)[:, None]
        positions = features.positions * rotations * (scale / cell_size)
        x, y = (
            np.rint(axis).astype(np.intc) + self._margin
            for axis in (positions.real, positions.imag)
        )
        directions = features.directions * rotations
        self._offsets = (y - 1) * width + x - 1
        self._directions = np.array([directions.real, directions.imag], np.float32)
        # For the coarse stage: where each feature's run starts in the planes of `pool_projections`.
        x, y, directions = (array[:, 1::_COARSE_STRIDE] for array in (x, y, directions))
        plane = np.rint(np.angle(directions) * (8 / math.tau)).astype(np.intc) % 8
        plane = 4 * plane + 2 * (y % 2) + x % 2
        self._starts = np.ascontiguousarray(
            (plane * (height // 2) + y // 2) * (width // 2) + x // 2
        )
        self._zero_bound = x.shape[1] * 31.5 / 16
        """The result of `sum_features` for a response of 0."""
        self._bound_gain = float(abs(features.directions).sum()) / self._zero_bound

    def propose_poses(self, pyramid: ImagePyramid, tile: tuple[int, int]) -> np.ndarray:
        """Return rows of x, y, scale, angle and response."""
        field = self._sample_field(pyramid, tile)
        rows, columns, bounds = self._find_peaks(field)
        width = self._shape[1]
        cells = (2 * (rows * width + columns)).astype(np.intc)[:, None]
        poses: set[tuple[float, int, int]] = set()  # Several peaks may move to one pose.
        for maxima in refine_peaks(field, self._offsets, self._directions, cells, bounds):
            maxima = sorted(maxima, reverse=True)[:_MAX_ANGLES_PER_PEAK]
            threshold = max(_MIN_ANGLE_RESPONSE * maxima[0][0], _MIN_RESPONSE)
            poses.update(pose for pose in maxima if pose[0] >= threshold)
        responses, cells, angles = np.array(sorted(poses)).reshape(-1, 3).T
        x, y = self._locate_cell(tile[0] + cells % width - 1, tile[1] + cells // width - 1)
        scales = np.full(len(poses), self._scale)
        return np.column_stack([x, y, scales, self._angles[angles.astype(int)], responses])

    def _sample_field(self, pyramid: ImagePyramid, tile: tuple[int, int]) -> np.ndarray:
        """Return the saturated gradients of `tile` and its margin: zero outside the region."""
        (height, width), cell_size = self._shape, self._cell_size
        column, row = tile[0] - self._margin, tile[1] - self._margin
        mask = np.zeros(self._shape, np.float32)
        mask[max(-row, 0) : self._size[1] - row, max(-column, 0) : self._size[0] - column] = 1
        start = self._locate_cell(column - 3, row - 3)
        end = self._locate_cell(column + width + 3, row + height + 3)
        region = int(start[0]), int(start[1]), int(end[0]), int(end[1])
        image = pyramid.blur_region(region, _BLUR_CELLS * cell_size, is_cubic=False)
        field = _sample_gradients(image, self._locate_cell(column, row), cell_size, mask)
        # A drawing has far more contrast than the part, so the image's own texture limits the knee.
        gradients = abs(field[:, ::4, ::4][:, mask[::4, ::4] > 0]).ravel()
        median = np.partition(np.append(gradients, 0), len(gradients) // 2)[len(gradients) // 2]
        limit = max(_TEXTURE_RATIO * float(median), self._half_saturation / 64)
        saturate_field(field, min(self._half_saturation, limit))
        return field

    def _find_peaks(self, field: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows and columns, in blocks, of the highest local maxima of the bound.

        Also return their bounds (peaks, angles).
        """
        stride, (column_count, row_count) = self._shape[1] // 2, np.floor_divide(self._tile_size, 2)
        length = (row_count - 1) * stride + column_count
        bounds = sum_features(pool_projections(field).ravel(), self._starts, length)
        maxima = np.zeros(row_count * stride, np.uint8)
        bounds.max(axis=0, out=maxima[:length])
        maxima = maxima.reshape(row_count, stride)[:, :column_count]
        is_peak = maxima == cv2.dilate(maxima, _NEIGHBOR_KERNEL)
        is_peak &= maxima >= int(self._zero_bound + _MIN_RESPONSE / self._bound_gain)
        rows, columns = is_peak.nonzero()
        highest = np.argsort(~maxima[rows, columns], kind="stable")[:_MAX_PEAKS_PER_TILE]
        rows, columns = rows[highest], columns[highest]
        peak_bounds = bounds.T[rows * stride + columns] - self._zero_bound
        return rows, columns, peak_bounds.astype(np.float32, "C")

    def _locate_cell(self, column: "int | np.ndarray", row: "int | np.ndarray") -> np.ndarray:
        """Return the frame's x and y at the center of a cell, or of arrays of them."""
        (left, top, _, _), cell_size = self._region, self._cell_size
        return np.array([left + (column + 0.5) * cell_size, top + (row + 0.5) * cell_size]) - 0.5


def _sample_gradients(
    image: BlurredImage, origin: np.ndarray, cell_size: float, mask: np.ndarray
) -> np.ndarray:
    """Return the gradients on a grid of the shape of `mask`, starting at the pixel `origin`."""
    step = cell_size / image.stride
    x, y = (origin - cell_size - (image.left, image.top)) / image.stride
    values = cv2.warpAffine(
        image.pixels,
        np.array([[step, 0, x], [0, step, y]]),
        (mask.shape[1] + 2, mask.shape[0] + 2),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return compute_gradients(values, mask)
