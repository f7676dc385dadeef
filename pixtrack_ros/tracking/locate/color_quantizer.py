"""Convert pixels of any bit depth to uint8 and to histogram bins."""

import cv2
import numpy as np


class ColorQuantizer:
    """A uint16 or float32 image does not state its range, so `reference_image` defines it."""

    def __init__(self, reference_image: np.ndarray, level_count: int = 16) -> None:
        """`level_count` is per channel."""
        self._is_color = reference_image.ndim == 3
        self.bin_count = level_count**3 if self._is_color else level_count
        levels = np.arange(256) * level_count // 256
        strides = (level_count**2, level_count, 1) if self._is_color else (1,)
        self._bin_table = np.dstack([levels * stride for stride in strides]).astype(np.uint16)
        self._black_level, self._white_level = 0.0, 255.0
        if reference_image.dtype != np.uint8:
            low, high = np.percentile(reference_image[::2, ::2], (0.1, 99.9)).tolist()
            headroom = (high - low) / 4 + 1e-30
            self._black_level, self._white_level = low - headroom, high + headroom

    def to_uint8(self, pixels: np.ndarray) -> np.ndarray:
        """The result has the reference image's channel count."""
        if (pixels.ndim == 3) != self._is_color:
            conversion = cv2.COLOR_GRAY2BGR if self._is_color else cv2.COLOR_BGR2GRAY
            pixels = cv2.cvtColor(pixels, conversion)
        if pixels.dtype == np.uint8:
            return pixels
        gain = 255 / (self._white_level - self._black_level)
        return cv2.addWeighted(pixels, gain, pixels, 0, -self._black_level * gain, dtype=cv2.CV_8U)

    def compute_bins(self, pixels: np.ndarray) -> np.ndarray:
        """Return each pixel's histogram bin as uint16, from 0 to `bin_count` - 1."""
        terms = cv2.LUT(self.to_uint8(pixels), self._bin_table)
        return cv2.transform(terms, np.ones((1, 3))) if self._is_color else terms
