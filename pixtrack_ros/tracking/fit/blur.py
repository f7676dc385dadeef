"""Measure a frame's defocus and motion blur relative to the template, and make it isotropic.

Blur widens an edge's slope profile: its variance grows by nᵀ·Σ·n along the normal n. Blurring the
frame further along Σ's minor axis leaves a plain defocus, which the template can be given too.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.tracking.fit.edges import detect_edges
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.grid import make_rays
from pixtrack_ros.tracking.image.pyramid import Region
from pixtrack_ros.tracking.image.template import MIN_BLUR_SIGMA_PX, Template
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.sampling import BlurredImage

PROFILE_RADIUS = 12
"""In steps. It limits the blur that can be measured."""

_POINT_COUNT, _DIRECTION_COUNT = 256, 6
_MIN_VARIANCE = 1.0  # In steps². The fit's nuisance parameters absorb a smaller blur.
_MIN_AGREEMENT = 0.6  # The edges' mean contrast over its RMS. With less, the part is not there.
_FWHM_PER_SIGMA = 2.355


class Blur(NamedTuple):
    """A frame's blur in excess of the template's. The default is none."""

    variance: float = 0.0
    """Along the major axis, in px². It is negative if the frame is the sharper one."""
    line_variance: float = 0.0
    """What the minor axis lacks of that."""
    line_angle: float = 0.0

    def blur_region(
        self, frame: Frame, region: Region, sigma: float, is_cubic: bool
    ) -> BlurredImage:
        """Return `region` with an isotropic blur of `sigma`, which includes this one."""
        if not self.variance:
            return frame.blur_region(region, sigma, is_cubic)
        sigma = math.sqrt(max(sigma**2 - self.variance, MIN_BLUR_SIGMA_PX**2))
        image = frame.blur_region(region, sigma, is_cubic)
        kernel = _make_line_kernel(math.sqrt(self.line_variance) / image.stride, self.line_angle)
        pixels = cv2.filter2D(image.pixels, -1, kernel, borderType=cv2.BORDER_REPLICATE)
        crop, origin = (0, 0, *pixels.shape[::-1]), (image.left, image.top)
        return BlurredImage(pixels, crop, 0, origin, image.stride, is_cubic)


NO_BLUR = Blur()


class BlurMeter:
    def __init__(self, template: Template) -> None:
        image, is_edge, _ = detect_edges(template, template.contour_step)
        self.step, stride = template.contour_step, 1 + np.count_nonzero(is_edge) // _POINT_COUNT
        points, normals = image.grid.points[is_edge][::stride], image.get_normals(is_edge)[::stride]
        self._rays = make_rays(points, self.step * normals)
        self._template_variances = _measure_variances(
            self._sample_profiles(image.source, image.warp)
        )
        directions = np.arctan2(normals[:, 1], normals[:, 0]) * (_DIRECTION_COUNT / math.pi)
        self._bins = np.rint(directions).astype(int) % _DIRECTION_COUNT
        counts = np.bincount(self._bins, minlength=_DIRECTION_COUNT)
        self._median_indices = (counts.cumsum() - (counts + 1) // 2).clip(0, len(points) - 1)
        # The variance along the angle θ is a + b·cos 2θ + c·sin 2θ.
        angles = np.arange(_DIRECTION_COUNT) * (math.tau / _DIRECTION_COUNT)
        design = np.column_stack([np.ones(_DIRECTION_COUNT), np.cos(angles), np.sin(angles)])
        weighted = design.T * np.sqrt(counts)
        self._estimator = np.linalg.solve(weighted @ design + np.diag([0, 0.3, 0.3]), weighted)

    def measure_blur(self, image: BlurredImage, warp: Warp) -> Blur:
        """`image` must be blurred to match the template at `step`."""
        profiles = self._sample_profiles(image, warp)
        contrasts = profiles[PROFILE_RADIUS + 2] - profiles[PROFILE_RADIUS - 1]
        if contrasts.mean() <= _MIN_AGREEMENT * math.sqrt(np.square(contrasts).mean()):
            return NO_BLUR
        excess = _measure_variances(profiles) - self._template_variances
        medians = excess[np.lexsort((excess, self._bins))[self._median_indices]]
        mean, cosine, sine = (self._estimator @ medians).tolist()
        amplitude = math.hypot(cosine, sine)
        if abs(mean) + amplitude < _MIN_VARIANCE:
            return NO_BLUR
        unit, angle = (self.step * warp.scale) ** 2, warp.angle + math.atan2(sine, cosine) / 2
        major, minor = mean + amplitude, max(mean - amplitude, min(mean, 0))
        return Blur(unit * major, unit * (major - minor), angle + math.pi / 2)

    def _sample_profiles(self, image: BlurredImage, warp: Warp) -> np.ndarray:
        return image.sample_profiles(warp, self._rays, 2 * PROFILE_RADIUS + 2, 1.0)


def _measure_variances(profiles: np.ndarray) -> np.ndarray:
    """Return the variance of each edge's slope profile, from its width at half the peak."""
    slopes, window = np.diff(profiles, axis=0), np.s_[PROFILE_RADIUS - 2 : PROFILE_RADIUS + 3]
    peaks = slopes[window].max(axis=0)
    # A soft threshold gives a width with a fraction. Only the run around the peak counts.
    is_high = (slopes * (2.5 / (abs(peaks) + 1e-20)) - 0.75).clip(0, 1)
    runs = np.cumsum(is_high == 0, axis=0)
    peak_runs = runs[slopes[window].argmax(axis=0) + window.start, np.arange(len(peaks))]
    return np.square((is_high * (runs == peak_runs)).sum(axis=0) / _FWHM_PER_SIGMA)


def _make_line_kernel(sigma: float, angle: float) -> np.ndarray:
    """Return a Gaussian along a line, which is one pixel wide."""
    axis = np.arange(-math.ceil(2.5 * sigma), math.ceil(2.5 * sigma) + 1)
    offsets = (axis + 1j * axis[:, None]) * np.exp(-1j * angle)
    kernel = np.exp(-0.5 * (offsets.real / (sigma + 1e-3)) ** 2) * (1 - abs(offsets.imag)).clip(0)
    return (kernel / kernel.sum()).astype(np.float32)
