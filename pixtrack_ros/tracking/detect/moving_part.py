"""SSTM's first step: detect the part by background subtraction."""

from collections import deque

import cv2
import numpy as np

from pixtrack_ros.tracking.box import MIN_BOX_SIDE, Box
from pixtrack_ros.tracking.image.frame import Frame, to_gray

_MAX_IMAGE_SIDE_PX = 640  # Larger images are decimated.
_STABLE_FRAME_COUNT = 3  # The moving region's size must be stable over this many frames.
_MAX_SIZE_VARIATION = 0.1  # Over those frames, relative to the region's shorter side.


def _compute_change_mask(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    gain = float(before.mean()) / (float(after.mean()) or 1.0)  # Compensates for illumination.
    difference = np.abs(after * gain - before)
    return difference > max(10 * float(np.median(difference)), 0.1 * float(before.std()))


class MovingPartDetector:
    """Compares each frame with the first, since consecutive frames of a slow part hardly differ."""

    def __init__(self) -> None:
        self._first_image: np.ndarray = np.empty(0)
        self._previous_image: np.ndarray = self._first_image
        self._region_sizes: deque[list[int]] = deque(maxlen=_STABLE_FRAME_COUNT)

    def update(self, image: np.ndarray | Frame) -> Box | None:
        """Return the part's box once exactly one region moves, clear of the image's border."""
        frame = Frame.from_array(image)
        stride = -(-max(frame.size) // _MAX_IMAGE_SIDE_PX)
        gray: np.ndarray = to_gray(frame.read_all())[::stride, ::stride].astype(np.float32)
        gray = cv2.GaussianBlur(gray, (0, 0), 1.0)
        if self._first_image.shape != gray.shape:
            self._first_image = self._previous_image = gray
        region, self._previous_image = self._find_moving_region(gray), gray
        if region is None:
            self._region_sizes.clear()
            return None
        self._region_sizes.append(region[2:])
        if len(self._region_sizes) < _STABLE_FRAME_COUNT:
            return None
        if np.ptp(self._region_sizes, axis=0).max() > _MAX_SIZE_VARIATION * min(region[2:]):
            return None
        x, y, width, height = (float(value * stride) for value in region)
        return x, y, width, height

    def _find_moving_region(self, gray: np.ndarray) -> list[int] | None:
        """Return x, y, width and height in `gray`."""
        # Only the part's edges change, so a morphological closing merges them into one region.
        changed = _compute_change_mask(self._first_image, gray).astype(np.uint8)
        closed = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((21, 21), np.uint8))
        _, labels, regions, _ = cv2.connectedComponentsWithStats(closed)
        candidates = np.flatnonzero(regions[:, 2:4].min(axis=1) >= 2 * MIN_BOX_SIDE)
        candidates = candidates[candidates > 0]  # Label 0 is the background.
        if len(candidates) > 1:  # The region that a fast part has vacated differs, but is static.
            moving_labels = labels[_compute_change_mask(self._previous_image, gray)]
            candidates = np.intersect1d(candidates, moving_labels)
        if len(candidates) != 1:
            return None
        x, y, width, height = regions[candidates[0], :4].tolist()
        is_at_border = min(x, y) == 0 or x + width == gray.shape[1] or y + height == gray.shape[0]
        return None if is_at_border else [x, y, width, height]
