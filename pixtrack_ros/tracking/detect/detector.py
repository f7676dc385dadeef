"""Detect every instance of the target in one frame: propose, align, verify."""

import cmath
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixtrack_ros.tracking.detect.proposals import Features, ProposalGenerator
from pixtrack_ros.tracking.detect.search_budget import Steps
from pixtrack_ros.tracking.fit.outline import AFFINE, EUCLIDEAN
from pixtrack_ros.tracking.image.frame import Frame, to_gray
from pixtrack_ros.tracking.image.pyramid import ImagePyramid, Region
from pixtrack_ros.tracking.image.sampling import compute_bounds
from pixtrack_ros.tracking.image.template import compute_frame_blur
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.sampling import BlurredImage
from pixtrack_ros.tracking.reject_reason import RejectReason
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.verify.features import MAX_RIGID_RATIO
from pixtrack_ros.tracking.verify.verifier import (
    NEAR_MISS_FRACTION,
    SCORE_TOLERANCE,
    Match,
    Verifier,
)

_SAME_POSITION_FRACTION = 0.4  # Of the box's width and height. Closer warps are one instance.
# Of `min_score`. The sub-pixel fit does not raise a lower coarse score to `min_score`.
_MIN_COARSE_SCORE_FRACTION = 0.85
# Above a max_tilt, the search adds an axis ratio, in so many directions.
_FORESHORTENINGS = (0.67, 1.4, 7), (0.95, 1.95, 14)
_MAX_BLUR_LEVEL, _MAX_BLURRED_SCALE = 3, 1.25  # A blurred match must have about the taught size.
_MAX_STARTS = 4  # At one position.
_MIN_BLURRED_COVERAGE = 0.95
_MAX_SHARED_FRACTION = 0.4  # Of its edges, which a match may have in common with a better one.
_BATCH_SIZE = 16  # Proposals that are aligned at once.
_MAX_PROPOSALS = 4096
# Nominal seconds, as on a 2 GHz Xeon.
_PIXEL_COST, _CELL_COST, _POSE_COST = 1e-9, 40e-9, 0.65e-9
_BATCH_COST, _VERIFICATION_COST = 4e-3, 1e-3


class SearchImage:
    """A frame, and the pyramid that the searches at all scales share."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self._pyramid: ImagePyramid | None = None

    def get_pyramid(self, region: Region) -> ImagePyramid:
        """Its levels keep the frame's dtype, which is faster than float32, and precise enough."""
        if not (self._pyramid and self._pyramid.contains_region(region)):
            gray = to_gray(self.frame.read_region(*region))
            # A suspended search must not read the caller's memory.
            self._pyramid = ImagePyramid(np.require(gray, requirements=["C", "O", "W"]), region[:2])
        return self._pyramid


