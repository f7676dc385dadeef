"""SAOTPFW: find the peak of the color weights, then adapt the scale."""

import math

import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size, find_peak
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.color_weights import ColorWeights
from pixtrack_ros.tracking.locate.locator import LocatorResult
from pixtrack_ros.tracking.locate.scale_pool import ScalePool
from pixtrack_ros.tracking.settings import TrackerSettings

_DISTANCE_PENALTY = 0.15  # k in the prior exp(-k·d²), with d in units of sqrt(width * height).
# The paper's scale rule is sensitive to illumination. A coarse SSTM pool replaces it, and runs on
# every second call of `locate`.
_POOL_CELLS_PER_SIDE = 7


class SaotpfwLocator:
    def __init__(self, frame: Frame, warp: Warp, size: Size, settings: TrackerSettings) -> None:
        self._color_weights = ColorWeights(frame, warp, size)
        self._pool = ScalePool(frame, warp, size, settings.scale_step, _POOL_CELLS_PER_SIDE)
        self.window = self._color_weights.window
        self._is_pool_active = False
        (radius_x, radius_y), pitch = self._color_weights.center_cell, self._color_weights.pitch
        y, x = np.ogrid[-radius_y : radius_y + 1, -radius_x : radius_x + 1]
        distance = np.hypot(x * pitch[0], y * pitch[1]) / math.sqrt(size[0] * size[1])
        self._position_prior = np.exp(-_DISTANCE_PENALTY * distance**2).astype(np.float32)

    def locate(self, frame: Frame, prediction: Warp) -> LocatorResult:
        weights = self._color_weights
        x, y, peak = find_peak(weights.compute_response(frame, prediction) * self._position_prior)
        shift = ((x, y) - weights.center_cell) * weights.pitch
        warp = prediction.translate(*shift.tolist())
        self._is_pool_active = not self._is_pool_active
        if self._is_pool_active:
            warp = self._pool.refine_warp(frame, warp).warp
        return LocatorResult(warp, min(max(2 * peak - 0.5, 0.0), 1.0))

    def update_model(self, frame: Frame, warp: Warp) -> None:
        self._color_weights.update_model(frame, warp)
        if self._is_pool_active:
            self._pool.update_model(frame, warp)
