"""Fit near a warp, resolve the target's symmetries, and accept or reject the match."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.estimate import is_angle_measured
from pixtrack_ros.tracking.fit.edges import FlatBoxError
from pixtrack_ros.tracking.fit.fitter import UNOBSERVABLE_VARIANCE, Fit, Fitter
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.template import Template
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.reject_reason import Difference, RejectReason
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.verify.appearance import Appearance
from pixtrack_ros.tracking.verify.coverage import Coverage, CoverageModel
from pixtrack_ros.tracking.verify.examples import make_negative_rival
from pixtrack_ros.tracking.verify.features import MAX_RIGID_RATIO, FeatureModel
from pixtrack_ros.tracking.verify.look_alikes import LookAlikes, make_mirror_rivals
from pixtrack_ros.tracking.verify.symmetry import Alias, Symmetry

NEAR_MISS_FRACTION = 2 / 3
"""A match that scores below this fraction of `min_score` does not resemble the target."""
SCORE_TOLERANCE = 0.02
"""Scores that differ by less than this count as equal."""

# While tracking, the edges are compared again after the fit loses so many points in one frame, or
# so much score, or after the score has drifted.
_MAX_LOST_POINTS, _MAX_SCORE_DROP, _MAX_SCORE_DRIFT = 3, 0.002, 0.02
_MIN_ROUND_SCORE = 0.95  # For a rotation of a round part to count as a match of its weak marks.


class Match(NamedTuple):
    warp: Warp
    score: float = 0.0
    fit: Fit | None = None
    reject_reason: RejectReason | None = RejectReason.NOT_IN_VIEW
    """None if the match is accepted."""
    ambiguous_rotations: Sequence[Alias] = ()
    """Distinguishable rotations that no frame has ruled out yet. They make the angle unmeasured."""
    undecided_aliases: Sequence[Alias] = ()
    """The aliases that this frame alone does not rule out."""
    coverage: Coverage | None = None
    difference: Difference | None = None
    """The details of `reject_reason`."""
    compared_score: float = -1.0
    """The score when `coverage` was measured."""

    @property
    def is_repeat(self) -> bool:
        """Whether a translation by the pattern's pitch matches equally well."""
        return any(not alias.is_rotation for alias in self.undecided_aliases)

    @property
    def rank(self) -> tuple[bool, float]:
        """A sort key: accepted matches rank above rejected ones, and then by score."""
        return not self.reject_reason, self.score


