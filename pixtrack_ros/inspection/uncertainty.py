"""The sigmas of an inspection: noise, the edge model and clipping, but not the calibration."""

import math
from typing import NamedTuple

import numpy as np

from pixtrack_ros.inspection.fitting import OutlineFit, get_quantile
from pixtrack_ros.inspection.holes import HoleFits
from pixtrack_ros.inspection.polygons import shift_cyclic
from pixtrack_ros.inspection.silhouette import POINT_SPACING

# These are in blur sigmas.
_CLIPPED_SIGMA = 0.3  # Overexposure by 1.5 moves an edge by about this much.
_MODEL_SIGMA = 0.0015  # The error of an edge without noise.
_UNRESOLVED_SIGMA = 0.25  # Of the radius of a hole that is no larger than the blur.
_BLUR_SHIFT_ERROR = 0.035  # Of the correction for blur, since the real kernel is not Gaussian.


class ErrorModel(NamedTuple):
    """Lengths are in meters."""

    blur: float
    noise_sigma: float
    """Of one point, along its normal."""
    correlation_count: float
    """The number of consecutive points that are worth one independent one."""

    @staticmethod
    def from_outline(outline: OutlineFit, blur: float, step: float) -> "ErrorModel":
        """The noise is from differences of near points, so that a form error does not count."""
        # White noise that is smoothed by σ is correlated over 2√π·σ.
        correlation_count = 2 * math.sqrt(math.pi) * step / POINT_SPACING
        distances = outline.comparison.distances
        differences = shift_cyclic(distances, math.ceil(correlation_count)) - distances
        noise_sigma = get_quantile(abs(differences), 0.683) / math.sqrt(2)
        return ErrorModel(blur, noise_sigma, correlation_count)

    def compute_point_sigma(self, is_clipped: bool) -> float:
        sigmas = _MODEL_SIGMA * self.blur, _CLIPPED_SIGMA * self.blur * is_clipped
        return math.hypot(self.noise_sigma, *sigmas)

    def compute_hole_sigmas(
        self,
        fits: HoleFits,
        residuals: np.ndarray,
        is_clipped: np.ndarray,
        radii: np.ndarray,
        arms: np.ndarray,
        outline: OutlineFit,
        is_outline_clipped: np.ndarray,
    ) -> np.ndarray:
        """Return those of `fits.motions`. `arms` lead from the outline's center to the holes."""
        to_holes = np.zeros((len(arms), 3, 3))  # From the datum's motion.
        to_holes[:, 0, 0] = to_holes[:, 1, 1] = 1
        to_holes[:, 0, 2], to_holes[:, 1, 2] = -arms.imag, arms.real
        residuals = residuals * (fits.comparison.allowances == 0)
        point_variances = np.maximum(fits.groups.compute_means(residuals**2), self.noise_sigma**2)
        variances = point_variances[:, None] * fits.cofactors.diagonal(axis1=1, axis2=2)
        variances += self.noise_sigma**2 * (to_holes @ outline.cofactors * to_holes).sum(axis=2)
        variances = variances * self.correlation_count + (_MODEL_SIGMA * self.blur) ** 2
        ratios = self.blur / np.maximum(radii + fits.motions[:, 2], self.blur)
        growth_sigmas = np.hypot(_BLUR_SHIFT_ERROR * ratios / 2, _UNRESOLVED_SIGMA * ratios**4)
        variances[:, 2] += (self.blur * growth_sigmas) ** 2
        # Clipping moves the outline inward and a hole's edge outward, or both the other way.
        clip_effects = fits.solve_motions(is_clipped) + to_holes @ (
            outline.gains @ is_outline_clipped
        )
        return np.sqrt(variances + (_CLIPPED_SIGMA * self.blur * clip_effects) ** 2)
