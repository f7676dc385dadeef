"""Let the fitted pose compete with a rival explanation, on the edges in which the two differ.

A rival is the template under an alias, its mirror image, or a negative. A mark is a contour that
only one of the two has. A strong mark is a strong edge with no counterpart within the tolerance. A
weak mark is fainter or only shifted. It may belong to the background or to one piece only.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.fit.fitter import Fit
from pixtrack_ros.tracking.image.template import Template
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.sampling import BlurredImage
from pixtrack_ros.tracking.verify.contours import MIN_FEATURE_STEPS, EdgeSet
from pixtrack_ros.tracking.verify.coverage import CoverageModel

# The distances from a counterpart above which an edge belongs to a weak and to a strong mark.
_MIN_WEAK_STEPS, _MIN_STRONG_STEPS = 0.5, 2.4
_MAX_TOLERANCE = 1.4  # Steps, for finding a mark in a frame.
_MIN_STRONG_SLOPE = 0.45  # Of the reference slope.
_TABLE_SHIFT = 5.0  # In steps per unit of `table_contrast`.
_PERSPECTIVE_STEPS = 0.6  # What an affine alias leaves, if the camera leans.
_MIN_WEAK_EXTENT = 2.5  # Steps.
_MIN_VISIBLE_FRACTION = 0.7  # Of a mark's points.
_MIN_WEAK_FRACTION = 0.12  # Of the weak marks. Some are visible by chance.
_MIN_STRONG_FRACTION = 0.07  # Of all marks. On shiny pins, a few are strong by chance.
_MIN_WEAK_POINTS = 7
_MIN_EXTENSIVE_FRACTION = 0.4  # Of the counted edges. Weak marks prove a rival with half of that.
_MIN_RATIO = 3.0  # Of the winner's visible marks to the loser's.


class Verdict(Enum):
    OWN = auto()
    RIVAL = auto()
    UNDECIDED = auto()


class View(NamedTuple):
    """An image of a rival, blurred like the template."""

    image: BlurredImage
    warp: Warp
    gain: float
    edges: EdgeSet
    """Its edges, in template coordinates and in the template's gray levels."""


class _Marks:
    """The contours of `edges` that `other` lacks."""

    def __init__(self, edges: EdgeSet, other: View, model: CoverageModel) -> None:
        reference_slope, silhouette = model.reference_slope, model.template.silhouette
        # The table's texture shifts the part's edges.
        min_shift = _MIN_WEAK_STEPS + _TABLE_SHIFT * (
            silhouette.table_contrast if silhouette else 0
        )
        shifts = edges.measure_shifts(other.image, other.warp, other.gain, _MIN_STRONG_STEPS)
        is_strong = (abs(shifts) > _MIN_STRONG_STEPS) & (
            edges.slopes >= _MIN_STRONG_SLOPE * reference_slope
        )
        strong, weak = np.flatnonzero(is_strong), np.flatnonzero(abs(shifts) > min_shift)
        contours = [strong[part] for part in edges.select(strong).split_contours(MIN_FEATURE_STEPS)]
        self.strong_count = len(contours)
        contours += [weak[part] for part in edges.select(weak).split_contours(_MIN_WEAK_EXTENT)]
        indices = np.concatenate([np.zeros(0, int), *contours])
        self.edges, self._sizes = edges.select(indices), np.array([*map(len, contours)], int)
        self._labels = np.repeat(np.arange(len(contours)), self._sizes)
        # A point is found only where it is nearer than the other's edge.
        self._tolerances = np.minimum(abs(shifts[indices]) / 2, _MAX_TOLERANCE)
        self.largest = edges.points[max(contours, key=len, default=indices)]
        """The points of the longest mark."""
        self.strong_size = int(self._sizes[: self.strong_count].sum())
        self.weak_size = int(self._sizes[self.strong_count :].sum())
        self.clear_size = np.count_nonzero(abs(shifts[indices]) > min_shift + _PERSPECTIVE_STEPS)
        """The number of points that are off by more than a leaning camera explains."""
        self.is_distinct = self.strong_size > _MIN_STRONG_FRACTION * self.weak_size
        self.min_weak_count = max(_MIN_WEAK_FRACTION * self.weak_size, _MIN_WEAK_POINTS)

    def count_visible(self, fit: Fit) -> tuple[int, int]:
        """Return the numbers of points in the visible strong and weak marks."""
        shifts = self.edges.measure_shifts(fit.image, fit.warp, fit.gain, _MAX_TOLERANCE)
        counts = np.bincount(self._labels, abs(shifts) < self._tolerances)
        sizes = (self._sizes * (counts >= _MIN_VISIBLE_FRACTION * self._sizes)).tolist()
        is_blurred = fit.blur.variance > 0 and fit.blur_level > 1  # Which shifts curved edges.
        return sum(sizes[: self.strong_count]), 0 if is_blurred else sum(sizes[self.strong_count :])