class Detector:
    def __init__(self, verifier: Verifier) -> None:
        self._verifier, self.template = verifier, verifier.template

    @functools.cached_property
    def _features(self) -> Features:
        return Features.from_template(self.template)

    def detect(
        self,
        image: SearchImage,
        scales: Sequence[float],
        settings: TrackerSettings,
        preferred_angle: float,
        seed_matches: Sequence[Match] = (),
    ) -> Steps[list[Match]]:
        """Return one accepted match per instance, by descending score, and then the rejected ones.

        `seed_matches` are already verified. The search at each of `scales` ends with the first
        batch of proposals that yields no accepted match.
        """
        matches = [match for match in seed_matches if match.fit]
        for shape, scale in itertools.product(_select_shapes(settings), scales):
            if (region := self._compute_region(image.frame.size, scale, settings)) is None:
                continue
            pyramid = image.get_pyramid(region)
            proposals = yield from self._propose_poses(pyramid, region, scale, shape, settings)
            first_new_index = 0
            while len(proposals := self._suppress_proposals(proposals, matches[first_new_index:])):
                batch = [
                    Warp(*row)._replace(stretch=shape.real, skew=shape.imag)
                    for row in proposals[:_BATCH_SIZE].tolist()
                ]
                proposals, first_new_index = proposals[_BATCH_SIZE:], len(matches)
                groups = self._align_and_group(image.frame, pyramid, batch)
                yield _BATCH_COST
                yield from self._verify_groups(
                    image.frame, groups, matches, settings, preferred_angle
                )
                if not _has_accepted(matches[first_new_index:]):
                    break
        return self._remove_overlaps(sorted(matches, key=lambda match: match.rank, reverse=True))

    def estimate_cost(
        self, image_size: tuple[int, int], scales: Sequence[float], settings: TrackerSettings
    ) -> float:
        """Return the cost of `detect` in a frame without the target."""
        return len(_select_shapes(settings)) * sum(
            self._compute_scan_cost(region, scale, len(self._select_angles(scale, settings)))
            + _BATCH_COST
            for scale in scales
            if (region := self._compute_region(image_size, scale, settings))
        )

    def _compute_scan_cost(self, region: Region, scale: float, angle_count: int) -> float:
        cell_cost = _CELL_COST + _POSE_COST * angle_count
        pixel_cost = _PIXEL_COST + cell_cost / self._features.compute_cell_size(scale) ** 2
        return (region[2] - region[0]) * (region[3] - region[1]) * pixel_cost

    def _select_angles(self, scale: float, settings: TrackerSettings) -> np.ndarray:
        """Return the angles within `angle_range`, or only 0 for a round target."""
        angles = self._features.make_angles(scale)
        if self._verifier.symmetry.is_round:
            return angles[:1]
        return angles[[settings.is_angle_allowed(angle, angles[1]) for angle in angles.tolist()]]

    def _propose_poses(
        self,
        pyramid: ImagePyramid,
        region: Region,
        scale: float,
        shape: complex,
        settings: TrackerSettings,
    ) -> Steps[np.ndarray]:
        """Return rows of x, y, scale and angle, by descending response. The first may be false."""
        angles = self._select_angles(scale, settings)
        features = self._features.apply_shape(shape) if shape else self._features
        generator, batches = ProposalGenerator(features, region, scale, angles), []
        for tile in generator.tiles:
            batches.append(generator.propose_poses(pyramid, tile))
            yield self._compute_scan_cost(region, scale, len(angles)) / len(generator.tiles)
        proposals = np.concatenate(batches)
        return proposals[np.argsort(-proposals[:, 4], kind="stable")[:_MAX_PROPOSALS], :4]

    def _align_and_group(
        self, frame: Frame, pyramid: ImagePyramid, proposals: list[Warp]
    ) -> list[list[tuple[float, Warp]]]:
        """Align `proposals`. Return (score, warp) pairs, grouped by position and best first."""
        appearance, outline = self._verifier.appearance, self._verifier.fitter.coarse_outline
        sigma = compute_frame_blur(appearance.blur, proposals[0].scale)
        margin_px = 0.15 * self.template.side * proposals[0].scale + 2
        extent, alignments = self.template.extent, []
        regions = [compute_bounds(frame, proposal, extent, margin_px) for proposal in proposals]
        for proposal, image in zip(proposals, _blur_regions(pyramid, regions, sigma), strict=True):
            rigid = outline.align_warp(image, proposal, EUCLIDEAN)
            alignments.append((image, *rigid, *outline.align_warp(image, rigid[0], AFFINE)))
        min_inliers = min(0.75 * max(alignment[-1] for alignment in alignments), 0.5)
        scored = []
        for image, rigid_warp, rigid_inliers, affine_warp, affine_inliers in alignments:
            if rigid_inliers >= min_inliers:  # These are inlier fractions.
                scored.append((appearance.score_warp(image, rigid_warp), rigid_warp))
            # An affine warp can match edges to the wrong ones, so its score carries a penalty.
            if affine_inliers > max(rigid_inliers, min_inliers) + SCORE_TOLERANCE:
                score = appearance.score_warp(image, affine_warp) - 2 * SCORE_TOLERANCE
                scored.append((score, affine_warp))
        groups: list[list[tuple[float, Warp]]] = []
        for score, warp in sorted(scored, reverse=True):
            for group in groups:
                if self._is_same_position(warp, group[0][1]):
                    group.append((score, warp))
                    break
            else:
                groups.append([(score, warp)])
        return groups

    def _verify_groups(
        self,
        frame: Frame,
        groups: list[list[tuple[float, Warp]]],
        matches: list[Match],
        settings: TrackerSettings,
        preferred_angle: float,
    ) -> Steps[None]:
        """Fit and verify the best of each promising group, and append the results to `matches`."""
        for group in groups:
            score, warp = group[0]
            # A near miss is fitted only to supply the reject reason if nothing is accepted.
            fraction = _MIN_COARSE_SCORE_FRACTION if _has_accepted(matches) else NEAR_MISS_FRACTION
            if score < settings.min_score * fraction:
                return
            if self._is_duplicate(warp, matches):
                continue
            tied_warps = [
                other_warp
                for other_score, other_warp in group
                if other_score > score - 2 * SCORE_TOLERANCE
            ]
            match = yield from self._verify_starts(
                frame, score, tied_warps, settings, preferred_angle
            )
            rigid_warp = next(
                (warp for _, warp in group if warp.compute_axis_ratio() < 1.001), None
            )
            if (
                not match.reject_reason
                and match.warp.compute_axis_ratio() > MAX_RIGID_RATIO
                and rigid_warp
            ):
                rigid = self._verifier.verify_detection(
                    frame, rigid_warp, preferred_angle, settings
                )
                yield _VERIFICATION_COST
                match = rigid if _explains_better(rigid, match, settings) else match
            if not self._is_duplicate(match.warp, matches):
                matches.append(match)

    def _verify_starts(
        self,
        frame: Frame,
        coarse_score: float,
        starts: list[Warp],
        settings: TrackerSettings,
        preferred_angle: float,
    ) -> Steps[Match]:
        """Return the first accepted match from `starts`, which share a position, or the best."""
        best, verifier = Match(starts[0]), self._verifier
        if coarse_score < settings.min_score:
            best = Match(starts[0], coarse_score, reject_reason=RejectReason.LOW_SCORE)
        for start in starts[:_MAX_STARTS]:
            match = verifier.verify_detection(
                frame, start, preferred_angle, settings, tied_warps=starts
            )
            yield _VERIFICATION_COST
            is_promising = match.score > settings.min_score * _MIN_COARSE_SCORE_FRACTION
            if is_promising and match.reject_reason and not best.fit:
                match = self._retry_stretched(frame, match, settings, preferred_angle)
            if match.fit and not match.reject_reason:
                match = match._replace(reject_reason=_find_implausibility(match, settings))
            if match.fit and (not best.fit or match.rank > best.rank):
                best = match
            if not best.reject_reason or (match.fit and not is_promising):
                break
        return best

    def _retry_stretched(
        self, frame: Frame, match: Match, settings: TrackerSettings, preferred_angle: float
    ) -> Match:
        """From a start with too little stretch, a fit settles on the edges that happen to match."""
        warp = self._verifier.fitter.align_affine(frame, match.warp)
        if not warp or abs(warp.compute_axis_ratio() - match.warp.compute_axis_ratio()) < 0.01:
            return match
        other = self._verifier.verify_detection(frame, warp, preferred_angle, settings)
        return max(match, other, key=lambda candidate: candidate.rank)

    def _compute_region(
        self, image_size: tuple[int, int], scale: float, settings: TrackerSettings
    ) -> Region | None:
        """Return the pixels that a target centered in `search_region` can cover.

        Return None if that region is too small for a target at `scale`.
        """
        template, (frame_width, frame_height) = self.template, image_size
        x, y, width, height = settings.search_region or (0, 0, frame_width, frame_height)
        margin_px = 0.6 * math.hypot(*template.extent) * scale
        left, top = max(math.floor(x - margin_px), 0), max(math.floor(y - margin_px), 0)
        right = min(math.ceil(x + width + margin_px), frame_width)
        bottom = min(math.ceil(y + height + margin_px), frame_height)
        min_side = max(min(template.size) * scale / 2, 4)
        return (left, top, right, bottom) if min(right - left, bottom - top) >= min_side else None

    def _suppress_proposals(self, proposals: np.ndarray, matches: list[Match]) -> np.ndarray:
        """Remove the proposals at the position of an accepted match."""
        for match in matches:
            if not match.reject_reason:
                proposals = proposals[~self._is_same_position(Warp(*proposals.T), match.warp)]
        return proposals

    def _remove_overlaps(self, matches: list[Match]) -> list[Match]:
        """Keep each of `matches` unless an earlier one has its position, or explains its edges."""
        model, kept = self._verifier.get_coverage_model(0), list[Match]()
        for match in matches:
            max_distance = max(self.template.size) * match.warp.scale
            if not any(
                self._is_same_position(match.warp, other.warp)
                or model.compute_shared_fraction(other.warp.invert().compose(match.warp))
                > _MAX_SHARED_FRACTION
                for other in kept
                if other.warp.distance_to(match.warp) < max_distance
            ):
                kept.append(match)
        return kept

    def _is_duplicate(self, warp: Warp, matches: list[Match]) -> bool:
        """Whether `warp` is at the position of an accepted match."""
        max_distance = max(self.template.size) * warp.scale  # A cheap first test.
        return any(
            not match.reject_reason
            and match.warp.distance_to(warp) < max_distance
            and self._is_same_position(match.warp, warp)
            for match in matches
        )

    def _is_same_position(self, warp: Warp, reference: Warp) -> Any:
        """Return a bool, or an array of them if the fields of `warp` are arrays."""
        (dx, dy), (width, height) = reference.offset_to(warp), self.template.size
        max_dx, max_dy = _SAME_POSITION_FRACTION * width, _SAME_POSITION_FRACTION * height
        return (abs(dx) < max_dx) & (abs(dy) < max_dy)


