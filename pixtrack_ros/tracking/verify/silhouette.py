"""Separate a part from the table in one image, by the closed outline that fills the taught box."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from pixtrack_ros.tracking.image.grid import (
    Grid,
    GridImage,
    compute_reference_magnitude,
    compute_slope_noise,
)
from pixtrack_ros.tracking.image.template import Foreground, Silhouette, Template, is_on_image

_THRESHOLD_COUNT = 24
# A smaller outline is a detail of a scene. Fractions of the box's longer side, and of its area.
_MIN_LENGTH, _MIN_AREA = 0.5, 0.12
_MAX_MARGIN_SPREAD = 0.35  # Of its length. A box around a part has about equal margins.
_MAX_MOUNTED_AREA = 0.7  # Of the box, amid edges that are as strong as the part's.
_MARGIN_STEPS = 1.0  # An outline that is found by its slope may lie this far inside the edge.
_RIM_STEPS = 2.5  # From an edge to where its blur has nearly ended.
_MIN_SLOPE_RATIO = 2.0  # By which a part's slopes differ from the table's.
_MIN_TEXTURE_SLOPE = 0.08  # Of the part's strongest edge. A weaker texture does no harm.
_SURROUNDINGS_WIDTH = 0.3  # Of the box's side.
# The edges outside the outline that the table does not explain, relative to those inside.
_MAX_UNEXPLAINED_FRACTION = 0.1


def find_silhouette(template: Template) -> Silhouette | None:
    """Return None unless there is such an outline, and the rest of the box looks like the table."""
    step, extent = template.contour_step, np.array(template.extent)
    grid = Grid(extent + 2 * _SURROUNDINGS_WIDTH * template.side, step)
    image = GridImage(grid, template.make_blurred_image(step), template.patch_warp)
    (top, bottom), (left, right) = grid.find_cells(np.outer((-1, 1), extent / 2 + 2 * step))
    window = np.s_[top : bottom + 1, left : right + 1]
    min_slope = 3 * step * compute_slope_noise(template.noise_sigma, step)
    outlines = _generate_outlines(
        image.values[window], (image.slopes * image.is_edge)[window], min_slope
    )
    slopes = cv2.dilate(image.slopes[window], np.ones((5, 5), np.uint8))

    def compute_slope(outline: np.ndarray) -> float:
        return float(np.sort(slopes[outline[:, 0, 1], outline[:, 0, 0]])[len(outline) // 5])

    def compute_merit(outline: np.ndarray) -> float:
        """Prefer the largest outline that is an edge nearly all round."""
        return cv2.contourArea(outline) * compute_slope(outline)

    if (outline := max(outlines, key=compute_merit, default=None)) is None:
        return None
    inside = np.zeros(grid.shape, np.uint8)
    cv2.drawContours(inside, [outline], 0, 1, cv2.FILLED, offset=(int(left), int(top)))
    distances = grid.compute_distances(inside.view(bool)) - _MARGIN_STEPS * step
    reference = compute_reference_magnitude(image.slopes[distances <= 2 * step])
    if not _is_table(template, image, distances, reference):
        return None
    # A box that the outline fills has little table to lose, but may show a mounted part's pads.
    is_filled = inside.sum() * step**2 > _MAX_MOUNTED_AREA * math.prod(template.extent)
    if is_filled and np.percentile(image.slopes[distances > 2 * step], 98) > 0.8 * reference:
        return None
    # A texture has closed level lines too. A part has a sharper outline, or is smoother inside.
    table_slope = float(image.slopes[distances > 2 * step].mean())
    is_sharp = compute_slope(outline) > _MIN_SLOPE_RATIO * table_slope
    is_smooth = np.median(image.slopes[inside.view(bool)]) < table_slope / _MIN_SLOPE_RATIO
    if not (is_sharp or is_smooth):
        return None
    is_inside = _add_strong_edges(template, image, inside)
    distances = grid.compute_distances(is_inside) - _MARGIN_STEPS * step
    is_texture = _find_texture(image, is_inside, distances > 2 * step)
    foreground = Foreground(grid, np.where(is_texture, np.inf, distances))
    return Silhouette(foreground, distances <= 0, table_slope / reference)


def _add_strong_edges(template: Template, image: GridImage, inside: np.ndarray) -> np.ndarray:
    """Add what is far stronger than any edge around the box, such as a pad of another color."""
    grid = image.grid
    is_around = (
        grid.compute_distances(template.contains_points(grid.points)) > _RIM_STEPS * grid.step
    )
    min_slope = max(
        _MIN_SLOPE_RATIO * image.slopes[is_around].max(initial=0), image.slopes.max() / 4
    )
    is_strong = (image.is_edge & (image.slopes > min_slope)).view(np.uint8)
    union = cv2.morphologyEx(inside | is_strong, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8))
    outlines = cv2.findContours(union, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return cv2.drawContours(union, outlines, -1, 1, cv2.FILLED).view(bool)


def _find_texture(image: GridImage, is_inside: np.ndarray, is_table: np.ndarray) -> np.ndarray:
    """Return the cells at which the table's texture shows, as through a hole."""
    grid, values, rim_px = image.grid, image.values, _RIM_STEPS * image.grid.step
    depths = grid.compute_distances(~is_inside)
    part = np.median(values[is_inside & (abs(depths - min(rim_px, depths.max())) < grid.step)])
    table = np.clip(part, *np.percentile(values[is_table], (2, 98)))
    is_open = grid.compute_distances(abs(values - part) <= abs(values - table)) > rim_px
    slopes = image.slopes * (is_open & image.is_edge & ~is_table)
    max_slope = _MIN_SLOPE_RATIO * np.percentile(image.slopes[is_table], 98)
    is_texture = (slopes > _MIN_TEXTURE_SLOPE * image.slopes[is_inside].max()) & (
        slopes < max_slope
    )
    return is_open & (grid.compute_distances(is_texture) < rim_px)


