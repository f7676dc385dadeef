"""A nominal contour, and the distance of measured edge points from it. Points are complex.

`blur` is the Gaussian sigma of the image's edges, in meters.
"""

import functools
import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from scipy.spatial import cKDTree
from scipy.special import i0e, i1e

from pixtrack_ros.inspection.polygons import (
    Circle,
    Groups,
    compute_centroid,
    compute_normals,
    compute_size,
    fit_circle,
    resample_polygon,
    shift_cyclic,
    to_rows,
)
from pixtrack_ros.tracking.drawing import compute_area

# Some programs export a circle as a spline, or as a polygon of 24 sides or more.
_MAX_RADIUS_ERROR, _MAX_CHORD = 0.002, 0.27  # Of the radius.
_SPACING = 0.5  # Pixels.
# In blur sigmas. A contour that blur moves further has a corner, with a radius under 3.3.
_MAX_RESOLVED_SHIFT, _CORNER_RADIUS = 0.15, 3.0
_CORNER_ALLOWANCE = 3.5  # Of that shift. It covers the retreat of a tip of 30°.
_MAX_UNSAMPLED_LENGTH = 6.0  # Blur sigmas.
# In blur sigmas, a disc's slope at ρ is exp(−ρ²/2)·I₁(u), with u = ρ·r. It peaks at ρ² = u·I₁′/I₁.
_PRODUCTS = np.geomspace(0.1, 1e7, 500)
_PEAK_RADII = np.sqrt(_PRODUCTS * i0e(_PRODUCTS) / i1e(_PRODUCTS) - 1)
_RADIUS_CORRECTIONS = _PRODUCTS / _PEAK_RADII - _PEAK_RADII


class Comparison(NamedTuple):
    """Arrays with an entry for each measured point."""

    distances: np.ndarray
    """Along `normals`, less the shift that blur causes."""
    normals: np.ndarray
    """Outward unit vectors of the nominal contour."""
    allowances: np.ndarray
    """The distance that blur may cause at a corner, and 0 elsewhere."""
    indices: np.ndarray
    """Of the nearest of `NominalContour.points`. 0 for a circle."""

    def split_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nominal position of each measured point, and its deviation from there."""
        excess = np.copysign(np.maximum(abs(self.distances) - self.allowances, 0), self.distances)
        return points - self.distances * self.normals, excess * self.normals


def find_circle(vertices: np.ndarray) -> Circle | None:
    center, radius = circle = fit_circle(vertices)
    is_round = abs(abs(vertices - center) - radius).max() < _MAX_RADIUS_ERROR * radius
    has_flat = abs(shift_cyclic(vertices, 1) - vertices).max() > _MAX_CHORD * radius
    return circle if is_round and not has_flat else None


def compare_to_circles(
    offsets: np.ndarray, groups: Groups, nominal_radii: np.ndarray, blur: float
) -> Comparison:
    """`offsets` are from the center of each group's circle."""
    radii = abs(offsets)
    # The measured radius gives the curvature, so that a hole of the wrong size reads right too.
    mean_radii = groups.compute_means(radii)
    distances = (
        radii + (_deblur_radii(mean_radii, blur) - mean_radii - nominal_radii)[groups.indices]
    )
    return Comparison(distances, offsets / (radii + 1e-30), 0 * radii, np.zeros(len(radii), int))


def _deblur_radii(radii: np.ndarray, blur: float) -> np.ndarray:
    """Return the radii of the discs whose blurred images have their peak slopes at `radii`."""
    return radii + blur * np.interp(radii / blur, _PEAK_RADII, _RADIUS_CORRECTIONS)


