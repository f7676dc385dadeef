"""Tracking a deformable target: the locator decides, and fits and searches are occasional."""

from collections.abc import Callable

from pixtrack_ros.tracking.policy import LocalResult, TrackingPolicy, is_strong_match
from pixtrack_ros.tracking.state import FrameContext, TrackState
from pixtrack_ros.tracking.timeline import PREDICTION_HORIZON
from pixtrack_ros.tracking.verify.verifier import Match

# A failing fit is retried after this fraction of the time since it succeeded, within a maximum.
_FIT_BACKOFF_FRACTION, _MAX_FIT_PERIOD = 0.15, 3.0


class DeformableTracker(TrackingPolicy):
    """Also serves any target with refine=false."""

    locator_period = 0.09

    def track_locally(self, context: FrameContext, state: TrackState) -> LocalResult:
        settings, last = context.settings, state.last_match
        if not settings.refine:
            return self._locate(context)
        # A weak fit is no more accurate than the locator, and costs far more.
        if is_strong_match(last, settings):
            return self._fit_from_prediction(context, last)
        result = self._locate(context)
        period = max(_FIT_BACKOFF_FRACTION * state.time_since_fit, PREDICTION_HORIZON)
        if state.time_since_comparison >= min(period, _MAX_FIT_PERIOD):
            return self._fit_roughly(context, last, result)
        return result

    def is_near_prediction(self, context: FrameContext, match: Match) -> bool:
        return True

    def needs_search(
        self,
        context: FrameContext,
        state: TrackState,
        match: Match,
        estimate_cost: Callable[[], float],
    ) -> bool:
        last, missing_time = state.last_match, state.motion.missing_time
        has_vanished = is_strong_match(last, context.settings) and match.score < last.score / 2
        return state.search_budget.allows_background_search(
            missing_time, has_vanished, estimate_cost
        )

    def accepts_locator(self, context: FrameContext, state: TrackState, rejected: Match) -> bool:
        """What fits closely, and is rejected all the same, is another part."""
        is_close_fit = rejected.fit and rejected.fit.deformation < 1
        return not (context.settings.refine and is_close_fit)
