"""SSTM as published (Chen and Song, 2022), and its baseline, plain template matching."""

import cv2
import numpy as np

from pixtrack_ros.tracking.image.frame import Frame, to_gray
from pixtrack_ros.tracking.image.sampling import Size, compute_bounds, sample_patch
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.locator import LocatorResult
from pixtrack_ros.tracking.settings import TrackerSettings

_MIN_TEMPLATE_SIDE_PX = 4


class PixelTemplateLocator:
    def __init__(self, frame: Frame, warp: Warp, size: Size, settings: TrackerSettings) -> None:
        self._size, self._settings = size, settings
        self.window = (2 * size[0], 2 * size[1])  # Section 2.3.2.
        self._initial_template = self._template = self._sample_template(frame, warp)
        step = settings.scale_step
        self._scale_factors = (1.0, 1 - step, 1 + step) if step else (1.0,)  # Equation 1.

    def locate(self, frame: Frame, prediction: Warp) -> LocatorResult:
        region = compute_bounds(frame, prediction, self.window, 0)
        if self._settings.whole_frame:
            region = (0, 0, frame.size[0], frame.size[1])
        window = to_gray(frame.read_region(*region)).astype(np.float32)
        templates = [self._template, self._initial_template]
        if self._settings.template_memory == 1:  # The two are equal.
            templates = [self._initial_template]
        best = LocatorResult(prediction, 0.0)
        for factor in self._scale_factors:
            scale = prediction.scale * factor
            width, height = size = tuple(round(side * scale) for side in self._size)
            exceeds_window = width > window.shape[1] or height > window.shape[0]
            if exceeds_window or min(size) < _MIN_TEMPLATE_SIDE_PX:
                continue
            losses = [  # Equation 12.
                cv2.matchTemplate(window, cv2.resize(template, size), cv2.TM_SQDIFF_NORMED)
                for template in templates
            ]
            loss, _, (x, y), _ = cv2.minMaxLoc(np.array(losses).mean(axis=0))
            if 1 - loss > best.score:
                center = region[0] + x + (width - 1) / 2, region[1] + y + (height - 1) / 2
                best = LocatorResult(Warp(*center, scale), 1 - loss)
        return best

    def update_model(self, frame: Frame, warp: Warp) -> None:
        """Equation 2."""
        memory = self._settings.template_memory
        self._template = memory * self._template + (1 - memory) * self._sample_template(frame, warp)

    def _sample_template(self, frame: Frame, warp: Warp) -> np.ndarray:
        patch_size = round(self._size[0]), round(self._size[1])
        return to_gray(sample_patch(frame, warp, self._size, patch_size)).astype(np.float32)
