"""An image that is converted by region, so that cost depends on the target's size only."""

import cv2
import numpy as np

from pixtrack_ros.errors import ImageError
from pixtrack_ros.tracking.image.pyramid import ImagePyramid, Region
from pixtrack_ros.tracking.kernels.sampling import BlurredImage

MAX_IMAGE_SIDE = 16384
MAX_IMAGE_PIXELS = 160_000_000
_MAX_PIXEL_VALUE = 1e9  # Keeps sums of squares finite in float32.


def to_gray(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def check_image_size(width: int, height: int) -> None:
    """Raise ImageError if the image is empty, or exceeds MAX_IMAGE_SIDE or MAX_IMAGE_PIXELS."""
    if min(width, height) < 1:
        raise ImageError(f"the image is empty ({width}x{height})")
    if max(width, height) > MAX_IMAGE_SIDE or width * height > MAX_IMAGE_PIXELS:
        raise ImageError(
            f"the image is too large ({width}x{height}): the limits are {MAX_IMAGE_SIDE} px "
            f"per side and {MAX_IMAGE_PIXELS // 10**6} megapixels"
        )


class Frame:
    """A gray or BGR array. Other encodings subclass this and override `_convert`."""

    def __init__(self, pixels: np.ndarray, size: tuple[int, int] | None = None) -> None:
        """`size` is `(width, height)`, for an encoding in which the array's shape differs."""
        self.pixels = pixels
        self.size = size or (pixels.shape[1], pixels.shape[0])
        check_image_size(*self.size)
        self.distortion = 0.0
        """The lens's radial coefficient near the taught box, in 1/px², if it is known."""
        self._pyramid: ImagePyramid | None = None

    @staticmethod
    def from_array(image: "np.ndarray | Frame") -> "Frame":
        """Wrap an array. Raises ImageError if its type, dtype or shape is unsupported."""
        if isinstance(image, Frame):
            return image
        if not isinstance(image, np.ndarray):
            raise ImageError(f"a frame must be a NumPy array, not {type(image).__name__}")
        if image.dtype not in (np.uint8, np.uint16, np.float32):
            raise ImageError(f"a frame must be uint8, uint16 or float32, not {image.dtype}")
        if image.ndim == 3 and image.shape[2] == 1:
            image = image[:, :, 0]
        if image.ndim != 2 and image.shape[2:] != (3,):
            raise ImageError(f"a frame must be gray (h, w) or BGR (h, w, 3), not {image.shape}")
        return Frame(image)

    def read_region(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        """Return gray or BGR pixels at full bit depth, which the caller must not modify.

        The region must be inside the image and not empty; `right` and `bottom` are exclusive.
        NaN and magnitudes above `_MAX_PIXEL_VALUE` become 0.
        """
        pixels = self._convert(left, top, right, bottom)
        if pixels.dtype != np.float32:
            return pixels
        if -_MAX_PIXEL_VALUE < pixels.min() <= pixels.max() < _MAX_PIXEL_VALUE:
            return pixels
        return np.where(np.abs(pixels) <= _MAX_PIXEL_VALUE, pixels, np.float32(0))

    def blur_region(self, region: Region, sigma: float, is_cubic: bool) -> BlurredImage:
        """Return `region` in gray. Its pyramid is cached, since one fit needs several blurs."""
        if not (self._pyramid and self._pyramid.contains_region(region)):
            gray = to_gray(self.read_region(*region)).astype(np.float32, "C")
            self._pyramid = ImagePyramid(gray, region[:2])
        return self._pyramid.blur_region(region, sigma, is_cubic)

    def read_all(self) -> np.ndarray:
        return self.read_region(0, 0, *self.size)

    def copy(self) -> "Frame":
        """Return a frame that owns a copy of the unconverted pixels."""
        clone = object.__new__(type(self))  # `copy.copy` takes longer than a small frame's pixels.
        vars(clone).update(vars(self))
        clone.detach_pixels()
        return clone

    def detach_pixels(self) -> None:
        """Replace the view of the caller's memory with a copy."""
        self.pixels, self._pyramid = self.pixels.copy(), None

    def _convert(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        return self.pixels[top:bottom, left:right]
