"""The taught image, sampled at template offsets: pixels from the center of the taught box."""

import copy
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.tracking.box import get_box_center
from pixtrack_ros.tracking.image.frame import Frame, to_gray
from pixtrack_ros.tracking.image.grid import (
    Grid,
    GridImage,
    compute_reference_magnitude,
    compute_slope_noise,
)
from pixtrack_ros.tracking.image.pyramid import ImagePyramid
from pixtrack_ros.tracking.image.sampling import compute_bounds
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.sampling import BlurredImage
from pixtrack_ros.tracking.target import Target

SCALE_LIMITS = (0.1, 10.0)
"""The target's minimum and maximum scale, relative to the template."""
MIN_BLUR_SIGMA_PX = 0.54
"""About the blur that interpolation adds."""

_CONTOUR_STEPS_PER_SIDE = 48 / 0.55
_MIN_SIGNAL_TO_NOISE = 9.0  # Of a typical strong edge's slope.
_MARGIN_PX = 1.5  # Beyond the box, since a tight box contains only half of the outline's profile.
_LENS_SIGMA_PX = 0.7  # Assumed.
_SOBEL_NORM = 6  # L2 norm of the 3x3 kernel of ∂⁴/∂x²∂y².
_MAD_PER_SIGMA = 0.6745  # Median absolute deviation of a standard normal distribution.


class Foreground(NamedTuple):
    """The region of the box that was found to show the part."""

    grid: Grid
    distances: np.ndarray
    """From the region, in template pixels. Not positive inside it."""


class Silhouette(NamedTuple):
    foreground: Foreground
    """The inside of the part's outline, without the table's texture in its holes."""
    is_inside: np.ndarray
    """Of the outline, on the foreground's grid."""
    table_contrast: float
    """The mean slope outside, relative to the reference slope inside."""