class _IndexMap:
    """The index of the nearest point, to within a cell. A k-d tree takes ten times as long."""

    def __init__(self, points: np.ndarray, cell_size: float) -> None:
        size = compute_size(points) / cell_size
        margin = 4 + 0.1 * abs(size)
        self._cell_size = cell_size
        self._origin = complex(points.real.min(), points.imag.min()) - margin * cell_size * (1 + 1j)
        self._indices: np.ndarray = np.full(
            (int(size.imag + 2 * margin), int(size.real + 2 * margin)), -1, np.int32
        )
        self._indices[self._find_cells(points)] = np.arange(len(points))
        is_empty = self._indices < 0
        _, labels = cv2.distanceTransformWithLabels(
            is_empty.view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        self._indices = self._indices[~is_empty].take(
            labels.astype(np.intp) - 1
        )  # Labels count in row-major order.

    def find_nearest(self, points: np.ndarray) -> np.ndarray:
        return self._indices[self._find_cells(points)]

    def _find_cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, (height, width) = (points - self._origin) / self._cell_size, self._indices.shape
        return cells.imag.clip(0, height - 1).astype(int), cells.real.clip(0, width - 1).astype(int)


class NominalContour:
    def __init__(self, vertices: np.ndarray, pixel_size: float) -> None:
        self.circle = circle = find_circle(vertices)
        self.center = circle.center if circle else compute_centroid(vertices)
        self.radius = circle.radius if circle else math.sqrt(compute_area(vertices) / math.pi)
        """Of the disc with the same area."""
        vertices = circle.make_vertices(720) if circle else vertices
        self.points, self._spacing = resample_polygon(vertices, _SPACING * pixel_size)
        self._blur_effects: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    @functools.cached_property
    def _index_map(self) -> _IndexMap:
        return _IndexMap(self.points, self._spacing / _SPACING)

    def compare_points(self, points: np.ndarray, blur: float) -> Comparison:
        """Blur moves an edge of curvature κ by κ·σ²/2 toward its center of curvature."""
        if self.circle:
            groups = Groups(np.array([len(points)]))
            return compare_to_circles(points - self.center, groups, np.array([self.radius]), blur)
        normals, shifts, allowances = self._get_blur_effects(blur)
        indices = self._index_map.find_nearest(points)
        lateral_steps = (
            (points - self.points[indices]) * normals[indices].conj()
        ).imag / self._spacing
        indices = (indices + np.rint(lateral_steps.clip(-4, 4)).astype(int)) % len(self.points)
        normals, shifts, allowances = normals[indices], shifts[indices], allowances[indices]
        offsets = (points - self.points[indices]) * normals.conj()
        # Beyond a convex corner, the offset is not along the normal.
        lateral_distances = np.maximum(abs(offsets.imag) - self._spacing, 0)
        distances = np.copysign(np.hypot(offsets.real, lateral_distances), offsets.real)
        return Comparison(distances - blur**2 * shifts, normals, allowances, indices)

    def remove_blur(self, blur: float) -> np.ndarray:
        """Return the vertices of the sharp contour, if this one was measured in an image."""
        if self.circle:
            return Circle(
                self.center, float(_deblur_radii(np.array(self.radius), blur))
            ).make_vertices()
        normals, shifts, _ = self._get_blur_effects(blur)
        return self.points - blur**2 * shifts * normals

    def measure_missing_depth(
        self, points: np.ndarray, comparison: Comparison, blur: float
    ) -> float:
        """Return the largest distance from a part of the nominal to `points`.

        Every measured point is near the nominal if a thin tooth or slot is missing altogether.
        """
        if self.circle:
            return 0.0
        indices, count = np.sort(comparison.indices), len(self.points)
        ends = np.append(indices[1:], indices[0] + count)
        is_gap = (ends - indices) * self._spacing > _MAX_UNSAMPLED_LENGTH * blur
        if not is_gap.any():
            return 0.0
        gaps = np.concatenate(list(map(np.arange, indices[is_gap], ends[is_gap]))) % count
        measured_tree = cKDTree(to_rows(resample_polygon(points, self._spacing / 2)[0]))
        depths = measured_tree.query(to_rows(self.points[gaps]))[0] - self._spacing / 4
        depths -= self._get_blur_effects(blur)[2][gaps]
        return max(float(depths.max()), 0.0)

    def _get_blur_effects(self, sigma: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each point's normal, shift per unit of blur variance, and allowance."""
        level = round(4 * math.log2(sigma / self._spacing))
        if level not in self._blur_effects:
            sample_sigma = 2 ** (level / 4)
            sigma = sample_sigma * self._spacing
            smoothed = gaussian_filter1d(self.points, sample_sigma, mode="wrap")
            normals = compute_normals(smoothed)
            shifts = ((smoothed - self.points) * normals.conj()).real
            corner_shifts = abs(shifts) * (abs(shifts) > _MAX_RESOLVED_SHIFT * sigma)
            window = 2 * round(_CORNER_RADIUS * sample_sigma) + 1
            allowances = _CORNER_ALLOWANCE * maximum_filter1d(corner_shifts, window, mode="wrap")
            self._blur_effects[level] = normals, shifts * (allowances == 0) / sigma**2, allowances
        return self._blur_effects[level]
