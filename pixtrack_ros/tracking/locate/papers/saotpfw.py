"""SAOTPFW as published (Luo, Du and Kong, 2015), and its baselines CBWH and plain mean shift."""

import math

import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size, compute_bounds
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.color_quantizer import ColorQuantizer
from pixtrack_ros.tracking.locate.locator import LocatorResult
from pixtrack_ros.tracking.settings import TrackerSettings

# Values from section 3.2.
_BIN_COUNT = 16**3
_SEARCH_MARGIN_PX = 7
_CONVERGENCE_THRESHOLD_PX = 0.15
_MAX_ITERATION_COUNT = 15
_ALPHA = 0.2
_BETA = 0.1
_MIN_BACKGROUND_SIMILARITY = 0.5  # A lower Bhattacharyya coefficient updates the background.

# Values that the paper does not specify.
_BACKGROUND_FACTOR = 3  # Size of the background region, relative to the box.
_HISTOGRAM_EPSILON = 1e-4  # Bounds the weight of a color that the candidate lacks.
_AREA_LIMITS = (0.05, 20.0)  # Relative to the initial area. Equation 21 can be negative.


def _compute_histogram(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = np.bincount(bins.ravel(), weights.ravel(), _BIN_COUNT)
    return counts / max(counts.sum(), 1e-12)


def _compute_bhattacharyya(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.sqrt(first * second).sum())


class _Patch:
    """The pixels of an axis-aligned box centered on a warp, with their offsets from the center."""

    def __init__(self, frame: Frame, quantizer: ColorQuantizer, warp: Warp, size: Size) -> None:
        inner_size = (size[0] - 2, size[1] - 2)  # `compute_bounds` rounds outward.
        left, top, right, bottom = compute_bounds(frame, Warp(warp.x, warp.y), inner_size, 0)
        self.colors = frame.read_region(left, top, right, bottom)
        self.bins = quantizer.compute_bins(self.colors)
        self.dx = np.arange(left, right) - warp.x
        self.dy = np.arange(top, bottom)[:, None] - warp.y
        self._size = size

    def make_kernel(self) -> np.ndarray:
        """Return the Epanechnikov kernel on the inscribed ellipse."""
        width, height = self._size
        return np.maximum(1 - (2 * self.dx / width) ** 2 - (2 * self.dy / height) ** 2, 0)

    def make_box_mask(self, size: Size) -> np.ndarray:
        return (np.abs(self.dx) < size[0] / 2) & (np.abs(self.dy) < size[1] / 2)

    def compute_salience(self) -> np.ndarray:
        """Return each bin's weight (equations 1 to 4)."""
        colors = self.colors.reshape(self.bins.size, -1).astype(np.float64)
        contrast = np.linalg.norm(colors - colors.mean(axis=0), axis=1)
        distance = np.hypot(self.dx, self.dy).ravel()
        centrality = distance.max() - distance
        salience = np.exp(contrast / max(contrast.sum(), 1e-12) + centrality / centrality.sum())
        return np.bincount(self.bins.ravel(), salience, _BIN_COUNT)


class MeanShiftLocator:
    def __init__(self, frame: Frame, warp: Warp, size: Size, settings: TrackerSettings) -> None:
        self._size, self._settings = size, settings
        self.window = (size[0] + 2 * _SEARCH_MARGIN_PX, size[1] + 2 * _SEARCH_MARGIN_PX)
        self._quantizer = ColorQuantizer(frame.read_all())
        patch = _Patch(frame, self._quantizer, warp, size)
        self._initial_histogram = _compute_histogram(patch.bins, patch.make_kernel())  # Equation 9.
        if settings.pixel_weights:
            self._initial_histogram *= patch.compute_salience()
        self._background, self._suppression = self._compute_background(frame, warp)
        self._build_model()
        self._initial_weight = self._previous_weight = self._compute_mean_weight(frame, warp)
        self._area_sum, self._frame_count, self._next_scale = 1.0, 1, 1.0

    def locate(self, frame: Frame, prediction: Warp) -> LocatorResult:
        warp = Warp(prediction.x, prediction.y, self._next_scale)
        width, height = self._compute_box_size(warp)
        window = width + 2 * _SEARCH_MARGIN_PX, height + 2 * _SEARCH_MARGIN_PX
        for _ in range(_MAX_ITERATION_COUNT):
            patch = _Patch(frame, self._quantizer, warp, window)
            weights, candidate = self._compute_weights(patch, (width, height))
            total = max(weights.sum(), 1e-12)
            dx, dy = (weights * patch.dx).sum() / total, (weights * patch.dy).sum() / total
            warp = warp.with_center(float(warp.x + dx), float(warp.y + dy))  # Equation 15.
            if math.hypot(dx, dy) < _CONVERGENCE_THRESHOLD_PX:
                break
        return LocatorResult(warp, min(_compute_bhattacharyya(self._model, candidate), 1.0))

    def update_model(self, frame: Frame, warp: Warp) -> None:
        if self._settings.scale_step:
            self._adapt_scale(frame, warp)
        background, suppression = self._compute_background(frame, warp)
        if _compute_bhattacharyya(self._background, background) < _MIN_BACKGROUND_SIMILARITY:
            # Equations 22 and 23.
            self._background = _BETA * self._background + (1 - _BETA) * background
            self._suppression = _BETA * self._suppression + (1 - _BETA) * suppression
            self._build_model()

    def _adapt_scale(self, frame: Frame, warp: Warp) -> None:
        """Equations 20 and 21."""
        weight, area = self._compute_mean_weight(frame, warp), warp.scale**2
        area_ratio = (
            _ALPHA * weight / self._initial_weight + (1 - _ALPHA) * weight / self._previous_weight
        )
        self._previous_weight = weight
        self._area_sum, self._frame_count = self._area_sum + area, self._frame_count + 1
        next_area = self._area_sum / self._frame_count + (area_ratio - 1) * area
        self._next_scale = math.sqrt(np.clip(next_area, *_AREA_LIMITS))

    def _build_model(self) -> None:
        """Equation 11, always from the first frame's histogram, so that the model cannot drift."""
        suppression = self._suppression if self._settings.background_weights else 1
        model = self._initial_histogram * suppression
        self._model = model / model.sum()

    def _compute_weights(self, patch: _Patch, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel's weight (equation 16) and the candidate's histogram (equation 5)."""
        kernel = patch.make_kernel()
        candidate = _compute_histogram(patch.bins, kernel * patch.make_box_mask(size))
        bin_weights = np.sqrt(self._model / (candidate + _HISTOGRAM_EPSILON))
        return bin_weights[patch.bins] * (kernel > 0), candidate

    def _compute_mean_weight(self, frame: Frame, warp: Warp) -> float:
        """Equations 18 and 19."""
        size = self._compute_box_size(warp)
        weights, _ = self._compute_weights(_Patch(frame, self._quantizer, warp, size), size)
        return max(float(weights.mean()), 1e-6)

    def _compute_background(self, frame: Frame, warp: Warp) -> tuple[np.ndarray, np.ndarray]:
        """Return the histogram around the box and each bin's suppression (equations 7 and 8)."""
        width, height = self._compute_box_size(warp)
        outer_size = _BACKGROUND_FACTOR * width, _BACKGROUND_FACTOR * height
        patch = _Patch(frame, self._quantizer, warp, outer_size)
        background = _compute_histogram(patch.bins, ~patch.make_box_mask((width, height)))
        is_nonzero = background > 0
        min_frequency = background.min(where=is_nonzero, initial=1.0)
        suppression = np.divide(
            min_frequency, background, out=np.ones(_BIN_COUNT), where=is_nonzero
        )
        return background, suppression

    def _compute_box_size(self, warp: Warp) -> Size:
        return self._size[0] * warp.scale, self._size[1] * warp.scale
