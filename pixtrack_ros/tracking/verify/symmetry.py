"""The template's aliases: the rotations and translations under which it matches itself.

Each is a rival of the fitted pose. An alias's strong mark must be visible for the angle to be
measured. An alias without one is unmarked: an exact symmetry, unless a weak mark is visible.
"""

import cmath
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.tracking.fit.fitter import Fit, Fitter
from pixtrack_ros.tracking.fit.outline import AFFINE, EUCLIDEAN
from pixtrack_ros.tracking.image.pyramid import to_point_array
from pixtrack_ros.tracking.image.template import Template
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.verify.appearance import Appearance
from pixtrack_ros.tracking.verify.coverage import CoverageModel
from pixtrack_ros.tracking.verify.features import MAX_RIGID_RATIO
from pixtrack_ros.tracking.verify.rivals import Rival, judge_rivals
from pixtrack_ros.tracking.verify.rotation_group import (
    RotationGroup,
    find_fixed_point,
    fit_rotation_group,
)

_ROTATION_COUNT, _TRANSLATION_COUNT = 72, 8  # Candidates that are tested at teaching.
_MAX_MIRROR_COUNT = 8
_MIN_ALIAS_SCORE = 0.6
_MAX_TOOTH_ANGLE = 0.4  # Radians.
_IDENTITY_WARP = Warp(0, 0)
_NEIGHBOR_KERNEL = np.ones((3, 3), np.uint8)


class Alias(NamedTuple):
    warp: Warp
    """In template coordinates: `true_warp.compose(warp)` matches almost as well as `true_warp`."""
    is_rotation: bool
    is_marked: bool
    """Whether it has a strong mark."""
    has_weak_mark: bool = False

    @property
    def is_rigid_rotation(self) -> bool:
        """Not the quarter turn of a nearly square rectangle, which needs a stretch."""
        return self.is_rotation and self.warp.compute_axis_ratio() < MAX_RIGID_RATIO**2

    def needs_mark(self, fit: Fit) -> bool:
        """Whether the angle is unknown if `fit` shows no mark of this rotation.

        In a sharp frame, an absent weak mark was a blemish of the taught piece or its background.
        """
        return self.is_rotation and (self.is_marked or (self.has_weak_mark and fit.blur_level > 1))

    def correct_warp(self, aliased_warp: Warp) -> Warp:
        """Return the true pose, given that `aliased_warp` is this alias of it."""
        return aliased_warp.compose(self.warp.invert())


class AliasCheck(NamedTuple):
    detected: Alias | None
    """The alias that the marks favor over the true pose, if any."""
    undecided: list[Alias]
    """The aliases that the marks do not rule out."""


