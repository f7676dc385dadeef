"""Trace a piece's outline and holes in an image. Points are complex, in pixels.

A threshold gives the topology, so that a defect of any size is followed. The fit's edge kernel
then moves each point to the peak slope, which does not depend on the exposure.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.errors import TargetError
from pixtrack_ros.inspection.polygons import (
    Groups,
    compute_normals,
    to_complex,
    to_normals,
    to_rows,
)
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.pyramid import Region
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.edges import measure_edges
from pixtrack_ros.tracking.kernels.sampling import BlurredImage

_POINT_STRIDE = 2  # Pixels of the threshold's contour for each measured point.
POINT_SPACING = 1.11 * _POINT_STRIDE
"""Pixels, on average over all directions."""
_IDENTITY = Warp(0.0, 0.0)
_MARGIN_FRACTION, _MIN_MARGIN = 0.05, 10  # Of the piece's size, and in pixels.
_MIN_OUTLINE_LENGTH = 16  # Pixels.
_MAX_BLUR_STEPS, _MAX_STEP = 1.7, 8  # A wider edge is measured at twice the step.
_LEVEL_DISTANCE = 2.5  # From an edge to where its gray levels are read, in steps or blur sigmas.
_MIN_CLIP_FRACTION = 0.992  # Of the full scale: JPEG and 10-bit sensors stay a little under it.


class Silhouette(NamedTuple):
    points: np.ndarray
    groups: Groups
    """The outline, and then the holes."""
    is_clipped: np.ndarray
    """Whether the bright side of each point is saturated."""
    blur: float
    """The edges' Gaussian sigma, with `step`'s."""
    step: float
    """The sigma by which the image was smoothed, and the spacing of a profile's samples."""


def compute_region(points: np.ndarray, image_size: tuple[int, int]) -> Region:
    """Return the bounds of `points` with a margin. Raises TargetError outside the image."""
    low, high = np.reshape(_compute_bounds(points), (2, 2))
    margin = _MARGIN_FRACTION * (high - low).max() + _MIN_MARGIN
    left, top = np.maximum(low - margin, 0).astype(int).tolist()
    right, bottom = np.minimum(high + margin, image_size).astype(int).tolist()
    if min(right - left, bottom - top) < _MIN_MARGIN:
        raise TargetError("the piece is not wholly in view")
    return left, top, right, bottom


def trace_silhouette(frame: Frame, expected_outline: np.ndarray) -> Silhouette:
    """`expected_outline` may be off by a few pixels. Raises TargetError."""
    region, step = compute_region(expected_outline, frame.size), 1.0
    image = frame.blur_region(region, step, is_cubic=True)
    outward = compute_normals(expected_outline)
    outward *= np.sign(np.vdot(outward, expected_outline - expected_outline.mean()).real)
    rays = _make_rays(expected_outline, outward)
    profiles = image.sample_profiles(_IDENTITY, rays, 2, 2 * _LEVEL_DISTANCE)
    part_level, background_level = np.sort(profiles)[:, len(outward) // 2].tolist()
    is_dark, threshold = part_level < background_level, (part_level + background_level) / 2
    chains = _trace_chains(image, threshold, is_dark, expected_outline)
    if len(chains[0]) < _MIN_OUTLINE_LENGTH or _touches_border(to_complex(chains[0]), region):
        raise TargetError(
            "the piece is not wholly in view, touches something, or has too little contrast"
        )

    groups = Groups(np.array([math.ceil(len(chain) / _POINT_STRIDE) for chain in chains]))
    points = to_complex(np.concatenate([chain[::_POINT_STRIDE] for chain in chains]))
    starts, counts = groups.starts[groups.indices], groups.counts[groups.indices]
    neighbors = starts + (np.arange(len(points)) - starts + [[1], [-1]]) % counts
    # OpenCV keeps the part on the left of every contour, so one sign serves holes too.
    normals = to_normals(np.subtract(*points[neighbors[::-1] if is_dark else neighbors]))
    on_outline = slice(0, groups.counts[0], 2)  # A small hole's opposite edges overlap.
    while True:
        refined = _refine_points(image, points, step * normals)
        blur = step * _measure_blur(image, refined[on_outline], step * normals[on_outline])
        if blur < _MAX_BLUR_STEPS * step or step == _MAX_STEP:
            break
        step *= 2
        image = frame.blur_region(region, step, is_cubic=True)
    is_clipped = _find_clipped(frame, region, refined + _LEVEL_DISTANCE * blur * normals)
    return Silhouette(refined, groups, is_clipped, blur, step)


def find_outline(frame: Frame, corners: np.ndarray) -> np.ndarray:
    """Return the rough outline of the piece that fills a box. Raises TargetError."""
    region = compute_region(corners, frame.size)
    image = frame.blur_region(region, 1.0, is_cubic=True)
    low, high = float(image.pixels.min()), float(image.pixels.max())
    gray = ((image.pixels - low) * (255 / (high - low or 1))).astype(np.uint8)
    level, is_bright = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)
    is_dark = is_bright[[0, -1]].mean() + is_bright[:, [0, -1]].mean() > 1
    outline = to_complex(
        _trace_chains(image, low + level * (high - low) / 255, is_dark, corners)[0]
    )
    fill_fractions = np.ptp(to_rows(outline), axis=0) / np.ptp(to_rows(corners), axis=0)
    if _touches_border(outline, region) or fill_fractions.min() < 0.5:
        raise TargetError(
            "the taught box shows no closed outline: teach the whole part, against a plain "
            "background"
        )
    return outline