def _select_shapes(settings: TrackerSettings) -> list[complex]:
    """Return the foreshortenings, as stretch + i·skew, whose searches together cover max_tilt."""
    return [0j] + [
        cmath.rect(math.sinh(math.log(ratio) / 2), math.tau * index / count)
        for min_tilt, ratio, count in _FORESHORTENINGS
        if settings.max_tilt > min_tilt
        for index in range(count)
    ]


def _blur_regions(pyramid: ImagePyramid, regions: list[Region], sigma: float) -> list[BlurredImage]:
    """Return an image for each of `regions`: one for all, if that has fewer pixels."""
    lefts, tops, rights, bottoms = zip(*regions, strict=True)
    union = min(lefts), min(tops), max(rights), max(bottoms)
    union_area, *areas = ((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (union, *regions))
    if union_area < sum(areas):
        return [pyramid.blur_region(union, sigma, is_cubic=False)] * len(regions)
    return [pyramid.blur_region(region, sigma, is_cubic=False) for region in regions]


def _explains_better(rigid: Match, stretched: Match, settings: TrackerSettings) -> bool:
    """A tilt moves every edge. If most fit better without it, it only hides a difference."""
    assert stretched.fit is not None
    return (
        rigid.fit is not None
        and rigid.score >= settings.min_score
        and rigid.warp.compute_axis_ratio() < MAX_RIGID_RATIO
        and rigid.fit.residual_sigma < 0.7 * stretched.fit.residual_sigma
    )


def _find_implausibility(match: Match, settings: TrackerSettings) -> RejectReason | None:
    """With enough freedom in shape, or in size and blur, clutter fits any template."""
    assert match.fit and match.coverage
    if match.warp.compute_axis_ratio() > max(1 / math.cos(settings.max_tilt), MAX_RIGID_RATIO):
        return RejectReason.DISTORTED
    is_blurred = match.fit.blur.variance > 0 and match.fit.blur_level > _MAX_BLUR_LEVEL
    is_resized = abs(math.log(match.warp.scale)) > math.log(_MAX_BLURRED_SCALE)
    is_partial = match.coverage.fraction < _MIN_BLURRED_COVERAGE
    return RejectReason.BLURRED if is_blurred and (is_resized or is_partial) else None


def _has_accepted(matches: list[Match]) -> bool:
    return any(not match.reject_reason for match in matches)
