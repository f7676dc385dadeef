"""An image region at halving resolutions, from which any blur costs about the same."""

import cv2
import numpy as np

from pixtrack_ros.tracking.kernels.sampling import BlurredImage

Region = tuple[int, int, int, int]
"""Left, top, right and bottom; the last two are exclusive."""

MIN_REGION_SIDE = 4
"""The support of a cubic B-spline, in pixels."""

# The blur that each operation adds, in px².
_CUBIC_VARIANCE, _LINEAR_VARIANCE, _PYR_DOWN_VARIANCE = 1 / 3, 1 / 6, 1.0


class ImagePyramid:
    """A gray region at halving resolutions, which are computed on demand in its own dtype."""

    def __init__(self, gray: np.ndarray, origin: tuple[int, int]) -> None:
        self._levels, self.origin = [gray], origin

    def contains_region(self, region: Region) -> bool:
        (x, y), (height, width) = self.origin, self._levels[0].shape
        return (
            x <= region[0] <= region[2] <= x + width and y <= region[1] <= region[3] <= y + height
        )

    def blur_region(self, region: Region, sigma: float, is_cubic: bool) -> BlurredImage:
        """The total blur is `sigma` frame pixels, or the interpolation's own if that is more."""
        variance, level = sigma * sigma, 0
        while variance >= _PYR_DOWN_VARIANCE + 4 * _CUBIC_VARIANCE and self._can_halve(level):
            variance, level = (variance - _PYR_DOWN_VARIANCE) / 4, level + 1
            if level == len(self._levels):
                self._levels.append(cv2.pyrDown(self._levels[-1]))
        pixels, (x, y) = self._levels[level], self.origin
        left, right = _clip_range(region[0] - x, region[2] - x, level, pixels.shape[1])
        top, bottom = _clip_range(region[1] - y, region[3] - y, level, pixels.shape[0])
        variance -= _CUBIC_VARIANCE if is_cubic else _LINEAR_VARIANCE
        crop, origin = (left, top, right, bottom), self.origin
        if pixels.dtype != np.float32:
            pixels = pixels[top:bottom, left:right].astype(np.float32, "C")
            crop, origin = (
                (0, 0, right - left, bottom - top),
                (x + (left << level), y + (top << level)),
            )
        return BlurredImage(pixels, crop, variance, origin, 1 << level, is_cubic)

    def _can_halve(self, level: int) -> bool:
        return min(self._levels[level].shape) >= 2 * MIN_REGION_SIDE


def to_point_array(points: np.ndarray) -> np.ndarray:
    """Convert (..., 2) to the kernels' layout: (2, ...), float32 and contiguous."""
    return np.ascontiguousarray(np.moveaxis(points, -1, 0), np.float32)


def _clip_range(start: int, end: int, level: int, length: int) -> tuple[int, int]:
    """Return at least MIN_REGION_SIDE of a level's `length` samples, around a range of level 0."""
    start = min(max(start >> level, 0), length - MIN_REGION_SIDE)
    return start, max(min(-(-end >> level), length), start + MIN_REGION_SIDE)