def _trace_chains(
    image: BlurredImage, threshold: float, is_dark: bool, expected_outline: np.ndarray
) -> list[np.ndarray]:
    """Return the border pixels of the region whose bounds are nearest, and of its holes."""
    is_part = image.pixels < threshold if is_dark else image.pixels > threshold
    origin = int(image.left), int(image.top)
    chains, hierarchy = cv2.findContours(
        is_part.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE, offset=origin
    )
    if not chains:
        raise TargetError("the piece has no contrast with the table")
    parents = hierarchy[0, :, 3]
    outer = np.flatnonzero(parents < 0)
    bounds = np.array([cv2.boundingRect(chains[index]) for index in outer])
    bounds[:, 2:] += bounds[:, :2]
    best = outer[abs(bounds - _compute_bounds(expected_outline)).sum(axis=1).argmin()]
    return [chains[index] for index in [best, *np.flatnonzero(parents == best)]]


def _touches_border(points: np.ndarray, region: Region) -> bool:
    """An edge's profile needs a few pixels on its outer side."""
    left, top, right, bottom = _compute_bounds(points)
    return min(left - region[0], top - region[1], region[2] - 1 - right, region[3] - 1 - bottom) < 2


def _compute_bounds(points: np.ndarray) -> tuple[float, float, float, float]:
    x, y = points.real, points.imag
    return x.min(), y.min(), x.max(), y.max()


def _make_rays(points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    tips = points + steps
    return np.array([points.real, points.imag, tips.real, tips.imag], np.float32)


def _refine_points(image: BlurredImage, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """`steps` point from dark to bright. The second pass is centered, so it has no bias."""
    for _ in range(2):
        rays = _make_rays(points, steps)
        distances, slopes, *_ = measure_edges(image, _IDENTITY, rays, False)
        points = points + distances * (slopes > 0) * steps
    return points


def _measure_blur(image: BlurredImage, points: np.ndarray, steps: np.ndarray) -> float:
    """Return σ in steps. A step from the peak, the slope is exp(−1 / 2(σ² + 1/12)) of it."""
    profiles = image.sample_profiles(_IDENTITY, _make_rays(points, steps), 4, 1.0)
    before, peak, after = np.diff(profiles.mean(axis=1)).tolist()
    ratio = min(max((before + after) / (2 * peak or 1), 0.5), 0.99)
    return math.sqrt(-1 / (2 * math.log(ratio)) - 1 / 12)


def _find_clipped(frame: Frame, region: Region, points: np.ndarray) -> np.ndarray:
    """The full scale is a power of two, since a sensor may fill only some bits of its dtype."""
    pixels = frame.read_region(*region)
    columns = (points.real + (0.5 - region[0])).astype(int).clip(0, pixels.shape[1] - 1)
    rows = (points.imag + (0.5 - region[1])).astype(int).clip(0, pixels.shape[0] - 1)
    values = pixels[rows, columns].reshape(len(points), -1).max(axis=1)
    full_scale = 2.0 ** math.ceil(math.log2(max(float(values.max()), 1.0)))
    if pixels.dtype != np.float32:
        full_scale = max(full_scale, 256)
    return values >= _MIN_CLIP_FRACTION * full_scale
