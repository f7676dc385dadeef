"""SAOTPFW's pixel weights, which depend on a pixel's color and on its position in the box.

The box is a grid of blocks, each with its own color histogram.
"""

import math

import cv2
import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size, sample_patch
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.features import sum_likelihoods
from pixtrack_ros.tracking.locate.color_quantizer import ColorQuantizer
from pixtrack_ros.tracking.locate.frame_cache import FrameCache
from pixtrack_ros.tracking.locate.locator import INITIAL_MODEL_WEIGHT

_SAMPLES_PER_SIDE = 56  # Of a square window.
_PADDING = 1.6  # Window size minus box size, in units of sqrt(width * height).
_BLOCKS_PER_SIDE = 4
_POOLED_WEIGHT = 0.2  # Weight of the whole box's histogram in each block's histogram.
_LEARNING_RATE = 0.11
_LEVEL_COUNT = 10  # Per channel. The paper's 16 levels leave too few samples per bin.
_UPDATE_PERIOD = 2  # In calls of `update_model`.


class ColorWeights:
    """Pairs are (x, y). A flat bin indexes the concatenated histograms of all blocks."""

    def __init__(self, frame: Frame, warp: Warp, size: Size) -> None:
        self._quantizer = ColorQuantizer(frame.read_all(), _LEVEL_COUNT)
        self._update_count = 0
        padding = _PADDING * math.sqrt(size[0] * size[1])
        nominal_pitch = math.sqrt((size[0] + padding) * (size[1] + padding)) / _SAMPLES_PER_SIDE
        block_extent = np.divide(size, _BLOCKS_PER_SIDE)
        block_size = np.maximum(np.rint(block_extent / nominal_pitch), 1).astype(int)
        self.pitch = block_extent / block_size
        """Sample spacing, in template pixels."""
        self.center_cell = np.maximum(np.rint(padding / 2 / self.pitch), 1).astype(int)
        """The response's cell for zero shift, which equals the box's margin in samples."""
        self._block_size = tuple(block_size.tolist())
        self._grid_size = tuple((_BLOCKS_PER_SIDE * block_size + 2 * self.center_cell).tolist())
        self.window = tuple((self.pitch * self._grid_size).tolist())
        self._build_box_tables()
        self._cache = FrameCache()
        self._block_histograms, self._window_histogram = self._compute_histograms(frame, warp)
        self._initial_term = INITIAL_MODEL_WEIGHT * self._block_histograms
        self._update_likelihood()

    def compute_response(self, frame: Frame, prediction: Warp) -> np.ndarray:
        """Return the box's mean weight for each shift: the density that mean shift maximizes."""
        bins = self._sample_bins(frame, prediction)
        self._cache.store_entry(frame, prediction, bins)
        weights = sum_likelihoods(bins, self._likelihoods, *self._block_size)
        means = cv2.blur(weights, self._block_size, anchor=(0, 0))
        return means[: 2 * self.center_cell[1] + 1, : 2 * self.center_cell[0] + 1]

    def update_model(self, frame: Frame, warp: Warp) -> None:
        self._update_count += 1
        if self._update_count % _UPDATE_PERIOD == 0:
            block_histograms, window_histogram = self._compute_histograms(frame, warp)
            cv2.accumulateWeighted(block_histograms, self._block_histograms, _LEARNING_RATE)
            cv2.accumulateWeighted(window_histogram, self._window_histogram, _LEARNING_RATE)
            self._update_likelihood()

    def _build_box_tables(self) -> None:
        """For each sample in the box: its block's first flat bin, and its weight in the block."""
        width, height = self._block_size
        y, x = np.indices((_BLOCKS_PER_SIDE * height, _BLOCKS_PER_SIDE * width))
        block_indices = ((y // height) * _BLOCKS_PER_SIDE + x // width).ravel()
        u, v = (2 * x + 1) / x.shape[1] - 1, (2 * y + 1) / y.shape[0] - 1
        kernel = 1 - (u * u + v * v).ravel() / 2  # Epanechnikov (equation 9).
        block_sums = np.bincount(block_indices, kernel)
        self._sample_weights = kernel / block_sums[block_indices]
        self._sample_bin_offsets = block_indices * self._quantizer.bin_count
        self._block_weights = (block_sums / kernel.sum()).astype(np.float32)

    def _update_likelihood(self) -> None:
        """p(color | block) / (p(color | block) + p(color | window)), which replaces equation 8."""
        blocks = self._initial_term + (1 - INITIAL_MODEL_WEIGHT) * self._block_histograms
        blocks = (1 - _POOLED_WEIGHT) * blocks + _POOLED_WEIGHT * self._block_weights.dot(blocks)
        likelihoods = blocks / (blocks + (self._window_histogram + 1e-4))
        self._likelihoods = np.multiply(likelihoods.T, self._block_weights, order="C")

    def _sample_bins(self, frame: Frame, warp: Warp) -> np.ndarray:
        return self._quantizer.compute_bins(sample_patch(frame, warp, self.window, self._grid_size))

    def _get_window_bins(self, frame: Frame, warp: Warp) -> tuple[np.ndarray, int, int]:
        """Return the bins of a window around `warp`, and the box's left and top in that window.

        The cached search window is reused if `warp` is within half the margin of its center.
        """
        margin_x, margin_y = self.center_cell.tolist()
        if cached := self._cache.get_entry(frame):
            dx, dy = map(round, (cached.warp.offset_to(warp) / self.pitch).tolist())
            if abs(dx) <= margin_x / 2 and abs(dy) <= margin_y / 2:
                return cached.features, margin_x + dx, margin_y + dy
        return self._sample_bins(frame, warp), margin_x, margin_y

    def _compute_histograms(self, frame: Frame, warp: Warp) -> tuple[np.ndarray, np.ndarray]:
        """Return the normalized histograms of the blocks (n, bins) and of the window (1, bins)."""
        bins, left, top = self._get_window_bins(frame, warp)
        bin_count = self._quantizer.bin_count
        width, height = (_BLOCKS_PER_SIDE * length for length in self._block_size)
        flat_bins = bins[top : top + height, left : left + width].ravel() + self._sample_bin_offsets
        blocks = np.bincount(flat_bins, self._sample_weights, _BLOCKS_PER_SIDE**2 * bin_count)
        window = np.bincount(bins.ravel(), minlength=bin_count) / bins.size
        return (
            blocks.reshape(-1, bin_count).astype(np.float32),
            window.reshape(1, -1).astype(np.float32),
        )