class Symmetry:
    def __init__(self, model: CoverageModel, appearance: Appearance, fitter: Fitter) -> None:
        self._template, self._appearance, self._fitter = model.template, appearance, fitter
        template, image = model.template, model.image.source
        self.is_round = fitter.is_angle_unobservable
        teeth = [] if self.is_round else self._find_tooth_rotations()
        self.tooth_angle = teeth[0].angle if teeth else 0.0
        """The angular pitch of fine teeth, or 0 if there are none."""
        rotations = [] if self.is_round or teeth else self._make_rotations(_ROTATION_COUNT)
        translations = [] if fitter.is_position_unobservable else self._find_translations()
        candidates = [*teeth, *self._align_candidates(template, [*rotations, *translations], True)]
        warps = list(filter(None, map(self._refine_alias, candidates)))
        self._rivals = [
            Rival.from_copy(model, template, image, warp, np.array(warp.invert().to_rows()))
            for warp in warps
        ]
        min_angle = appearance.cell_size / template.radius
        self.aliases = self._apply_group_closure(
            [
                Alias(warp, warp.angle_to(0) > min_angle, rival.is_marked, rival.has_weak_mark)
                for warp, rival in zip(warps, self._rivals, strict=True)
            ]
        )
        marked_count, unmarked_count = self._count_rotations()
        self.is_possibly_round = unmarked_count > max(_ROTATION_COUNT / 5, marked_count)
        periods = [
            math.hypot(alias.warp.x, alias.warp.y)
            for alias in self.aliases
            if not (alias.is_rotation or alias.is_marked)
        ]
        self.pitch = min(periods, default=math.inf)
        """The shortest unmarked translation, in template pixels. Infinite if there is none."""

    def check_aliases(self, fit: Fit) -> AliasCheck:
        """Test on each mark whether `fit` is the true pose or an alias of it."""
        winner, remaining = judge_rivals(self._rivals, fit)
        undecided = [self.aliases[index] for index in remaining]
        return AliasCheck(None if winner is None else self.aliases[winner], undecided)

    def align_mirror(self, mirror: Template) -> Iterator[Warp]:
        """Yield the warps, in template coordinates, under which `mirror` is like the template."""
        (x, y), patch_warp = self._compute_centroid(), mirror.patch_warp
        angles = np.linspace(0, math.tau, _ROTATION_COUNT, endpoint=False).tolist()
        candidates = [Warp(-x, y, 1, angle).translate(-x, -y) for angle in angles]
        warps = self._align_candidates(mirror, candidates, False)[:_MAX_MIRROR_COUNT]
        fits = (self._fitter.fit_warp(mirror.patch, patch_warp.compose(warp)) for warp in warps)
        return (patch_warp.invert().compose(fit.warp) for fit in fits if fit)

    def find_unknown_rotations(self, warps: list[Warp]) -> list[Alias]:
        """Return an alias for each of `warps`, in template coordinates, whose angle is new."""
        tolerance, aliases = 2 * self._appearance.cell_size / self._template.radius, []
        known_angles = [0.0, *(alias.warp.angle for alias in self.aliases)]
        for warp in [] if self.is_round else warps:
            if all(warp.angle_to(angle) > tolerance for angle in known_angles):
                aliases.append(Alias(warp, is_rotation=True, is_marked=True))
                known_angles.append(warp.angle)
        return aliases

    @functools.cached_property
    def rotation_group(self) -> RotationGroup:
        """A weak mark breaks the symmetry, since the angle follows it wherever it is visible."""
        if self.is_round:
            (rotation,) = self._make_rotations(2, self._fitter.pivot)
            return RotationGroup(0, find_fixed_point([self._refine_alias(rotation) or rotation]))
        warps = [
            alias.warp
            for alias in self.aliases
            if alias.is_rigid_rotation and not (alias.is_marked or alias.has_weak_mark)
        ]
        return fit_rotation_group(warps, self._appearance.cell_size, self._template.radius)

    def format_notes(self) -> list[str]:
        """Return the text of `Tracker.notes`."""
        marked_count, unmarked_count = self._count_rotations()
        notes = ["no angle shows"] if self.is_round else []
        if unmarked_count:
            order = unmarked_count + 1
            notes.append(f"{order}-fold symmetric, so its angle is the nearest that fits")
        if marked_count:
            notes.append("nearly symmetric: its angle is measured only while its marks are visible")
        if self.pitch < math.inf:
            notes.append(f"repeats every {self.pitch:.1f} px, so it is lost after a long step")
        return notes

    def _count_rotations(self) -> tuple[int, int]:
        """Return the numbers of marked and of unmarked rotation aliases."""
        flags = [alias.is_marked for alias in self.aliases if alias.is_rigid_rotation]
        return flags.count(True), flags.count(False)

    def _fit_template(self, warp: Warp) -> Fit | None:
        """Fit the template to its own image, starting at `warp` in template coordinates."""
        return self._fitter.fit_warp(self._template.patch, self._template.patch_warp.compose(warp))

    def _make_rotations(self, count: int, center: tuple[float, float] | None = None) -> list[Warp]:
        """Return the nonzero multiples of 2π/`count`, as rotations about `center`."""
        x, y = center or self._compute_centroid()
        return [
            Warp(x, y, 1, index * math.tau / count).translate(-x, -y) for index in range(1, count)
        ]

    def _compute_centroid(self) -> tuple[float, float]:
        """Return the centroid of the edges, which every rotational symmetry leaves fixed."""
        appearance = self._appearance
        weights = np.square(appearance.template_field).sum(axis=0)[..., None]
        x, y = ((appearance.points * weights).sum(axis=(0, 1)) / (weights.sum() + 1e-20)).tolist()
        return x, y

    def _find_translations(self) -> list[Warp]:
        """Return the peaks nearest to zero of the box's correlation with the taught image."""
        appearance = self._appearance
        rows, columns = appearance.mask.shape
        spacing = np.divide(self._template.extent, (columns, rows))
        indices = np.mgrid[: 2 * columns, : 2 * rows].T - (columns // 2, rows // 2)
        points = to_point_array(appearance.points[0, 0] + indices * spacing)
        values = appearance.template_image.sample_points(self._template.patch_warp, points)
        field = cv2.merge([cv2.Sobel(values, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))])
        kernel = field[rows // 2 :, columns // 2 :][:rows, :columns] * appearance.mask[..., None]
        response = cv2.matchTemplate(field, kernel, cv2.TM_CCORR_NORMED)
        is_local_maximum = response == cv2.dilate(response, _NEIGHBOR_KERNEL)
        is_peak = (response > _MIN_ALIAS_SCORE) & is_local_maximum
        peaks = (np.argwhere(is_peak)[:, ::-1] - (columns // 2, rows // 2)) * spacing
        shifts = sorted(peaks.tolist(), key=lambda shift: math.hypot(*shift))
        return [Warp(*shift) for shift in shifts[: _TRANSLATION_COUNT + 1]]  # The first is zero.

    def _align_candidates(
        self, copy: Template, candidates: list[Warp], is_self: bool
    ) -> list[Warp]:
        """Return the distinct poses in `copy` to which `candidates` converge, best first.

        With `is_self`, `copy` is the template, and the identity is left out.
        """
        image, patch_warp = copy.make_blurred_image(self._appearance.blur, False), copy.patch_warp
        outline, aligned = self._fitter.coarse_outline, []
        for warp in map(patch_warp.compose, candidates):
            for free_indices in (EUCLIDEAN, EUCLIDEAN, AFFINE):
                warp, inlier_fraction = outline.align_warp(image, warp, free_indices)
            if inlier_fraction > _MIN_ALIAS_SCORE:
                aligned.append((inlier_fraction, warp))
        distinct_warps, min_separation = (
            [_IDENTITY_WARP] * is_self,
            1.5 * self._appearance.cell_size,
        )
        for _, warp in sorted(aligned, key=lambda pair: -pair[0]):
            # Further iterations reveal a candidate that is still converging to another one's pose.
            converged = warp
            for _ in range(2):
                converged, _ = outline.align_warp(image, converged, EUCLIDEAN)
            warp, converged = map(patch_warp.invert().compose, (warp, converged))
            is_distinct = all(
                pose.compute_separation(known, self._template.radius) > min_separation
                for known in distinct_warps
                for pose in (warp, converged)
            )
            if abs(warp.scale - 1) < 0.05 and is_distinct:
                distinct_warps.append(warp)
        return distinct_warps[is_self:]

    def _find_tooth_rotations(self) -> list[Warp]:
        """Return the rotations by whole fine teeth, which the coarse alignment does not resolve."""
        appearance, patch_warp = self._appearance, self._template.patch_warp
        rotations = self._make_rotations(360)[: round(math.degrees(_MAX_TOOTH_ANGLE))]
        image, warps = appearance.template_image, map(patch_warp.compose, rotations)
        scores = np.array([appearance.score_warp(image, warp) for warp in warps])
        # Select the first peak whose prominence is near the largest.
        prominences = scores - np.minimum.accumulate(scores)
        is_prominent = prominences > max(0.02, 0.7 * prominences.max())
        is_peak = is_prominent & (scores >= np.roll(scores, -1))
        if not is_peak.any() or scores[index := int(is_peak.argmax())] < _MIN_ALIAS_SCORE:
            return []
        fit, peak_angle = self._fit_template(rotations[index]), rotations[index].angle
        if fit is None or fit.residual_sigma > 0.2 or fit.warp.angle_to(peak_angle) > 0.02:
            return []
        tooth_count = round(math.tau / max(fit.warp.angle, 0.02))
        rotation = patch_warp.invert().compose(fit.warp)
        # The fixed point of z → z·exp(iθ) + t is t / (1 − exp(iθ)).
        center = complex(rotation.x, rotation.y) / (1 - cmath.exp(1j * rotation.angle) + 1e-9)
        return self._make_rotations(tooth_count, (center.real, center.imag))

    def _apply_group_closure(self, aliases: list[Alias]) -> list[Alias]:
        """Unmark each rotation that is the sum of two unmarked ones: its mark is background."""
        unmarked_angles = [
            alias.warp.angle
            for alias in aliases
            if not alias.is_marked and alias.warp.angle_to(0) > _MAX_TOOTH_ANGLE
        ]
        phasors = np.exp(1j * np.array(unmarked_angles))
        products = np.outer(phasors, phasors)
        tolerance = self._appearance.cell_size / self._template.radius

        def is_sum(alias: Alias) -> bool:
            return bool((abs(products - cmath.exp(1j * alias.warp.angle)) < tolerance).any())

        return [
            alias._replace(is_marked=False) if alias.is_rotation and is_sum(alias) else alias
            for alias in aliases
        ]

    def _refine_alias(self, warp: Warp) -> Warp | None:
        """Return `warp` to a fraction of a pixel, or None if it is not an alias."""
        appearance, template = self._appearance, self._template
        if fit := self._fit_template(warp):
            warp = template.patch_warp.invert().compose(fit.warp)
        score = appearance.score_warp(appearance.template_image, template.patch_warp.compose(warp))
        is_identity = (
            warp.compute_separation(_IDENTITY_WARP, template.radius) < appearance.cell_size
        )
        return None if is_identity or score < _MIN_ALIAS_SCORE else warp
