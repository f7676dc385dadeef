"""Coverage: the weighted fraction of the taught edges that a fitted frame shows.

An edge counts if a gradient of its direction reaches to within `shape_tolerance` of it.
"""

from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.fit.edges import detect_edges
from pixtrack_ros.tracking.fit.fitter import Fit
from pixtrack_ros.tracking.image.grid import compute_reference_magnitude
from pixtrack_ros.tracking.image.template import Template
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.contours import NOT_FOUND
from pixtrack_ros.tracking.reject_reason import Difference, RejectReason
from pixtrack_ros.tracking.verify.contours import EdgeSet

_MIN_SIDE_STEPS = 50  # A smaller box has the tolerance of this one, since pixels limit it.
_MIN_WEAK_SLOPE = 0.12  # Of the reference slope.
_MAX_WEAK_POINTS = 300
# The box's margin may show the table. Its width in sides, and the weight at the border.
_MARGIN_WIDTH, _BORDER_WEIGHT = 0.15, 0.3
_BORDER_STEPS = 1.0  # An edge this near to the box's border continues outside.
_MIN_AXIS_FRACTION = 0.02  # Of the edges. With fewer across it, an axis is unobservable.
# The minimum is `min_coverage` to these powers: for the inner edges, and for those across an axis.
_INNER_POWER, _AXIS_POWER = 1.5, 2.3
_SHARED_STEPS = 2.0
_REPORTED_STEPS = 8.0  # The largest shift that a reason reports.


class Coverage(NamedTuple):
    fraction: float
    is_found: np.ndarray
    """Whether each counted edge has a counterpart within the tolerance."""
    is_near: np.ndarray
    """Whether each has at least a counterpart's flank within it."""
    shape_tolerance: float
    tolerance: float
    """The same, in steps."""


class CoverageModel:
    def __init__(self, template: Template, blur_level: int) -> None:
        """Raise FlatBoxError if the template has too few edges at this `blur_level`."""
        self.template = template
        step = template.contour_step * 2 ** (blur_level / 2)
        self.image, is_selected, is_edge = detect_edges(template, step)
        slopes = self.image.slopes
        self.reference_slope = compute_reference_magnitude(slopes[is_selected])
        is_edge &= slopes >= _MIN_WEAK_SLOPE * self.reference_slope
        edges = EdgeSet.from_image(self.image, is_edge)
        order = np.argsort(-edges.slopes, kind="stable")
        count = np.count_nonzero(edges.slopes >= slopes[is_selected].min())
        self.counted = counted = edges.select(order[:count])
        """The edges that the fit uses, unthinned."""
        self._thinned = counted.select(np.arange(0, count, 1 + count // 100))
        self.edges = edges.select(order[: count + _MAX_WEAK_POINTS])
        """`counted`, and then weaker ones, which may be marks."""

        depths = (np.divide(template.extent, 2) - abs(counted.points)).min(axis=1) / template.side
        is_cut = depths * template.side < _BORDER_STEPS * step
        self.is_isolated = template.is_segmented or not is_cut.any()
        """Whether all edges are likely to belong to the part."""
        depths = np.maximum(depths, _MARGIN_WIDTH * self.is_isolated)
        self.is_inner = depths >= min(_MARGIN_WIDTH, float(np.median(depths)))
        weights = np.minimum(counted.slopes / self.reference_slope, 1)
        weights *= np.interp(depths, (0, _MARGIN_WIDTH), (_BORDER_WEIGHT, 1))
        self._weights = (weights / weights.sum()).astype(np.float32)
        axes = np.linalg.eigh((counted.normals.T * weights) @ counted.normals)[1].T
        is_across = abs(axes @ counted.normals.T) > 0.5
        self.is_across = is_across[is_across.mean(axis=1) > _MIN_AXIS_FRACTION]
        """For each principal axis that the template observes: the edges that cross it."""

    def measure_coverage(self, fit: Fit, shape_tolerance: float) -> Coverage:
        """The tolerance is constant in steps, so that in pixels it grows with the blur."""
        side_steps = self.template.side / self.template.contour_step
        tolerance = shape_tolerance * max(side_steps, _MIN_SIDE_STEPS)
        distances = abs(self.counted.measure_shifts(fit.image, fit.warp, fit.gain, tolerance))
        is_near = distances < NOT_FOUND
        fraction = 1 - float(self._weights.dot(~is_near))
        return Coverage(
            max(fraction, 0.0), distances < tolerance, is_near, shape_tolerance, tolerance
        )

    def find_shortfall(
        self, fit: Fit, coverage: Coverage, min_coverage: float
    ) -> Difference | None:
        """Test the total, and the subsets in which a false match differs most.

        Strong clutter in the margin matches the empty table, and a long edge matches all along it.
        """
        subsets = [
            (RejectReason.LOW_COVERAGE, self._weights, 1.0),
            (RejectReason.CENTER_DIFFERS, self.is_inner, _INNER_POWER),
            *(
                (RejectReason.UNOBSERVABLE, self._weights * row, _AXIS_POWER)
                for row in self.is_across
            ),
        ]
        for reason, weights, power in subsets:
            fraction = float(weights[coverage.is_near].sum() / weights.sum())
            if fraction < min_coverage**power:
                missing = np.flatnonzero(~coverage.is_near & (weights > 0))
                return self.describe_missing(reason, fit, missing, fraction)
        return None

    def compute_shared_fraction(self, warp: Warp) -> float:
        """Return the fraction of the edges that `warp` maps onto the template's own edges."""
        edges, image = self._thinned, self.image
        is_shared = self.template.shows_edge(warp.project_points(edges.points), image.grid.step)
        if is_shared.any():
            is_shared &= edges.find_counterparts(
                image.source, image.warp.compose(warp), 1.0, _SHARED_STEPS
            )
        return float(is_shared.mean())

    def describe_missing(
        self, reason: RejectReason, fit: Fit, missing: np.ndarray, fraction: float
    ) -> Difference:
        """Locate the longest run of the points at `missing`, and measure how far off it is."""
        edges = self.edges.select(missing)
        edges = edges.select(max(edges.split_contours(0), key=len))
        distances = abs(edges.measure_shifts(fit.image, fit.warp, fit.gain, _REPORTED_STEPS))
        shifts = distances[distances < _REPORTED_STEPS] * (edges.grid.step * fit.warp.scale)
        shift_px = float(np.percentile(shifts, 75)) if len(shifts) > len(edges) / 2 else 0.0
        x, y = fit.warp.project_points(edges.points.mean(axis=0)).tolist()
        return Difference(reason, x, y, fraction, shift_px)
