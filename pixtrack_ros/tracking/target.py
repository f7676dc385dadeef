"""The taught target: the data that is needed to detect the part again after a restart."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from pixtrack_ros.errors import ImageError, PixtrackError, TargetError
from pixtrack_ros.tracking.box import MIN_BOX_SIDE, Box, check_box, get_box_center
from pixtrack_ros.tracking.drawing import Drawing
from pixtrack_ros.tracking.image.frame import Frame, check_image_size
from pixtrack_ros.tracking.image.sampling import compute_bounds
from pixtrack_ros.tracking.image.warp import Warp

# The margin kept around the box, in units of sqrt(w * h). It covers every locator's window.
_CONTEXT_MARGIN = 1.3
MAX_SAMPLE_COUNT, MAX_NEGATIVE_COUNT = 64, 256
# An example's limits are wider than the fit's, so that they reject only damaged values.
_MAX_SCALE_RATIO, _MAX_ANISOTROPY = 20.0, 1.0
_MAX_BEND = 0.1  # Per pixel.
_MAX_GAIN_RATIO = 1e12  # The example's dtype may differ from the template's.


class Example(NamedTuple):
    """Another piece, good or to be rejected, as `Tracker.add_sample` or `add_negative` found it."""

    pixels: np.ndarray
    """The piece and a margin: gray, at the camera's depth."""
    warp: Warp
    """From template offsets to `pixels`."""
    gain: float
    """Its contrast relative to the template's."""

    def check(self) -> None:
        """Raise PixtrackError unless the fields are plausible."""
        (width, height), warp = Frame.from_array(self.pixels).size, self.warp
        if self.pixels.ndim != 2 or min(width, height) < MIN_BOX_SIDE:
            raise TargetError(
                f"its pixels must be gray (h, w), with at least {MIN_BOX_SIDE} px per side, "
                f"not {self.pixels.shape}"
            )
        if len(warp.bend) != 4 or not all(map(math.isfinite, (*warp[:-1], *warp.bend))):
            raise TargetError("its warp must be finite, with 4 bend coefficients")
        if not (
            1 / _MAX_SCALE_RATIO < warp.scale < _MAX_SCALE_RATIO
            and math.hypot(warp.stretch, warp.skew) < _MAX_ANISOTROPY
            and math.hypot(*warp.bend) < _MAX_BEND
        ):
            raise TargetError(f"its warp has an implausible scale, stretch, skew or bend: {warp}")
        if not (-0.5 <= warp.x <= width - 0.5 and -0.5 <= warp.y <= height - 0.5):
            raise TargetError(
                f"its center ({warp.x:g}, {warp.y:g}) lies outside its {width}x{height} pixels"
            )
        if not 1 / _MAX_GAIN_RATIO < self.gain < _MAX_GAIN_RATIO:
            raise TargetError(
                f"its gain must be between {1 / _MAX_GAIN_RATIO:g} and {_MAX_GAIN_RATIO:g}, "
                f"not {self.gain:g}"
            )