class Verifier:
    def __init__(self, template: Template) -> None:
        """Raise FlatBoxError if the template has too few edges."""
        self.template, self.fitter = template, Fitter(template)
        self.appearance, model = Appearance(template), CoverageModel(template, 0)
        self._feature_models = {0: FeatureModel(model)}
        self.symmetry = Symmetry(model, self.appearance, self.fitter)
        if self.symmetry.is_possibly_round:
            fitter = Fitter(template, is_round=True)
            if fitter.is_angle_unobservable:
                self.fitter, self.symmetry = fitter, Symmetry(model, self.appearance, fitter)
        mirror = template.make_mirror()
        self._look_alikes = LookAlikes(
            make_mirror_rivals(model, mirror, self.symmetry.align_mirror(mirror)),
            [make_negative_rival(model, negative) for negative in template.target.negatives],
        )

    def get_coverage_model(self, blur_level: int) -> CoverageModel:
        return self.get_feature_model(blur_level).coverage_model

    def get_feature_model(self, blur_level: int) -> FeatureModel:
        if blur_level not in self._feature_models:
            try:
                model = FeatureModel(CoverageModel(self.template, blur_level))
            except FlatBoxError:  # This blur removes a fine texture.
                model = self.get_feature_model(blur_level - 1)
            self._feature_models[blur_level] = model
        return self._feature_models[blur_level]

    def verify_tracked(
        self,
        frame: Frame,
        initial_warp: Warp,
        previous: Match,
        settings: TrackerSettings,
        is_rough: bool,
    ) -> Match:
        """Verify a target whose orientation is known from `previous`, the last frame's match."""
        if (fit := self.fitter.fit_warp(frame, initial_warp, is_rough)) is None:
            return Match(initial_warp)
        score = self.appearance.score_frame(frame, fit.warp, fit.blur)
        if _is_unchanged(fit, score, previous, settings):
            return self._apply_limits(Match(fit.warp, score, fit, *previous[3:]), settings)
        features = self.get_feature_model(fit.blur_level)
        coverage = features.coverage_model.measure_coverage(fit, settings.shape_tolerance)
        has_lost_edges = bool(previous.reject_reason) or _has_lost_edges(
            coverage, previous.coverage
        )
        ambiguous, undecided = previous.ambiguous_rotations, previous.undecided_aliases
        if has_lost_edges or ambiguous or _has_score_dropped(score, previous.score):
            alias, undecided = self.symmetry.check_aliases(fit)
            # A real mark changes sides within one frame. A gradual change is the background.
            if alias and (alias in ambiguous or alias not in previous.undecided_aliases):
                # A half-converged fit can favor an alias that a better fit finds equivalent.
                warp, angle = alias.correct_warp(fit.warp), initial_warp.angle
                return self.verify_detection(frame, warp, angle, settings, is_rough=True)
            ambiguous = self._filter_ambiguous(frame, fit, undecided, ambiguous)
        match = Match(fit.warp, score, fit, None, ambiguous, undecided, coverage, None, score)
        match = self._rescore_equivalents(frame, match, settings)
        if match.score >= settings.min_score:
            difference = self._look_alikes.find_negative(fit, is_tracked=True)
            if has_lost_edges and not difference:
                difference = self._look_alikes.find_mirror(fit) or features.find_change(
                    fit, coverage, previous.coverage, settings.min_coverage
                )
            match = match._replace(difference=difference)
        return self._apply_limits(match, settings)

    def verify_detection(
        self,
        frame: Frame,
        initial_warp: Warp,
        preferred_angle: float,
        settings: TrackerSettings,
        is_rough: bool = False,
        tied_warps: Sequence[Warp] = (),
    ) -> Match:
        """Verify a target whose orientation is unknown.

        Of equivalent angles, the one nearest to `preferred_angle` is chosen. `tied_warps` are other
        candidates at the same position that the search scored about as high.
        """
        if self.symmetry.is_round:
            initial_warp = self._rotate_about_pivot(initial_warp, preferred_angle)
        fit = self.fitter.fit_warp(frame, initial_warp, is_rough)
        if not is_rough and (tooth_angle := self.symmetry.tooth_angle):
            # The search does not resolve fine teeth, so it may be off by half a tooth.
            rotated = initial_warp._replace(angle=initial_warp.angle + tooth_angle / 2)
            fit = _select_best_fit([fit, self.fitter.fit_warp(frame, rotated)])
        if fit is None:
            return Match(initial_warp)
        score = self.appearance.score_frame(frame, fit.warp, fit.blur)
        if score < settings.min_score * NEAR_MISS_FRACTION:
            return Match(fit.warp, score, fit, RejectReason.LOW_SCORE)
        first_fit = fit
        fit, undecided = self._resolve_aliases(frame, fit, preferred_angle, settings)
        if fit is not first_fit:
            score = self.appearance.score_frame(frame, fit.warp, fit.blur)
        relative_warps = [fit.warp.invert().compose(tied_warp) for tied_warp in tied_warps]
        rotations = [alias for alias in undecided if alias.needs_mark(fit)]
        rotations += self.symmetry.find_unknown_rotations(relative_warps)
        ambiguous = self._filter_ambiguous(frame, fit, undecided, rotations)

        features = self.get_feature_model(fit.blur_level)
        coverage = features.coverage_model.measure_coverage(fit, settings.shape_tolerance)
        match = Match(fit.warp, score, fit, None, ambiguous, undecided, coverage, None, score)
        match = self._rescore_equivalents(frame, match, settings)
        # With neither setting, the caller wants every piece, and has no use for a difference.
        if match.score >= settings.min_score and (settings.judge or settings.min_coverage):
            difference = (
                self._look_alikes.find_negative(fit, is_tracked=False)
                or self._look_alikes.find_mirror(fit)
                or features.coverage_model.find_shortfall(fit, coverage, settings.min_coverage)
                or features.find_difference(frame, fit, coverage, settings.min_coverage)
            )
            match = match._replace(difference=difference)
        return self._apply_limits(match, settings)

    def _resolve_aliases(
        self, frame: Frame, fit: Fit, preferred_angle: float, settings: TrackerSettings
    ) -> tuple[Fit, list[Alias]]:
        """Return the fit at the pose that the marks favor, and the aliases that they leave open."""
        if self.symmetry.is_round:
            fit = self._find_marked_angle(frame, fit) or fit
        for remaining_retries in (2, 1, 0):
            alias, undecided = self.symmetry.check_aliases(fit)
            alias = alias or self._select_rotation(frame, fit, undecided, preferred_angle, settings)
            if not (alias and remaining_retries):
                break
            if not (other := self.fitter.fit_warp(frame, alias.correct_warp(fit.warp), True)):
                break
            fit = other
        return fit, undecided

    def _select_rotation(
        self,
        frame: Frame,
        fit: Fit,
        undecided: list[Alias],
        preferred_angle: float,
        settings: TrackerSettings,
    ) -> Alias | None:
        """Return the `undecided` rotation that is allowed, and nearest to `preferred_angle`.

        A marked one must also score about as high as any. Return None if `fit` is the best.
        """
        rotations = [alias for alias in undecided if alias.is_rotation]
        warps = [fit.warp, *(alias.correct_warp(fit.warp) for alias in rotations)]
        scores = [1.0] * len(warps)
        if any(alias.is_marked for alias in rotations):
            scores = self.appearance.score_rotations(frame, warps)
        # A nearly square rectangle fits a quarter turn off too, if it is stretched.
        max_ratio = MAX_RIGID_RATIO * min(warp.compute_axis_ratio() for warp in warps)
        costs = [
            (
                not settings.is_angle_allowed(warp.angle),
                score < max(scores) - SCORE_TOLERANCE,
                warp.compute_axis_ratio() > max_ratio,
                warp.angle_to(preferred_angle),
            )
            for warp, score in zip(warps, scores, strict=True)
        ]
        return [None, *rotations][costs.index(min(costs))]

    def _find_marked_angle(self, frame: Frame, fit: Fit) -> Fit | None:
        """Return the fit of a round part at an angle where weak marks match clearly better."""
        angles = [fit.warp.angle + index * math.tau / 36 for index in range(36)]
        warps = [self._rotate_about_pivot(fit.warp, angle) for angle in angles]
        scores = self.appearance.score_rotations(frame, warps)
        best = int(np.argmax(scores))
        if not best or scores[best] < _MIN_ROUND_SCORE:
            return None
        other = self.fitter.fit_warp(frame, warps[best], is_rough=True)
        is_better = scores[best] > scores[0] + SCORE_TOLERANCE
        return other if is_better or _is_closer(other, fit) else None

    def _rotate_about_pivot(self, warp: Warp, angle: float) -> Warp:
        """Set a round target's angle, keeping its own center fixed."""
        x, y = self.fitter.pivot
        return warp.translate(x, y)._replace(angle=angle, stretch=0.0, skew=0.0).translate(-x, -y)

    def _filter_ambiguous(
        self, frame: Frame, fit: Fit, undecided: Sequence[Alias], rotations: Sequence[Alias]
    ) -> list[Alias]:
        """Return the `rotations` that this frame does not rule out.

        An alias known from teaching is ruled out by its mark, and any other by its score.
        """

        def is_ambiguous(rotation: Alias) -> bool:
            if rotation in self.symmetry.aliases:
                return rotation in undecided and rotation.needs_mark(fit)
            warps = [fit.warp, fit.warp.compose(rotation.warp)]
            score, rotated_score = self.appearance.score_rotations(frame, warps)
            return rotated_score > score - SCORE_TOLERANCE

        return list(filter(is_ambiguous, rotations))

    def _rescore_equivalents(self, frame: Frame, match: Match, settings: TrackerSettings) -> Match:
        """Only the background differs between equivalent angles, so take their highest score."""
        warps = [
            alias.correct_warp(match.warp)
            for alias in match.undecided_aliases
            if match.score < settings.min_score and alias.is_rotation and not alias.is_marked
        ]
        if not warps:
            return match
        return match._replace(
            score=max(match.score, *self.appearance.score_rotations(frame, warps))
        )

    def _apply_limits(self, match: Match, settings: TrackerSettings) -> Match:
        """Set the reject reason, and inflate the covariance for ambiguous rotations."""
        fit, reason = match.fit, None
        assert fit is not None
        if match.score < settings.min_score:
            reason = RejectReason.LOW_SCORE
        elif match.difference:
            reason = match.difference.reason
        else:
            reason = settings.find_range_violation(fit.warp, is_angle_measured(fit.covariance))
        if not (reason or match.ambiguous_rotations):
            return match
        ambiguous = [
            alias
            for alias in match.ambiguous_rotations
            if settings.is_angle_allowed(fit.warp.angle + alias.warp.angle)
        ]
        if ambiguous:
            covariance = fit.covariance.copy()
            covariance[3, 3] = max(covariance[3, 3], UNOBSERVABLE_VARIANCE)
            # If the box is not centered on the part, its center depends on the angle too.
            max_shift = max(math.hypot(alias.warp.x, alias.warp.y) for alias in ambiguous)
            shift_px = max_shift * fit.warp.scale
            covariance[:2, :2] += np.eye(2) * (shift_px**2 if shift_px > 0.5 else 0.0)
            fit = fit._replace(covariance=covariance)
        return match._replace(fit=fit, reject_reason=reason, ambiguous_rotations=ambiguous)


