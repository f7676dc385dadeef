"""The template's edge points, and the search for an image edge along each point's normal.

A profile is a row of gray values along a normal, one step apart. Its slopes are the differences of
adjacent values. The edge lies at the peak slope, which does not move when the brightness on either
side changes. The flanks are the two slopes on each side of the peak, divided by the peak slope.
"""

import numpy as np

from pixtrack_ros.errors import TargetError
from pixtrack_ros.tracking.image.grid import (
    Grid,
    GridImage,
    compute_reference_magnitude,
    compute_slope_noise,
    make_rays,
)
from pixtrack_ros.tracking.image.template import Template
from pixtrack_ros.tracking.kernels.edges import measure_edges

SEARCH_RADIUS = 2.5
"""The largest distance of an edge from its predicted position, in steps."""

# Fractions of the 90th-percentile slope. Every strong edge is selected, and weak edges are added
# until the outline is _MIN_OUTLINE_SIDES times as long as the box's side.
_STRONG_SLOPE_FRACTION, _MIN_SLOPE_FRACTION = 0.45, 0.15
_MIN_OUTLINE_SIDES = 5
_MIN_POINT_COUNT = 10
_SEGMENT_GRID_SIZE = 6  # Cells along each side of the box. A cell's points form one edge segment.


class FlatBoxError(TargetError):
    def __init__(self) -> None:
        super().__init__("the box is flat: it needs edges or texture that stand out from noise")


class EdgePoints:
    """The edge points at one `blur`. `step` is a profile's sample spacing, in template pixels."""

    def __init__(self, template: Template, step: float, blur: float, max_point_count: int) -> None:
        self.step = step
        image, warp = template.make_blurred_image(blur), template.patch_warp
        grid_image, is_edge, _ = detect_edges(template, step)
        points, normals = grid_image.grid.points[is_edge], grid_image.get_normals(is_edge)
        for _ in range(2):  # Localize with the estimator used on frames, so that its bias cancels.
            rays = make_rays(points, step * normals)
            distances, slopes, *_ = measure_edges(image, warp, rays, False)
            points = points + (step * distances)[:, None] * normals
        converged = np.flatnonzero((abs(distances) < 0.3) & (slopes > 0))
        if len(converged) < _MIN_POINT_COUNT:
            raise FlatBoxError
        # Sorting by segment and direction makes neighbors consecutive, so a stride thins evenly.
        fractions = (points[converged] / template.extent + 0.5).clip(0, 0.999)
        segments = (np.floor(fractions * _SEGMENT_GRID_SIZE) @ (1, _SEGMENT_GRID_SIZE)).astype(int)
        order = np.lexsort((np.arctan2(*normals[converged].T).round(), segments))
        point_count = min(len(order), max_point_count)
        selected = order[np.linspace(0, len(order) - 1, point_count).astype(int)]
        self.points, self.normals = points[converged[selected]], normals[converged[selected]]
        boundaries = np.diff(segments[selected], prepend=-1, append=-1)
        self.segment_starts = np.flatnonzero(boundaries).astype(np.intc)
        """The first index of each edge segment, and then n. A segment's errors are correlated."""

        self.rays = make_rays(self.points, step * self.normals)
        self.measurements = measure_edges(image, warp, self.rays, True)
        """(6, n): each edge's distance in steps, slope and four flanks, in the template."""
        self.slopes = slopes = self.measurements[1]
        np.maximum(slopes, 1e-3 * slopes.max(), out=slopes)
        self.is_strong = slopes >= _STRONG_SLOPE_FRACTION * np.percentile(slopes, 90)


def detect_edges(template: Template, step: float) -> tuple[GridImage, np.ndarray, np.ndarray]:
    """Return the template's image, its selected edge cells, and all that stand out from noise."""
    grid = Grid(template.extent, step)
    image = GridImage(grid, template.make_blurred_image(step), template.patch_warp)
    is_edge = image.is_edge & template.shows_edge(grid.points, step)
    is_edge &= image.slopes > 4 * step * compute_slope_noise(template.noise_sigma, step)
    slopes = np.sort(image.slopes[is_edge])
    if len(slopes) < _MIN_POINT_COUNT:
        raise FlatBoxError
    # A few strong edges constrain the pose poorly, so lower the threshold to add weak ones.
    count = min(round(_MIN_OUTLINE_SIDES * template.side / step), len(slopes))
    reference = compute_reference_magnitude(slopes)
    limits = _MIN_SLOPE_FRACTION * reference, _STRONG_SLOPE_FRACTION * reference
    return image, is_edge & (image.slopes >= np.clip(slopes[-count], *limits)), is_edge