@dataclass(frozen=True, eq=False)
class Target:
    pixels: np.ndarray
    """The box and its surroundings, gray or BGR, at the camera's depth."""
    origin: tuple[int, int]
    """The image position `(x, y)` of `pixels[0, 0]`."""
    box: Box
    image_size: tuple[int, int]
    """`(width, height)`."""
    mask: np.ndarray | None = None
    """The user's mask: uint8, of the size of `pixels`, and 0 outside the part."""
    search_region: Box | None = None
    """Applies unless the tracker's own `search_region` is set."""
    samples: tuple[Example, ...] = ()
    negatives: tuple[Example, ...] = ()
    plane_normal: tuple[float, float, float] | None = None
    """What a calibrated camera has learned of the taught plane: `PlaneNormal.to_tuple`."""
    drawing: Drawing | None = None
    meters_per_pixel: float = 0.0
    """The telecentric scale that it was taught with, or 0. Only an inspection uses it."""

    @staticmethod
    def from_frame(frame: Frame, box: Box, mask: Any = None) -> "Target":
        """Raises TargetError for an invalid box or mask."""
        check_box(box, frame.size)
        w, h = box[2:]
        region = compute_bounds(
            frame, Warp(*get_box_center(box)), (w, h), _CONTEXT_MARGIN * math.sqrt(w * h) + 8
        )
        if mask is not None:
            mask = _binarize_mask(mask, frame.size)[
                region[1] : region[3], region[0] : region[2]
            ].copy()
            if not mask.any():
                raise TargetError("the mask is zero everywhere in the box")
        return Target(frame.read_region(*region).copy(), region[:2], box, frame.size, mask=mask)

    def check_size(self, image_size: tuple[int, int]) -> None:
        """Raise ImageError unless `image_size` is the taught size."""
        if image_size != self.image_size:
            raise ImageError(
                "the image is {}x{}, but the target was taught at {}x{}: "
                "restore the camera's resolution, or teach again".format(
                    *image_size, *self.image_size
                )
            )

    def check(self) -> None:
        """Raise PixtrackError unless the fields are consistent."""
        check_image_size(*self.image_size)
        check_box(self.box, self.image_size)
        (x, y, w, h), (left, top) = self.box, self.origin
        try:
            check_box((x - left, y - top, w, h), Frame.from_array(self.pixels).size)
        except PixtrackError as error:
            raise TargetError(f"the target's pixels do not contain its box: {error}") from None
        mask = self.mask
        if mask is not None and (mask.dtype != np.uint8 or mask.shape != self.pixels.shape[:2]):
            raise TargetError("the target's mask must be uint8 and have the size of its pixels")
        if mask is not None and not mask.any():
            raise TargetError("the target's mask is zero everywhere")
        x, y, sigma = self.plane_normal or (0, 0, 1)
        if not (math.hypot(x, y) < 1 and 0 < sigma <= 1):
            raise TargetError(f"the target's plane normal {self.plane_normal} is out of range")
        if not 0 <= self.meters_per_pixel <= 1:
            raise TargetError(f"meters_per_pixel={self.meters_per_pixel} is out of range")
        if self.drawing:
            self.drawing.check()
        _check_examples("sample", self.samples, MAX_SAMPLE_COUNT)
        _check_examples("negative", self.negatives, MAX_NEGATIVE_COUNT)


def _check_examples(kind: str, examples: tuple[Example, ...], max_count: int) -> None:
    if len(examples) > max_count:
        raise TargetError(f"a target may have at most {max_count} {kind}s, not {len(examples)}")
    for index, example in enumerate(examples):
        try:
            example.check()
        except PixtrackError as error:
            raise TargetError(f"{kind} {index} is invalid: {error}") from None


def _binarize_mask(mask: Any, image_size: tuple[int, ...]) -> np.ndarray:
    """Return a uint8 image that is 1 where any channel is nonzero. Raises TargetError."""
    if not isinstance(mask, np.ndarray) or mask.ndim not in (2, 3) or mask.dtype.kind not in "buif":
        raise TargetError("a mask must be a numeric NumPy array with 2 or 3 dimensions")
    if mask.shape[1::-1] != image_size:
        sizes = *mask.shape[1::-1], *image_size
        raise TargetError("the mask is {}x{}, but the image is {}x{}".format(*sizes))
    is_part = mask != 0
    if not is_part.any():
        raise TargetError("the mask is zero everywhere, so it excludes the whole part")
    return (is_part if mask.ndim == 2 else is_part.any(axis=2)).view(np.uint8)


def compute_mask_box(mask: np.ndarray) -> Box:
    """Return the bounding box of the nonzero pixels. Raises TargetError."""
    x, y, w, h = cv2.boundingRect(_binarize_mask(mask, mask.shape[1::-1]))
    return float(x), float(y), float(w), float(h)
