"""The match score: the normalized correlation of the template's and the frame's gradients.

Each gradient g is first saturated to g·|g| / (|g|² + k²), so that weak gradients contribute nothing
and strong ones contribute equally. Lighting, focus and surface finish then barely change the score.
"""

import math

import numpy as np

from pixtrack_ros.tracking.fit.blur import NO_BLUR, Blur
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.grid import compute_reference_magnitude
from pixtrack_ros.tracking.image.pyramid import to_point_array
from pixtrack_ros.tracking.image.sampling import compute_bounds
from pixtrack_ros.tracking.image.template import Template, compute_blur_level, compute_frame_blur
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.sampling import BlurredImage
from pixtrack_ros.tracking.kernels.score import compute_gradients, saturate_gradients

_CELLS_PER_SIDE = 44  # Of a square box.
_BLUR_CELLS = 0.7
_HALF_SATURATION = 0.35  # k, as a fraction of the reference magnitude.


class Appearance:
    def __init__(self, template: Template, blur_level: int = 0) -> None:
        self._template = template
        self._blurred: dict[int, Appearance] = {}
        self.cell_size = max(template.side / _CELLS_PER_SIDE, 1.0)
        self.blur = max(_BLUR_CELLS * self.cell_size, template.min_blur) * 2 ** (blur_level / 2)
        columns, rows = (max(round(length / self.cell_size), 4) for length in template.extent)
        self.points = template.make_grid(columns, rows)
        padded = np.pad(self.points, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
        self._padded_points = to_point_array(padded)
        self.mask = template.is_visible(self.points, self.blur).astype(np.float32)

        self.template_image = image = template.make_blurred_image(self.blur, is_cubic=False)
        magnitudes = np.hypot(*self._sample_gradients(image, template.patch_warp))
        reference = compute_reference_magnitude(magnitudes)
        is_strong = magnitudes >= min(_HALF_SATURATION * reference, magnitudes.max())
        strong_mean = float(magnitudes[is_strong].mean()) / reference + 1e-20
        self._gain_weights = np.float32(is_strong / (is_strong.sum() * strong_mean))
        """Their sum over a field's magnitudes is its reference magnitude."""
        self._min_gain = 1e-6 * reference / strong_mean
        self.template_field = self._sample_field(image, template.patch_warp)
        """The saturated gradients on the box's cells: (2, rows, columns)."""
        self._template_energy = float(np.vdot(self.template_field, self.template_field))

    def score_frame(self, frame: Frame, warp: Warp, blur: Blur = NO_BLUR) -> float:
        """A blurred frame gets the mean of its scores against the sharp and the blurred template.

        The first alone would lose the part, and the second alone accept any blob of its size.
        """
        score = self._score_region(frame, warp, NO_BLUR)
        if blur is NO_BLUR:
            return score
        level = compute_blur_level(self.blur, 1.0, blur.variance / warp.scale**2)
        if level not in self._blurred:
            self._blurred[level] = Appearance(self._template, level)
        return (score + self._blurred[level]._score_region(frame, warp, blur)) / 2

    def _score_region(self, frame: Frame, warp: Warp, blur: Blur) -> float:
        sigma = compute_frame_blur(self.blur, warp.scale)
        margin_px = self.cell_size * warp.scale + 2 * sigma
        region = compute_bounds(frame, warp, self._template.extent, margin_px)
        return self.score_warp(blur.blur_region(frame, region, sigma, is_cubic=False), warp)

    def score_warp(self, image: BlurredImage, warp: Warp) -> float:
        """Return the normalized correlation with the template's field, from 0 to 1."""
        field = self._sample_field(image, warp)
        energy_product = self._template_energy * float(np.vdot(field, field))
        correlation = float(np.vdot(field, self.template_field))
        return max(correlation / math.sqrt(energy_product + 1e-20), 0.0)

    def score_rotations(self, frame: Frame, warps: list[Warp]) -> list[float]:
        """Score `warps`, which may have any angle but must have nearly the same center."""
        first, side = warps[0], math.hypot(*self._template.extent) * 1.2
        region = compute_bounds(frame, first._replace(angle=0.0), (side, side), 0)
        image = frame.blur_region(region, compute_frame_blur(self.blur, first.scale), False)
        return [self.score_warp(image, warp) for warp in warps]

    def _sample_field(self, image: BlurredImage, warp: Warp) -> np.ndarray:
        gradients = self._sample_gradients(image, warp)
        return saturate_gradients(gradients, self._gain_weights, self._min_gain, _HALF_SATURATION)

    def _sample_gradients(self, image: BlurredImage, warp: Warp) -> np.ndarray:
        return compute_gradients(image.sample_points(warp, self._padded_points), self.mask)
