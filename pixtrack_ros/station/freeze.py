"""Detect a frozen camera, which repeats one image with new stamps.

A noise-free simulator does the same whenever nothing moves, so a repeat counts only with sensor
noise: spatial, or temporal (pixel values that reverse direction more often than motion explains).
"""

import math

import numpy as np

from pixtrack_ros.station.sensor_noise import has_sensor_noise
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.tracking.image.frame import Frame

FROZEN_MESSAGE = (
    "the camera has stalled: it repeats one image under new stamps. Restart it or its driver"
)

_MAX_SAMPLES_PER_SIDE = 32
_MAX_REGION_MOTION = 2.0  # Pixels of target motion, after which the sample region moves.
_MIN_REVERSAL_FRACTION = 0.02
# Added for each pixel of motion per frame. White texture has an extremum in 2 of 3 pixels.
_REVERSAL_FRACTION_PER_PIXEL = 0.7


class FreezeDetector:
    """Compares the pixels in the target's box, or in the whole image when not tracking."""

    def __init__(self) -> None:
        self._has_temporal_noise = False
        self._has_spatial_noise: bool | None = None
        """For the latest image. Computed only when that image repeats."""
        self._region = (slice(0), slice(0))
        self._last_samples: bytes | None = None
        self._recent_images: list[tuple[np.ndarray, Estimate]] = []
        """The samples and the estimates of the last three distinct images."""
        self._freeze_duration = 0.0

    def clear_estimates(self) -> None:
        """Call when the target changes. The next image can still be a repeat."""
        self._recent_images = []

    def measure_freeze_duration(self, frame: Frame, estimate: Estimate, interval: float) -> float:
        """Call for every frame. Returns the seconds for which a tracked image has repeated."""
        pixels = frame.pixels[self._region].copy()
        is_identical = pixels.tobytes() == self._last_samples
        if not is_identical:
            self._has_spatial_noise = None
        if estimate.state != State.TRACKING:
            width, height = frame.size
            self._region, self._recent_images = _make_sample_region((0, 0, width, height)), []
            self._last_samples, self._freeze_duration = frame.pixels[self._region].tobytes(), 0.0
            return 0.0
        # Samples of the whole image may all be saturated, so only those in the box prove a repeat.
        is_repeated = is_identical and (
            (self._has_temporal_noise and bool(self._recent_images))
            or self._check_spatial_noise(frame)
        )
        if (
            not self._recent_images
            or _compute_motion(self._recent_images[0][1], estimate) > _MAX_REGION_MOTION
        ):
            self._region, self._recent_images = _make_sample_region(estimate.box), []
            pixels = frame.pixels[self._region].copy()
        if not (is_identical and self._recent_images):
            self._recent_images = [*self._recent_images[-2:], (pixels, estimate)]
            self._last_samples = pixels.tobytes()
            self._has_temporal_noise = self._has_temporal_noise or self._check_temporal_noise()
        self._freeze_duration = self._freeze_duration + interval if is_repeated else 0.0
        return self._freeze_duration

    def get_first_estimate(self, estimate: Estimate) -> Estimate:
        """Return the estimate from the latest image's first occurrence, if both are refined.

        A repeated image then gives an identical offset, from which the servo detects the freeze.
        """
        first = self._recent_images[-1][1] if self._recent_images else estimate
        return first if first.refined and estimate.refined else estimate

    def _check_spatial_noise(self, frame: Frame) -> bool:
        if self._has_spatial_noise is None:
            self._has_spatial_noise = has_sensor_noise(frame)
        return self._has_spatial_noise

    def _check_temporal_noise(self) -> bool:
        if (
            len(self._recent_images) < 3
            or len({pixels.shape for pixels, _ in self._recent_images}) > 1
        ):
            return False
        (first, first_estimate), (middle, middle_estimate), (last, last_estimate) = (
            self._recent_images
        )
        is_reversal = ((middle > first) & (middle > last)) | ((middle < first) & (middle < last))
        motion = max(
            _compute_motion(first_estimate, middle_estimate),
            _compute_motion(middle_estimate, last_estimate),
        )
        min_fraction = _MIN_REVERSAL_FRACTION + _REVERSAL_FRACTION_PER_PIXEL * motion
        # Noise affects every quadrant, whereas an object that enters the box does not.
        halves = np.array_split(is_reversal, 2)
        quadrants = [quadrant for half in halves for quadrant in np.array_split(half, 2, axis=1)]
        return all(
            np.count_nonzero(quadrant) > min_fraction * quadrant.size for quadrant in quadrants
        )


def _make_sample_region(box: Box) -> tuple[slice, slice]:
    x, y, w, h = (round(value) for value in box)
    return (
        slice(max(y, 0), max(y + h, 0), 1 + h // _MAX_SAMPLES_PER_SIDE),
        slice(max(x, 0), max(x + w, 0), 1 + w // _MAX_SAMPLES_PER_SIDE),
    )


def _compute_motion(before: Estimate, after: Estimate) -> float:
    """Approximate a typical target point's displacement, in pixels."""
    rotation = math.remainder(after.angle - before.angle, math.tau)
    radial_motion = math.hypot(rotation, after.scale / before.scale - 1) * max(after.box[2:]) / 3
    return math.dist(before.center, after.center) + radial_motion