def _generate_outlines(
    values: np.ndarray, slopes: np.ndarray, min_slope: float
) -> Iterator[np.ndarray]:
    """Yield the large closed level lines of the gray values and of the edges' slopes."""
    gray_levels = np.linspace(values.min(), values.max(), _THRESHOLD_COUNT + 2)[1:-1]
    max_slope = float(slopes.max()) + min_slope
    slope_levels = np.geomspace(max(min_slope, max_slope / 40), max_slope, _THRESHOLD_COUNT // 3)
    slopes = cv2.dilate(slopes, np.ones((3, 3), np.uint8))  # It closes small gaps.
    height, width = values.shape
    min_length = _MIN_LENGTH * (max(width, height) - 5)
    for image, levels in (values, gray_levels), (slopes, slope_levels):
        for level in levels:
            is_above = (image > level).view(np.uint8)
            for outline in cv2.findContours(is_above, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
                if len(outline) < 2 * min_length:
                    continue
                x, y, w, h = cv2.boundingRect(outline)
                margins, length = (x, y, width - x - w, height - y - h), max(w, h)
                is_centered = max(margins) - min(margins) < _MAX_MARGIN_SPREAD * length
                is_large = cv2.contourArea(outline) >= _MIN_AREA * values.size
                if min(margins) > 0 and is_centered and is_large and length >= min_length:
                    yield outline


def _is_table(
    template: Template, image: GridImage, distances: np.ndarray, reference: float
) -> bool:
    """Whether the box outside the outline is like its surroundings, and unrelated to the outline.

    A chip's pins are denser than the surroundings' edges, and a rim is parallel to the outline.
    """
    points, step = image.grid.points, image.grid.step
    x, y = np.moveaxis(points + template.patch_warp[:2], -1, 0)
    is_inside = distances <= 2 * step
    is_outside = ~is_inside & is_on_image(x, y, template.patch.size, step)
    is_in_box = template.contains_points(points)
    weights = image.slopes**2 / (image.slopes**2 + reference**2 / 4)
    is_margin, surroundings = is_outside & is_in_box, weights[is_outside & ~is_in_box]
    density = surroundings.sum() / max(len(surroundings), 1)
    labels = cv2.connectedComponents((is_outside & (weights > 0.2)).view(np.uint8))[1]
    is_crossing = (labels > 0) & np.isin(labels, labels[~is_in_box])
    # Edges that leave the box are the table's. The others may have twice its density by chance.
    excess = (weights[is_margin & ~is_crossing] - 2 * density).sum()
    angles = np.arctan2(image.dy, image.dx) - np.arctan2(*np.gradient(distances))
    parallel = (weights * np.cos(2 * angles))[is_margin].sum() / 2
    return bool(max(excess, parallel) < _MAX_UNEXPLAINED_FRACTION * weights[is_inside].sum())
