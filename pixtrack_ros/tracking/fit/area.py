"""The area fit: the warp that matches the template's gray values to the frame's, tile by tile.

Each tile has its own gain and bias, so a shadow does not shift the fit. Each is weighted by its
residual, so background tiles drop out. Three nuisance parameters absorb defocus and motion blur.
"""

import math
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.fit.solver import NormalEquations, compute_jacobian
from pixtrack_ros.tracking.image.pyramid import to_point_array
from pixtrack_ros.tracking.image.template import Template, is_on_image
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.area import AreaSolver
from pixtrack_ros.tracking.kernels.sampling import BlurredImage

_GRID_SIZE = 48  # Sample points along the side of a large square box.
_TILE_SIZE = 8  # Sample points along a tile's side.
_CORNER_INDICES = [0, _TILE_SIZE - 1, -_TILE_SIZE, -1]
_MODEL_ERROR = 0.01  # The misalignment that counts as noise, as a fraction of the blur.


class AreaFit(NamedTuple):
    equations: NormalEquations
    residual_px: float
    """The residual in excess of the noise, as the equivalent shift in template pixels."""


class AreaModel:
    """Arrays are indexed by (tile, point)."""

    def __init__(self, template: Template, blur: float) -> None:
        self.blur = blur
        spacing = max(math.sqrt(math.prod(template.extent)) / _GRID_SIZE, 1.0)
        self._offsets = points = _make_tile_points(template, spacing)
        point_array = to_point_array(points)
        is_visible = template.is_visible(points, blur, with_outline=False)

        image, finite_difference_step = template.make_blurred_image(blur), blur / 2
        offsets = -finite_difference_step, 0, finite_difference_step
        warps = [template.patch_warp.translate(dx, dy) for dy in offsets for dx in offsets]
        top_left, top, top_right, left, center, right, bottom_left, bottom, bottom_right = (
            image.sample_points(warp, point_array).astype(float) for warp in warps
        )
        gray_unit = float(center.std()) + template.noise_sigma
        differences = np.dstack([right - left, bottom - top])
        image_gradient = differences / (2 * finite_difference_step * gray_unit)
        jacobian = -compute_jacobian(points / template.radius, image_gradient)
        # To first order, defocus or motion blur adds a combination of the second derivatives.
        mixed = (top_left + bottom_right - top_right - bottom_left) / 4
        curvatures = np.array([right + left - 2 * center, bottom + top - 2 * center, mixed])
        design = np.concatenate([jacobian, curvatures * (4 / gray_unit)]).swapaxes(0, 1)

        # Projecting out a tile's constant vector and its pattern eliminates its bias and its gain.
        point_counts = np.maximum(is_visible.sum(axis=1), 1.0)
        constant = (is_visible / np.sqrt(point_counts)[:, None])[:, None]
        values = _project_out(constant, (center * is_visible)[:, None] / gray_unit)
        contrasts = np.linalg.norm(values[:, 0], axis=1) + 1e-9
        pattern = values / contrasts[:, None, None]
        design = _project_out(pattern, _project_out(constant, design * is_visible[:, None]))
        basis = np.concatenate([constant, pattern, design], axis=1)
        squared_slopes = np.square(design[:, :2]).sum(axis=(1, 2))
        noise_variance = template.noise_sigma**2 / (4 * math.pi * blur**2)  # After the blur.
        tile_noise = point_counts * noise_variance / gray_unit**2
        noise_floors = tile_noise + (_MODEL_ERROR * blur) ** 2 * squared_slopes
        statistics = np.column_stack([contrasts, tile_noise, noise_floors])
        self._point_counts = point_counts * (point_counts > _TILE_SIZE)
        # Sample points per independent sample of the blurred noise.
        correlated_count = max(2 * math.pi * blur**2 / spacing**2, 1.0)
        self._solver = AreaSolver(point_array, basis, statistics, gray_unit, correlated_count / 2)

    def fit_warp(
        self, image: BlurredImage, warp: Warp, clip_size: tuple[int, int] | None
    ) -> AreaFit | None:
        """Linearize at `warp`, which must be nearly converged. Return None if no tile is usable.

        `clip_size` is the frame's size if the frame's border clips the target.
        """
        point_counts = self._point_counts
        if clip_size:
            x, y = warp.project_points(self._offsets[:, _CORNER_INDICES]).T
            is_inside = is_on_image(x, y, clip_size, self.blur * warp.scale).all(axis=0)
            point_counts = point_counts * is_inside
        fit = self._solver.fit_tiles(image, warp, point_counts)
        return AreaFit(NormalEquations(fit[0]), fit[1]) if fit else None


def _make_tile_points(template: Template, spacing: float) -> np.ndarray:
    """Return offsets (tile, point, 2) that cover the box, about `spacing` template pixels apart."""
    columns, rows = (max(round(length / spacing / _TILE_SIZE), 1) for length in template.extent)
    points = template.make_grid(columns * _TILE_SIZE, rows * _TILE_SIZE)
    tiles = points.reshape(rows, _TILE_SIZE, columns, _TILE_SIZE, 2).swapaxes(1, 2)
    return tiles.reshape(-1, _TILE_SIZE**2, 2)


def _project_out(unit_vectors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Remove from `vectors` their components along `unit_vectors`, tile by tile."""
    return vectors - (vectors * unit_vectors).sum(axis=2, keepdims=True) * unit_vectors
