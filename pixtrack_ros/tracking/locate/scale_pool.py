"""SSTM's scale pool with parabolic interpolation, alternating with pools of angle and stretch."""

import itertools
import math

import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size, interpolate_peak
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.features import FeatureSampler
from pixtrack_ros.tracking.locate.frame_cache import FrameCache
from pixtrack_ros.tracking.locate.locator import LocatorResult

_CONTEXT_FACTOR = 1.6  # Patch size over box size, to include the outline: the best cue to scale.
_LEARNING_RATE = 0.04
_INITIAL_MODEL_WEIGHT = 0.1
_ANGLE_STEP = 0.1  # Radians.
_STRETCH_STEP, _MAX_STRETCH = 0.05, 0.4
# The field of `Warp` that the pool varies, and the gain of its correction: one per model update.
_SCHEDULE = (("scale", 0.9), ("angle", 0.7), ("scale", 0.9), ("stretch", 0.5))
_FIXED_SCALE_SCHEDULE = (("angle", 0.7),)


class ScalePool:
    def __init__(
        self, frame: Frame, warp: Warp, size: Size, scale_step: float, cells_per_side: int
    ) -> None:
        """`cells_per_side` is the feature grid's resolution for a square box."""
        self._scale_factor = 1 + scale_step
        extent = size[0] * _CONTEXT_FACTOR, size[1] * _CONTEXT_FACTOR
        pitch = math.sqrt(size[0] * size[1]) / cells_per_side
        column_count, row_count = (max(round(length / pitch), 3) for length in size)
        self._sampler = FeatureSampler(frame, extent, (row_count, column_count))
        self._initial_model = self._model = self._compute_descriptor(frame, warp)
        self._schedule = itertools.cycle(_SCHEDULE if scale_step else _FIXED_SCALE_SCHEDULE)
        self._parameter, self._gain = next(self._schedule)
        self._cache = FrameCache()

    def refine_warp(self, frame: Frame, warp: Warp) -> LocatorResult:
        """Step toward the pool's best match. The score is a normalized correlation."""
        pool = [warp, self._perturb_warp(warp, -1), self._perturb_warp(warp, 1)]
        descriptors = [self._compute_descriptor(frame, member) for member in pool]
        self._cache.store_entry(frame, warp, descriptors[0])
        weight = _INITIAL_MODEL_WEIGHT
        model = weight * self._initial_model + (1 - weight) * self._model
        norm = math.sqrt(model.dot(model)) + 1e-6
        center_score, lower_score, upper_score = (
            float(descriptor.dot(model)) / norm for descriptor in descriptors
        )
        step_count = self._gain * interpolate_peak(lower_score, center_score, upper_score)
        best_score = max(center_score, lower_score, upper_score, 0.0)
        return LocatorResult(self._perturb_warp(warp, step_count), best_score)

    def update_model(self, frame: Frame, warp: Warp) -> None:
        cached = self._cache.get_entry(frame)
        if cached and cached.warp.distance_to(warp) == 0:
            descriptor = cached.features
        else:
            descriptor = self._compute_descriptor(frame, warp)
        self._model = self._model + _LEARNING_RATE * (descriptor - self._model)
        self._parameter, self._gain = next(self._schedule)

    def _perturb_warp(self, warp: Warp, step_count: float) -> Warp:
        if self._parameter == "scale":
            return warp._replace(scale=warp.scale * self._scale_factor**step_count)
        if self._parameter == "angle":
            return warp._replace(angle=warp.angle + step_count * _ANGLE_STEP)
        stretch = warp.stretch + step_count * _STRETCH_STEP
        return warp._replace(stretch=min(max(stretch, -_MAX_STRETCH), _MAX_STRETCH))

    def _compute_descriptor(self, frame: Frame, warp: Warp) -> np.ndarray:
        """Return the features as a unit vector."""
        vector = self._sampler.sample_features(frame, warp).ravel()
        return vector / (math.sqrt(vector.dot(vector)) + 1e-6)