class Template:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.size = width, height = target.box[2:]
        self.side = math.sqrt(width * height)
        self.extent = width + 2 * _MARGIN_PX, height + 2 * _MARGIN_PX
        self.radius = compute_radius(self.size)
        self.pose = Warp(*get_box_center(target.box))
        """In the taught frame."""
        self.patch = Frame.from_array(target.pixels)
        self.patch_warp = Warp(self.pose.x - target.origin[0], self.pose.y - target.origin[1])
        """`pose` in the coordinates of `patch`."""
        # The search for aliases shifts the box by half its size, and rotates it.
        context = (
            max(2 * width, math.hypot(*self.extent)),
            max(2 * height, math.hypot(*self.extent)),
        )
        self._context = compute_bounds(self.patch, self.patch_warp, context, 0.1 * self.side + 12)
        gray = to_gray(self.patch.read_region(*self._context)).astype(np.float32, "C")
        self._pyramid = ImagePyramid(gray, self._context[:2])
        self.noise_sigma = self._estimate_noise_sigma()
        """Sensor noise, in gray levels."""
        self.silhouette: Silhouette | None = None
        self.shared_region: Foreground | None = None
        """Where all samples look alike."""

    @property
    def contour_step(self) -> float:
        """The blur and the sample spacing at which edges are compared, in template pixels."""
        return max(self.side / _CONTOUR_STEPS_PER_SIDE, self.min_blur, 1.0)

    @property
    def is_segmented(self) -> bool:
        """Whether the table is known to be excluded from the box."""
        return bool(self.silhouette or self.shared_region or self.target.mask is not None)

    def restrict(
        self, silhouette: Silhouette | None, shared_region: Foreground | None = None
    ) -> "Template":
        """Return a template in which only these regions are visible."""
        template = copy.copy(self)
        template.silhouette, template.shared_region = silhouette, shared_region
        if silhouette is not self.silhouette:
            vars(template).pop("min_blur", None)
        return template

    def make_mirror(self) -> "Template":
        """Return the template of the target's image, flipped left to right."""
        (left, top), (x, y, width, height) = self.target.origin, self.target.box
        pixels, size, mask = self.target.pixels, self.target.image_size, self.target.mask
        box = pixels.shape[1] - (x - left) - width, y - top, width, height
        flipped_mask = None if mask is None else cv2.flip(mask, 1)
        return Template(Target(cv2.flip(pixels, 1), (0, 0), box, size, flipped_mask))

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Whether template offsets (..., 2) are inside the box."""
        return (abs(points[..., 0]) <= self.extent[0] / 2) & (
            abs(points[..., 1]) <= self.extent[1] / 2
        )

    def make_blurred_image(self, sigma: float, is_cubic: bool = True) -> BlurredImage:
        """Return the box and its surroundings, in the coordinates of `patch`."""
        return self._pyramid.blur_region(self._context, sigma, is_cubic)

    def make_grid(self, column_count: int, row_count: int) -> np.ndarray:
        """Return template offsets (row_count, column_count, 2), evenly spaced over `extent`."""
        row, column = np.indices((row_count, column_count))
        u, v = (column + 0.5) / column_count - 0.5, (row + 0.5) / row_count - 0.5
        return np.dstack([u * self.extent[0], v * self.extent[1]])

    def is_visible(self, points: np.ndarray, blur: float, with_outline: bool = True) -> np.ndarray:
        """Whether template offsets (..., 2) show the part, or its outline blurred by `blur`."""
        return self.is_unmasked(points, blur, with_outline) & self.is_foreground(points, 2 * blur)

    def shows_edge(self, points: np.ndarray, step: float) -> np.ndarray:
        """Whether an edge at these template offsets belongs to the target."""
        is_unmasked = self.contains_points(points) & self.is_unmasked(points, 2 * step)
        return is_unmasked & self.is_foreground(points, step)

    def is_foreground(self, points: np.ndarray, margin: float) -> np.ndarray:
        is_inside = np.ones(points.shape[:-1], bool)
        silhouette = self.silhouette.foreground if self.silhouette else None
        for grid, distances in filter(None, (silhouette, self.shared_region)):
            is_inside &= distances[grid.find_cells(points)] <= margin
        return is_inside

    def is_unmasked(self, points: np.ndarray, blur: float, with_outline: bool = True) -> np.ndarray:
        """Whether template offsets (..., 2) are inside the patch and the mask, at sigma `blur`.

        With `with_outline`, a mask that follows the part's outline is dilated to include it.
        """
        x, y = points[..., 0] + self.patch_warp.x, points[..., 1] + self.patch_warp.y
        is_inside = is_on_image(x, y, self.patch.size, blur)
        if self.target.mask is None:
            return is_inside
        rows, columns = (np.rint(np.where(is_inside, axis, 0)).astype(int) for axis in (y, x))
        is_dilated = with_outline and self._is_mask_on_outline
        min_distance = -max(_MARGIN_PX, blur / 2) if is_dilated else 2 * blur
        return is_inside & (self._mask_distance[rows, columns] >= min_distance)

    @functools.cached_property
    def _mask_distance(self) -> np.ndarray:
        """Signed distance from the mask's border, in pixels: positive inside."""
        mask = np.asarray(self.target.mask)
        inside, outside = (
            cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, 3)
            for region in (mask != 0, mask == 0)
        )
        return inside.clip(0, 1e4) - outside

    @functools.cached_property
    def _is_mask_on_outline(self) -> bool:
        """Whether the contrast across the mask's border exceeds noise and has a consistent sign."""
        gray, distance = to_gray(self.patch.read_all()).astype(np.float32), self._mask_distance
        border = distance == distance[distance > 0].min()
        inner_mean, outer_mean = (
            cv2.blur(gray * region, (7, 7))[border] / (cv2.blur(region, (7, 7))[border] + 1e-6)
            for region in np.array([distance > 0, distance < 0], np.float32)
        )
        contrast = inner_mean - outer_mean
        signs = np.sign(contrast) * (abs(contrast) > 3 * self.noise_sigma)
        return bool(abs(signs.mean()) > 0.8)

    @functools.cached_property
    def min_blur(self) -> float:
        """The sigma at which a dim target's edges stand out from the noise. Usually 0.

        Blur lowers the slope of noise faster than that of an edge, but not than that of a texture.
        """
        min_blur, blur = 0.0, max(self.side / 200, 0.6)
        while blur < self.side / 16:
            grid = Grid(self.extent, max(blur, self.side / 64))
            image = GridImage(grid, self.make_blurred_image(blur), self.patch_warp)
            slopes = image.slopes * self.is_visible(grid.points, blur) / grid.step
            noise = compute_slope_noise(self.noise_sigma, blur)
            if compute_reference_magnitude(slopes) > _MIN_SIGNAL_TO_NOISE * noise:
                return min_blur
            min_blur = blur = blur * math.sqrt(2)
        return 0.0

    def _estimate_noise_sigma(self) -> float:
        """Use the median absolute response of a high-pass filter, which is robust to edges."""
        region = compute_bounds(self.patch, self.patch_warp, self.size, 0)
        gray = to_gray(self.patch.read_region(*region))
        row_stride = 1 + gray.shape[0] // 256
        high_pass = cv2.Sobel(gray.astype(np.float32), cv2.CV_32F, 2, 2, ksize=3)[::row_stride]
        sigma = float(np.median(np.abs(high_pass))) / (_SOBEL_NORM * _MAD_PER_SIGMA)
        white_level = 255.0 if gray.dtype == np.uint8 else float(np.abs(gray).max())
        quantization_sigma = 1e-5 * white_level + 1e-12 if gray.dtype == np.float32 else 0.3
        max_sigma = 0.05 * white_level  # A stronger response is fine texture.
        return max(min(sigma, max_sigma), quantization_sigma)


def compute_radius(size: Sequence[float]) -> float:
    """Return a box's RMS distance from its center. It converts rotation and scale to pixels."""
    return math.hypot(*(length + 2 * _MARGIN_PX for length in size)) / math.sqrt(12)


def is_on_image(x: np.ndarray, y: np.ndarray, size: tuple[int, int], blur: float) -> np.ndarray:
    """Whether points, and most of a kernel of sigma `blur` around them, are inside an image."""
    margin = max(1.5 * blur, 2.0)
    return (np.minimum(x, y) >= margin - 1) & (x <= size[0] - margin) & (y <= size[1] - margin)


def compute_frame_blur(template_blur: float, scale: float) -> float:
    """Return the sigma at which a frame matches the template blurred by sigma `template_blur`.

    The lens's blur does not scale with the target: frame² + lens² = scale² · (template² + lens²).
    """
    variance = scale**2 * (template_blur**2 + _LENS_SIGMA_PX**2) - _LENS_SIGMA_PX**2
    return math.sqrt(max(variance, MIN_BLUR_SIGMA_PX**2))


def compute_blur_level(template_blur: float, scale: float, frame_variance: float) -> int:
    """Return the half octaves of extra blur that the template needs to match a frame.

    It needs some at a `scale` below 1, and if the frame is more blurred by `frame_variance` px².
    """
    # The factor leaves room to round a motion blur's flat profile off to a Gaussian.
    min_variance = MIN_BLUR_SIGMA_PX**2 + _LENS_SIGMA_PX**2 + 1.5 * frame_variance
    ratio = (min_variance / scale**2 - _LENS_SIGMA_PX**2) / template_blur**2
    return round(math.log2(ratio)) if ratio > 1 else 0
