"""The decisions in which rigid and deformable tracking differ. A policy has no state of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from pixtrack_ros.tracking.locate.coarse_tracker import CoarseTracker
from pixtrack_ros.tracking.locate.locator import LocatorResult
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.state import FrameContext, TrackState
from pixtrack_ros.tracking.verify.verifier import SCORE_TOLERANCE, Match, Verifier

MAX_STEP_FRACTION = 0.3
"""Of the target's side or pitch. Farther from its prediction, a match may be another instance."""


class LocalResult(NamedTuple):
    """What was found near the prediction, without a search."""

    match: Match
    located: LocatorResult | None = None
    """If the locator had to run."""
    has_rough_fit: bool = False
    """Whether a fit was started from the locator's pose."""


class TrackingPolicy(ABC):
    locator_period: float
    """Seconds between updates of the locator's model, while the fit succeeds."""

    def __init__(self, verifier: Verifier, coarse_tracker: CoarseTracker) -> None:
        self._verifier, self._coarse_tracker = verifier, coarse_tracker

    @abstractmethod
    def track_locally(self, context: FrameContext, state: TrackState) -> LocalResult:
        """Locate, fit and verify near the prediction."""

    @abstractmethod
    def is_near_prediction(self, context: FrameContext, match: Match) -> bool:
        """Whether a verified match can only be the part of the previous frame."""

    @abstractmethod
    def needs_search(
        self,
        context: FrameContext,
        state: TrackState,
        match: Match,
        estimate_cost: Callable[[], float],
    ) -> bool:
        """Whether to search the whole frame, after local tracking has failed."""

    @abstractmethod
    def accepts_locator(self, context: FrameContext, state: TrackState, rejected: Match) -> bool:
        """Whether the locator's pose counts as tracking, though no fit is verified."""

    def _fit_from_prediction(self, context: FrameContext, last: Match) -> LocalResult:
        """Fall back on a rough fit from the locator's pose, if the result is worse than `last`."""
        frame, _, prediction, settings = context
        match = self._verifier.verify_tracked(frame, prediction, last, settings, is_rough=False)
        if _is_as_good(match, last):
            return LocalResult(match)
        is_periodic = self._verifier.symmetry.pitch < float("inf")  # The locator takes any period.
        located = None if is_periodic else self._coarse_tracker.locate(frame, prediction)
        return self._fit_roughly(context, last, LocalResult(match, located))

    def _locate(self, context: FrameContext) -> LocalResult:
        located = self._coarse_tracker.locate(context.frame, context.prediction)
        return LocalResult(Match(context.prediction), located)

    def _fit_roughly(self, context: FrameContext, last: Match, first: LocalResult) -> LocalResult:
        frame, _, prediction, settings = context
        start = first.located.warp if first.located else prediction
        second = self._verifier.verify_tracked(frame, start, last, settings, is_rough=True)
        best = max(first.match, second, key=lambda match: match.rank)
        return LocalResult(best, first.located, has_rough_fit=True)


def is_strong_match(match: Match, settings: TrackerSettings) -> bool:
    """Verified, with a score at least halfway from min_score to 1."""
    return not match.reject_reason and match.score > (1 + settings.min_score) / 2


def _is_as_good(match: Match, last: Match) -> bool:
    """From a start a few pixels off, a fit can converge halfway, with large residuals."""
    if match.fit and last.fit and match.fit.residual_sigma >= 2 * last.fit.residual_sigma + 0.1:
        return False
    return not match.reject_reason and match.score > last.score - 5 * SCORE_TOLERANCE