def _is_unchanged(fit: Fit, score: float, previous: Match, settings: TrackerSettings) -> bool:
    """Whether `previous`'s comparison of the edges still holds."""
    if (
        previous.reject_reason
        or previous.ambiguous_rotations
        or not (previous.fit and previous.coverage)
    ):
        return False
    inlier_counts = [np.count_nonzero(other.support.is_inlier) for other in (previous.fit, fit)]
    return (
        inlier_counts[0] - inlier_counts[1] <= _MAX_LOST_POINTS
        and score > settings.min_score
        and not _has_score_dropped(score, previous.score)
        and abs(score - previous.compared_score) < _MAX_SCORE_DRIFT
        and previous.coverage.shape_tolerance == settings.shape_tolerance
    )


def _has_score_dropped(score: float, previous_score: float) -> bool:
    """A lower score fluctuates more, with the background that lowers it."""
    return previous_score - score > _MAX_SCORE_DROP + (1 - previous_score) / 10


def _has_lost_edges(coverage: Coverage, previous: Coverage | None) -> bool:
    if previous is None or len(previous.is_found) != len(coverage.is_found):
        return True
    lost_count = np.count_nonzero(previous.is_found) - np.count_nonzero(coverage.is_found)
    return bool(lost_count > _MAX_LOST_POINTS)


def _is_closer(other: Fit | None, fit: Fit) -> bool:
    return other is not None and other.residual_sigma < 0.8 * fit.residual_sigma


def _select_best_fit(fits: Sequence[Fit | None]) -> Fit | None:
    return min(filter(None, fits), key=lambda fit: fit.residual_sigma, default=None)