class Rival:
    def __init__(self, model: CoverageModel, view: View, own_edges: EdgeSet) -> None:
        """`own_edges` are those of `model` at which `view` is valid."""
        own_view = View(model.image.source, model.image.warp, 1.0, own_edges)
        self._own = _Marks(own_edges, view, model)
        self._other = _Marks(view.edges, own_view, model)
        self.is_marked = self._own.is_distinct or self._other.is_distinct
        """Whether it has a strong mark that stands out."""
        self.has_weak_mark = bool(self._own.clear_size > _MIN_WEAK_POINTS)
        self._min_extensive_size = _MIN_EXTENSIVE_FRACTION * len(model.counted)
        self.is_provable = self.is_marked or self._other.weak_size > self._min_extensive_size / 2
        is_extra = self._other.strong_count or self._other.weak_size > 2 * self._own.weak_size
        self.needs_proof = bool(self._own.strong_count or not is_extra)
        """False if it differs by additional features, whose absence rules it out."""

    @staticmethod
    def from_copy(
        model: CoverageModel, copy: Template, image: BlurredImage, warp: Warp, rows: np.ndarray
    ) -> "Rival":
        """Return the rival that is `copy`, the template or its mirror image, under `warp`.

        `image` is that of `copy`. The 2x3 matrix `rows` maps the template's edges to the rival's.
        """
        template, step = model.template, model.image.grid.step
        edges, points = model.edges.transform(rows), warp.project_points(model.edges.points)
        # Nothing is known of a masked region, nor of the corners that a rotation adds to the box.
        is_known = template.contains_points(edges.points) & template.is_unmasked(edges.points, step)
        is_valid = copy.is_unmasked(points, step)
        if warp.angle_to(0) * template.radius > step or copy is not template:
            is_valid &= copy.contains_points(points)
        view = View(image, copy.patch_warp.compose(warp), 1.0, edges.select(is_known))
        return Rival(model, view, model.edges.select(is_valid))

    @property
    def mark_center(self) -> np.ndarray:
        """The center of the longest mark."""
        points = max(self._own.largest, self._other.largest, key=len)
        return points.sum(axis=0) / max(len(points), 1)

    def is_proven(self, fit: Fit) -> bool:
        """Whether it wins with most of its marks, which stray highlights cannot imitate."""
        own_counts, other_counts = self._own.count_visible(fit), self._other.count_visible(fit)
        weak_size = max(self._other.weak_size, self._min_extensive_size)
        minima = _MIN_VISIBLE_FRACTION * self._other.strong_size, weak_size / 2
        return any(
            other > max(minimum, _MIN_RATIO * own)
            for own, other, minimum in zip(own_counts, other_counts, minima, strict=True)
        )

    def judge_fit(self, fit: Fit) -> tuple[Verdict, int]:
        """Also return the number of points by which the rival leads."""
        own_counts, other_counts = self._own.count_visible(fit), self._other.count_visible(fit)
        minima = (0, 0), (self._own.min_weak_count, self._other.min_weak_count)
        for own, other, (min_own, min_other) in zip(own_counts, other_counts, minima, strict=True):
            if own > max(_MIN_RATIO * other, min_own):
                return Verdict.OWN, other - own
            if other > max(_MIN_RATIO * own, min_other):
                return Verdict.RIVAL, other - own
        return Verdict.UNDECIDED, 0


def judge_rivals(rivals: Sequence[Rival], fit: Fit) -> tuple[int | None, list[int]]:
    """Return the index of the rival that wins by most, if any, and those that are not ruled out."""
    results = list(enumerate(rival.judge_fit(fit) for rival in rivals))
    leads = [(lead, index) for index, (verdict, lead) in results if verdict is Verdict.RIVAL]
    remaining = [index for index, (verdict, _) in results if verdict is not Verdict.OWN]
    return (max(leads)[1] if leads else None), remaining
