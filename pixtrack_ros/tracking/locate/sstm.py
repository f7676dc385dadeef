"""SSTM: match a learned and an initial template in a predicted window, over a pool of scales."""

import math

import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size, find_peak
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.correlation import CorrelationFilter
from pixtrack_ros.tracking.locate.locator import LocatorResult
from pixtrack_ros.tracking.locate.scale_pool import ScalePool
from pixtrack_ros.tracking.settings import TrackerSettings

_POOL_CELLS_PER_SIDE = 13


class SstmLocator:
    def __init__(self, frame: Frame, warp: Warp, size: Size, settings: TrackerSettings) -> None:
        self._filter = CorrelationFilter(frame, warp, size, 1 - settings.template_memory)
        self._pool = ScalePool(frame, warp, size, settings.scale_step, _POOL_CELLS_PER_SIDE)
        self.window = self._filter.window

    def locate(self, frame: Frame, prediction: Warp) -> LocatorResult:
        """The score is the geometric mean of the response's peak and the pool's correlation."""
        x, y, peak = find_peak(self._compute_response(frame, prediction))
        (center_x, center_y), pitch = self._filter.center_cell, self._filter.pitch
        warp, correlation = self._pool.refine_warp(
            frame, prediction.translate((x - center_x) * pitch, (y - center_y) * pitch)
        )
        return LocatorResult(warp, min(math.sqrt(max(peak, 0) * correlation), 1.0))

    def update_model(self, frame: Frame, warp: Warp) -> None:
        self._filter.update_model(frame, warp)
        self._pool.update_model(frame, warp)

    def _compute_response(self, frame: Frame, prediction: Warp) -> np.ndarray:
        return self._filter.compute_response(frame, prediction)
