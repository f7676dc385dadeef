"""The sub-pixel fit. Its reference is always the template, so error does not accumulate.

A step is the outline's sample spacing: one template pixel, or 1/128 of the box's side if larger.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.estimate import Support, WarpEquations
from pixtrack_ros.tracking.fit.area import AreaModel
from pixtrack_ros.tracking.fit.blur import NO_BLUR, PROFILE_RADIUS, Blur, BlurMeter
from pixtrack_ros.tracking.fit.edges import SEARCH_RADIUS, FlatBoxError
from pixtrack_ros.tracking.fit.outline import AFFINE, MIN_FOUND_FRACTION, SIMILARITY, OutlineModel
from pixtrack_ros.tracking.fit.solver import (
    POSE_COUNT,
    NormalEquations,
    apply_update,
    constrain_equations,
)
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import compute_bounds
from pixtrack_ros.tracking.image.template import (
    SCALE_LIMITS,
    Template,
    compute_blur_level,
    compute_frame_blur,
)
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.sampling import BlurredImage
from pixtrack_ros.tracking.kernels.solver import add_systems, solve_with_shrinkage
from pixtrack_ros.tracking.kernels.warps import transform_covariance

UNOBSERVABLE_VARIANCE = 10.0
"""In rad² for an angle, and in units of `Template.radius`² for any other pose direction."""
COVARIANCE_INFLATION = 1.5
"""A sandwich estimate from a few dozen blocks is biased low."""

_FINE_STEPS_PER_SIDE, _COARSE_STEPS_PER_SIDE = 128, 40
_MAX_FINE_POINTS, _MAX_COARSE_POINTS = 416, 96
_MAX_ITERATIONS = 4
# In steps, and per unit of `table_contrast`, since a textured table shifts a faint outline.
_MAX_RIGID_RESIDUAL, _TABLE_RESIDUAL = 0.16, 1.0
_MAX_WIDENING = 0.1  # Above it, the blur is measured.
_CONVERGENCE_STEPS = 0.3  # Within this distance, the linearization error is negligible.
_POSE_IDENTITY = np.eye(POSE_COUNT)
_MAX_ANISOTROPY = 0.6
# The fraction of edge points that must observe a pose direction. It is higher for a round part,
# whose box also contains background edges.
_MIN_OBSERVING_FRACTION, _MIN_OBSERVING_FRACTION_ROUND = 0.02, 0.15
_BIAS_PER_RESIDUAL = 0.08  # A fit's systematic error, as a fraction of its residual.
_SIDE_LIGHT_SHIFT = 0.5  # The outline fit's bias in steps, per unit of `flank_asymmetry`.
_SHADOW_SHIFT = 4.0  # The same in a blurred frame, where a shadow merges with the edge.
_SHARED_BIAS = 0.22  # Of the two fits' distance: what shifts one fit also shifts the better one.
_INTERPOLATION_SIGMA = 0.001  # Pixels.


class Fit(NamedTuple):
    warp: Warp
    covariance: np.ndarray
    """4x4, over center x, center y, scale and angle."""
    residual_sigma: float
    """The robust standard deviation of the edge residuals, in steps."""
    deformation: float
    """`residual_sigma` over the largest that a rigid target shows."""
    support: Support
    gain: float
    """The frame's contrast relative to the template's."""
    widening: float
    """As in `OutlineFit`."""
    blur: Blur
    image_size: tuple[int, int]
    image: BlurredImage
    """The fitted region, blurred like the template at `Template.contour_step` and `blur_level`."""
    blur_level: int
    equations: WarpEquations


class Fitter:
    """Iterates the outline fit to convergence, then combines it with one update of the area fit."""

    def __init__(self, template: Template, is_round: bool = False) -> None:
        """Raise FlatBoxError if the template has too few edges."""
        self._min_observing_fraction = _get_min_observing_fraction(is_round)
        self._template = template
        self._step = max(template.side / _FINE_STEPS_PER_SIDE, template.min_blur, 1.0)
        self._outline_blur = max(0.6 * self._step, template.min_blur)
        table_contrast = template.silhouette.table_contrast if template.silhouette else 0.0
        self._max_rigid_residual = math.hypot(_MAX_RIGID_RESIDUAL, _TABLE_RESIDUAL * table_contrast)
        self._outlines: dict[int, OutlineModel] = {}
        self._areas: dict[int, AreaModel] = {}
        null_space = self._get_outline(1.0).null_space
        dx, dy, _, rotation = null_space @ null_space[3]  # A unit rotation's unobservable part.
        self.is_angle_unobservable = bool(rotation > 0.3)
        # The outlines at other blur levels must agree with this one on the angle's observability.
        self._min_observing_fraction = _get_min_observing_fraction(self.is_angle_unobservable)
        self.is_position_unobservable = null_space.shape[1] > self.is_angle_unobservable
        """Whether any direction but the angle is unobservable, as along a straight edge."""
        self.pivot = (
            (-dy / rotation * template.radius, dx / rotation * template.radius)
            if self.is_angle_unobservable
            else (0.0, 0.0)
        )
        """The offset of a round target's center from the box's center."""

    @functools.cached_property
    def coarse_outline(self) -> OutlineModel:
        """Fewer edge points at a larger step, for an initial warp that is several pixels off."""
        template, min_fraction = self._template, self._min_observing_fraction
        step = max(template.side / _COARSE_STEPS_PER_SIDE, template.min_blur / 0.7, 1.0)
        try:
            return OutlineModel(template, step, 0.7 * step, _MAX_COARSE_POINTS, min_fraction)
        except FlatBoxError:  # This blur removes a fine texture.
            return self._get_outline(1.0)

    def fit_warp(self, frame: Frame, initial_warp: Warp, is_rough: bool = False) -> Fit | None:
        """Return None if the fit finds too few edges, or does not converge to a plausible warp.

        With `is_rough`, a coarse alignment runs first, and `initial_warp` may be off by 5% of the
        target's side.
        """
        if not self._is_plausible(initial_warp, initial_warp):
            return None
        fit = self._fit_frame(frame, NO_BLUR, initial_warp, is_rough)
        if fit and abs(fit.widening) < _MAX_WIDENING:
            return fit
        warp = fit.warp if fit else initial_warp
        if (blur := self._measure_blur(frame, warp)) is NO_BLUR:
            return fit
        blurred_fit = self._fit_frame(frame, blur, warp, is_rough=False)
        radius, step = self._template.radius, self._template.contour_step
        if not blurred_fit or blurred_fit.warp.compute_separation(warp, radius) < step * warp.scale:
            return blurred_fit or fit
        # The blur was measured too far from the edges.
        warp = blurred_fit.warp
        return self._fit_frame(frame, self._measure_blur(frame, warp), warp, is_rough=False)

    def align_affine(self, frame: Frame, warp: Warp) -> Warp | None:
        """Return the affine warp to which the coarse alignment converges, if it is plausible."""
        coarse, aligned = self.coarse_outline, warp
        image, _ = self._blur_region(
            frame, NO_BLUR, warp, coarse.blur, 3 * SEARCH_RADIUS * coarse.step
        )
        for _ in range(3):
            aligned, _ = coarse.align_warp(image, aligned, AFFINE)
        return aligned if self._is_plausible(aligned, aligned) else None

    @functools.cached_property
    def _blur_meter(self) -> BlurMeter:
        return BlurMeter(self._template)

    def _measure_blur(self, frame: Frame, warp: Warp) -> Blur:
        step = self._template.contour_step
        image, _ = self._blur_region(frame, NO_BLUR, warp, step, (PROFILE_RADIUS - 3) * step)
        return self._blur_meter.measure_blur(image, warp)

    def _fit_frame(
        self, frame: Frame, blur: Blur, initial_warp: Warp, is_rough: bool
    ) -> Fit | None:
        radius = self._template.radius
        if is_rough:
            coarse = self.coarse_outline
            margin = 2 * SEARCH_RADIUS * coarse.step
            image, _ = self._blur_region(frame, blur, initial_warp, coarse.blur, margin)
            initial_warp, inlier_fraction = coarse.align_warp(image, initial_warp, SIMILARITY)
            if inlier_fraction < MIN_FOUND_FRACTION:
                return None
            if not self._is_plausible(initial_warp, initial_warp):
                return None

        outline, warp = self._get_outline(initial_warp.scale, blur.variance), initial_warp
        step = outline.step
        image, clip_size = self._blur_region(
            frame, blur, warp, outline.blur, 2 * SEARCH_RADIUS * step
        )
        for _ in range(_MAX_ITERATIONS):
            if (outline_fit := outline.fit_warp(image, warp, clip_size)) is None:
                return None
            null_space, residual_sigma = outline_fit.null_space, outline_fit.residual_sigma
            system = constrain_equations(outline_fit.equations, null_space)
            if not (solution := solve_with_shrinkage(system, warp, radius)):
                return None
            update, covariance = solution
            warp = apply_update(warp, update, radius)
            if not self._is_plausible(warp, initial_warp):
                return None
            if update.dot(update) < (_CONVERGENCE_STEPS * step + residual_sigma * step) ** 2:
                break
        else:
            return None

        bias, area_weight, disagreement = _BIAS_PER_RESIDUAL * residual_sigma * step, 0.0, 0.0
        level = compute_blur_level(self._template.contour_step, warp.scale, blur.variance)
        area = self._get_area(level)
        area_image, clip_size = self._blur_region(frame, blur, warp, area.blur, area.blur)
        if area_fit := area.fit_warp(area_image, warp, clip_size):
            biases = bias, _BIAS_PER_RESIDUAL * area_fit.residual_px
            equations, area_weight = _combine_equations(
                outline_fit.equations, update, area_fit.equations, biases
            )
            system = constrain_equations(equations, null_space)
            if not (solution := solve_with_shrinkage(system, warp, radius)):
                return None
            update, covariance = solution
            warp, bias = apply_update(warp, update, radius), min(biases)
            # With s = area_weight, the mixture of two fits that are d apart has a variance of
            # s(1 − s)·d²/2 per axis.
            distance = area_fit.equations.compute_shift()
            disagreement = distance * math.sqrt(
                area_weight * (1 - area_weight) / 2 + _SHARED_BIAS**2
            )
        # Side light shifts all edges in one direction, which leaves no residual.
        light_bias = outline_fit.flank_asymmetry * step
        light_bias *= _SHADOW_SHIFT if blur.variance > 0 else _SIDE_LIGHT_SHIFT * (1 - area_weight)
        systematic_sigma = math.hypot(bias, disagreement, light_bias, _INTERPOLATION_SIGMA)
        covariance = COVARIANCE_INFLATION * covariance + systematic_sigma**2 * _POSE_IDENTITY
        covariance = self._transform_covariance(covariance, null_space, warp)
        support = Support(outline.points, outline_fit.is_inlier, warp)
        gain, widening = outline_fit.gain, outline_fit.widening
        return Fit(
            warp,
            covariance,
            residual_sigma,
            residual_sigma / self._max_rigid_residual,
            support,
            gain,
            widening,
            blur,
            frame.size,
            area_image.make_linear(),
            level,
            WarpEquations(system, update, systematic_sigma, outline.edges, area_image.barrel),
        )

    def _get_area(self, level: int) -> AreaModel:
        if level not in self._areas:
            blur = self._template.contour_step * 2 ** (level / 2)
            self._areas[level] = AreaModel(self._template, blur)
        return self._areas[level]

    def _get_outline(self, scale: float, frame_variance: float = 0.0) -> OutlineModel:
        level = compute_blur_level(self._outline_blur, scale, frame_variance)
        if level not in self._outlines:
            blur = self._outline_blur * 2 ** (level / 2)
            step, min_fraction = max(self._step, blur), self._min_observing_fraction
            try:
                outline = OutlineModel(self._template, step, blur, _MAX_FINE_POINTS, min_fraction)
            except FlatBoxError:
                if not level:
                    raise
                outline = self._outlines[0]
            self._outlines[level] = outline
        return self._outlines[level]

    def _blur_region(
        self, frame: Frame, blur: Blur, warp: Warp, template_blur: float, margin: float
    ) -> tuple[BlurredImage, tuple[int, int] | None]:
        """Return the blurred region around `warp`, and the frame's size if its border clips that.

        `template_blur` and `margin` are in template pixels.
        """
        sigma = compute_frame_blur(template_blur, warp.scale)
        margin_px = margin * warp.scale + 3 * sigma + 2
        region = compute_bounds(frame, warp, self._template.extent, margin_px)
        left, top, right, bottom = region
        is_clipped = min(left, top) == 0 or right == frame.size[0] or bottom == frame.size[1]
        image = blur.blur_region(frame, region, sigma, True)
        # The lens's cubic term is the same in both views only if their scales are.
        image.barrel = frame.distortion * (warp.scale**2 - 1)
        return image, frame.size if is_clipped else None

    def _is_plausible(self, warp: Warp, initial_warp: Warp) -> bool:
        max_distance = 3 * SEARCH_RADIUS * self._step * max(initial_warp.scale, 1)
        return (
            SCALE_LIMITS[0] < warp.scale < SCALE_LIMITS[1]
            and 0.7 < warp.scale / initial_warp.scale < 1.4
            and warp.distance_to(initial_warp) < max_distance
            and math.hypot(warp.stretch, warp.skew) < _MAX_ANISOTROPY
            and math.hypot(*warp.bend) * self._template.radius < 0.2
        )

    def _transform_covariance(
        self, covariance: np.ndarray, null_space: np.ndarray, warp: Warp
    ) -> np.ndarray:
        """Convert from the pose parameters to image x, y, scale and angle, adding `null_space`."""
        radius = self._template.radius
        if null_space.size:
            # A ring rotates about its own center, not the box's, so its null vector has small
            # components in the other parameters. Those parameters are still measured.
            null_space = null_space * (abs(null_space) > 0.3)
            projector = null_space.dot(null_space.T)
            covariance = covariance + UNOBSERVABLE_VARIANCE * radius**2 * projector
        return transform_covariance(warp, covariance, radius)


def _get_min_observing_fraction(is_round: bool) -> float:
    return _MIN_OBSERVING_FRACTION_ROUND if is_round else _MIN_OBSERVING_FRACTION


def _combine_equations(
    outline: NormalEquations, update: np.ndarray, area: NormalEquations, biases: tuple[float, float]
) -> tuple[NormalEquations, float]:
    """Return the combined equations, and the weight of `area` in them.

    `update` has been applied since `outline` was formed.
    Each fit's weight is proportional to 1/(variance + bias²)², so a clearly better fit dominates.
    """
    outline_variance = 1 / (outline.translation_precision + 1e-30)
    area_variance = 1 / (area.translation_precision + 1e-30)
    error_ratio = (area_variance + biases[1] ** 2) / (outline_variance + biases[0] ** 2)
    area_weight = 1 / (1 + error_ratio**2)
    outline_weight = 1 - area_weight
    # Both fits read the same pixels, so their covariance is taken as half of the smaller variance.
    variance = outline_weight**2 * outline_variance + area_weight**2 * area_variance
    variance += area_weight * outline_weight * min(outline_variance, area_variance)
    outline_factor = outline_weight * outline_variance / variance
    area_factor = area_weight * area_variance / variance
    system = add_systems(outline.system, update, outline_factor, area.system, area_factor)
    return NormalEquations(system), area_weight
