"""Judge a match feature by feature: a missing hole is little of the outline, but all of itself.

A feature is a hole, which is any closed contour, or the silhouette's edges across one axis. It
differs if too much of it has no counterpart, and nothing hides it.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.tracking.fit.fitter import Fit
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.grid import GridImage
from pixtrack_ros.tracking.reject_reason import Difference, RejectReason
from pixtrack_ros.tracking.verify.contours import MIN_FEATURE_STEPS, EdgeSet
from pixtrack_ros.tracking.verify.coverage import Coverage, CoverageModel
from pixtrack_ros.tracking.verify.occlusion import OcclusionTest
from pixtrack_ros.tracking.verify.shifts import measure_end_shift, measure_hole_shift

MAX_RIGID_RATIO = 1.02
"""A fit with a larger axis ratio may have absorbed a difference in the outline."""

# Fractions of the reference slope. At one of them, a hole is whole and apart from its neighbors.
_CONTOUR_SLOPES = 0.3, 0.45, 0.6
_MIN_EXTRA_SLOPE = 0.6  # Of a hole that was not taught. A stain is fainter.
_MAX_EXTRA_OPENNESS = 0.15  # The length of its mean normal, if the outline has a gap.
_MIN_SIZE = 0.04  # A hole's width in sides, times its slope relative to the reference.
_FEATURE_POWER = 1.25  # A feature must show `min_coverage` to this power.
_SIBLING_POWER = 0.85  # For a hole, once a negative has shown that the part has close siblings.
_MIN_ABSENT_FRACTION = 0.6  # If a hole has lost less, the edge of a shadow may cross it.
_MIN_END_STEPS = 6.0  # The width of an arm whose length is tested.
_MIN_CORRELATION = -0.3  # Of the gray levels inside the outline.


class _Feature(NamedTuple):
    indices: np.ndarray
    """In `CoverageModel.counted`."""
    is_hole: bool
    shift: float = math.inf
    """The distance in steps at which the frame shows it whole, if that is known."""


class FeatureModel:
    def __init__(self, model: CoverageModel) -> None:
        self.coverage_model, self._occlusion = model, OcclusionTest(model)
        template, grid = model.template, model.image.grid
        self._features = [hole for slope in _CONTOUR_SLOPES for hole in self._find_holes(slope)]
        self._is_outline = self._occlusion.is_outline.copy()
        for hole in self._features:
            self._is_outline[hole.indices] = False
        for indices in map(np.flatnonzero, self._is_outline & model.is_across):
            self._features += [_Feature(indices, False)] * (len(indices) > MIN_FEATURE_STEPS)

        is_strong = model.counted.slopes > _CONTOUR_SLOPES[0] * model.reference_slope
        self._may_be_hole = is_strong & model.is_inner & ~self._is_outline

        hull = cv2.convexHull(np.argwhere(model.counted.mark_cells())[:, ::-1].astype(np.int32))
        self._is_interior = cv2.fillConvexPoly(np.zeros(grid.shape, np.uint8), hull, 1).view(bool)
        self._is_interior &= template.restrict(template.silhouette).is_visible(
            grid.points, 0, False
        )
        self._is_shared = template.is_visible(grid.points, 0)
        self._is_blank = self._is_interior & (
            grid.compute_distances(model.counted.mark_cells()) > 2 * grid.step
        )
        self._is_core = grid.compute_distances(~self._is_interior) > MIN_FEATURE_STEPS * grid.step

    def drop_missing_holes(self, coverage: Coverage, min_coverage: float) -> None:
        """Stop requiring the holes that would reject a good piece with this `coverage`."""
        self._features = [
            feature
            for feature in self._features
            if not feature.is_hole
            or np.count_nonzero(~coverage.is_found[feature.indices])
            <= self._compute_max_lost(feature, min_coverage)
        ]

    def find_difference(
        self, frame: Frame, fit: Fit, coverage: Coverage, min_coverage: float
    ) -> Difference | None:
        """Judge a new detection. Whatever hides one of its holes must cross its outline."""
        model = self.coverage_model
        image = GridImage(model.image.grid, fit.image, fit.warp)
        is_missing = ~coverage.is_found
        gaps = self._find_lost_holes(is_missing) + self._find_moved_ends(frame, fit, coverage)
        for feature in self._features + gaps:
            lost = self._select_lost(fit, feature, is_missing, coverage)
            min_lost = _MIN_ABSENT_FRACTION * len(feature.indices) * self._is_outline.any()
            is_absent = feature.is_hole and len(lost) > min_lost
            if (
                len(lost) > self._compute_max_lost(feature, min_coverage)
                and not self._occlusion.is_clipped(fit, lost)
                and (
                    (is_absent and self._is_intact(fit, image, coverage))
                    or not self._is_hidden(fit, feature, lost, min_coverage, not feature.is_hole)
                )
                and (difference := self._describe_feature(fit, feature, lost, coverage))
            ):
                return difference
        if not min_coverage:
            return None
        lost = np.flatnonzero(is_missing & ~self._is_outline)
        if (
            len(lost) > len(is_missing) / 10
            and self._is_inverted(image)
            and self._is_intact(fit, image, coverage)
        ):
            fraction = 1 - len(lost) / np.count_nonzero(~self._is_outline)
            return model.describe_missing(RejectReason.CENTER_DIFFERS, fit, lost, fraction)
        return self._find_extra_hole(fit, image, coverage)

    def find_change(
        self, fit: Fit, coverage: Coverage, previous: Coverage | None, min_coverage: float
    ) -> Difference | None:
        """Judge a tracked part by the edges that it has lost since `previous`."""
        is_missing = ~coverage.is_found
        if previous and len(previous.is_found) == len(is_missing):
            is_missing &= previous.is_found
        whole = _Feature(np.flatnonzero(self.coverage_model.is_inner), False)
        for feature in (*self._features, *self._find_lost_holes(is_missing), whole):
            lost = self._select_lost(fit, feature, is_missing, coverage)
            if (
                len(lost) > self._compute_max_lost(feature, min_coverage)
                and not self._occlusion.is_clipped(fit, lost)
                and not self._is_hidden(fit, feature, lost, min_coverage, False)
                and (difference := self._describe_feature(fit, feature, lost, coverage))
            ):
                return difference
        return None

    def _is_intact(self, fit: Fit, image: GridImage, coverage: Coverage) -> bool:
        """Whether no cover can reach in: through a gap in the outline, or else across the box."""
        model = self.coverage_model
        if self._is_outline.any():
            gaps = model.counted.select(self._is_outline & ~coverage.is_near)
            return not gaps.split_contours(2 * MIN_FEATURE_STEPS)
        slopes = image.slopes[~model.template.contains_points(image.grid.points)] / fit.gain
        return model.is_isolated and bool(slopes.max() < _CONTOUR_SLOPES[0] * model.reference_slope)

    def _select_lost(
        self, fit: Fit, feature: _Feature, is_missing: np.ndarray, coverage: Coverage
    ) -> np.ndarray:
        """An edge's flank suffices where parallax or the table is likely to have shifted it."""
        is_strict = (
            self.coverage_model.is_isolated
            if feature.is_hole
            else fit.warp.compute_axis_ratio() > MAX_RIGID_RATIO
        )
        lost = feature.indices[is_missing[feature.indices]]
        return lost if is_strict else lost[~coverage.is_near[lost]]

    def _compute_max_lost(self, feature: _Feature, min_coverage: float) -> float:
        has_siblings = feature.is_hole and self.coverage_model.template.target.negatives
        power = _SIBLING_POWER if has_siblings else _FEATURE_POWER
        return float(1 - min_coverage**power) * len(feature.indices)

    def _is_hidden(
        self, fit: Fit, feature: _Feature, lost: np.ndarray, min_coverage: float, is_new: bool
    ) -> bool:
        hidden = feature.indices[self._occlusion.find_hidden(fit, feature.indices, is_new)]
        return len(np.setdiff1d(lost, hidden)) <= self._compute_max_lost(feature, min_coverage)

    def _describe_feature(
        self, fit: Fit, feature: _Feature, lost: np.ndarray, coverage: Coverage
    ) -> Difference | None:
        """Return None for a small hole that has moved past its own edges, within the tolerance."""
        model, shift = self.coverage_model, feature.shift
        if feature.is_hole:
            hole = model.counted.select(feature.indices)
            shift = measure_hole_shift(hole, fit.image, fit.warp, fit.gain)
        if shift < coverage.tolerance - 0.5:
            return None
        fraction, reason = 1 - len(lost) / len(feature.indices), RejectReason.FEATURE_DIFFERS
        difference = model.describe_missing(reason, fit, lost, fraction)
        shift_px = shift * model.image.grid.step * fit.warp.scale
        return difference._replace(size_px=shift_px) if shift < math.inf else difference

    def _find_holes(self, min_slope: float) -> list[_Feature]:
        """They are traced through the gaps that samples leave, and must be mostly outside those."""
        model, image = self.coverage_model, self.coverage_model.image
        is_selected = image.slopes >= min_slope * model.reference_slope
        is_selected &= model.template.contains_points(image.grid.points)
        edges, holes = EdgeSet.from_image(image, is_selected), []
        cells = image.grid.find_cells(model.counted.points)
        for contour in self._select_holes(edges, 1.0):
            members = np.flatnonzero(edges.select(contour).mark_cells()[cells])
            if len(members) > 0.6 * len(contour) and model.is_inner[members].all():
                holes.append(_Feature(members, True))
        return holes

    def _find_lost_holes(self, is_missing: np.ndarray) -> list[_Feature]:
        """A hole that touches other edges is no contour of its own until it is missing."""
        lost = np.flatnonzero(is_missing & self._may_be_hole)
        contours = self._select_holes(self.coverage_model.counted.select(lost), 1.0)
        return [_Feature(lost[indices], True) for indices in contours]

    def _find_moved_ends(self, frame: Frame, fit: Fit, coverage: Coverage) -> list[_Feature]:
        model, lost = self.coverage_model, np.flatnonzero(self._is_outline & ~coverage.is_near)
        gaps = (lost[gap] for gap in model.counted.select(lost).split_contours(_MIN_END_STEPS))
        ends = (
            _Feature(gap, False, measure_end_shift(model.counted.select(gap), model, frame, fit))
            for gap in gaps
        )
        return [end for end in ends if coverage.tolerance < end.shift < math.inf]

    def _select_holes(self, edges: EdgeSet, gain: float) -> list[np.ndarray]:
        """Return the closed contours that are neither negligible nor the outline itself."""
        if len(edges) < 2 * MIN_FEATURE_STEPS:
            return []
        template, reference = self.coverage_model.template, self.coverage_model.reference_slope
        min_size = _MIN_SIZE * template.side * reference * gain
        return [
            indices
            for indices in edges.split_contours(MIN_FEATURE_STEPS)
            if edges.is_closed(indices)
            and edges.compute_width(indices) * edges.slopes[indices].mean() > min_size
            and np.ptp(edges.points[indices], axis=0).max() < 0.7 * max(template.size)
        ]

    def _is_inverted(self, image: GridImage) -> bool:
        """Within the same outline, another finish may lack faint edges, but cannot invert them."""
        taught, values = (
            self.coverage_model.image.values[self._is_core],
            image.values[self._is_core],
        )
        if len(taught) < 2:
            return False
        taught, values = taught - taught.mean(), values - values.mean()
        return bool(
            taught @ values < _MIN_CORRELATION * math.sqrt(taught @ taught * (values @ values))
        )

    def _find_extra_hole(self, fit: Fit, image: GridImage, coverage: Coverage) -> Difference | None:
        model, tolerance = self.coverage_model, coverage.tolerance
        is_strong = image.slopes >= _MIN_EXTRA_SLOPE * model.reference_slope * fit.gain
        if np.count_nonzero(is_strong & self._is_blank) < 2 * MIN_FEATURE_STEPS:
            return None
        edges = EdgeSet.from_image(image, is_strong & self._is_interior)
        source, pose = model.image.source, model.image.warp
        is_known = edges.find_counterparts(source, pose, 1 / fit.gain, tolerance)
        for indices in self._select_holes(edges, fit.gain):
            # The tip of a finger that reaches in over the outline is nearly closed too.
            is_open = not edges.is_closed(indices, _MAX_EXTRA_OPENNESS)
            if is_open and not self._is_intact(fit, image, coverage):
                continue
            points = edges.points[indices]
            is_shared = self._is_shared[image.grid.find_cells(points)]
            if (
                is_known[indices].mean() < 0.2
                and is_shared.mean() > 0.5
                and measure_hole_shift(edges.select(indices), source, pose, 1 / fit.gain)
                > tolerance - 0.5
            ):
                x, y = fit.warp.project_points(points.mean(axis=0)).tolist()
                size_px = float(np.ptp(points, axis=0).max()) * fit.warp.scale
                return Difference(RejectReason.EXTRA_FEATURE, x, y, size_px=size_px)
        return None
