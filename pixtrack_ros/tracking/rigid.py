"""Tracking a rigid target: only a verified fit counts, and any failure starts a search."""

from collections.abc import Callable

from pixtrack_ros.tracking.policy import MAX_STEP_FRACTION, LocalResult, TrackingPolicy
from pixtrack_ros.tracking.rigidity import Mode
from pixtrack_ros.tracking.state import FrameContext, TrackState
from pixtrack_ros.tracking.timeline import PREDICTION_HORIZON
from pixtrack_ros.tracking.verify.verifier import NEAR_MISS_FRACTION, Match


class RigidTracker(TrackingPolicy):
    locator_period = 1.0

    def track_locally(self, context: FrameContext, state: TrackState) -> LocalResult:
        if state.last_match.reject_reason:
            return self._locate(context)
        return self._fit_from_prediction(context, state.last_match)

    def is_near_prediction(self, context: FrameContext, match: Match) -> bool:
        length = min(self._verifier.template.side, self._verifier.symmetry.pitch)
        radius = MAX_STEP_FRACTION * length * context.prediction.scale
        return match.warp.distance_to(context.prediction) < radius

    def needs_search(
        self,
        context: FrameContext,
        state: TrackState,
        match: Match,
        estimate_cost: Callable[[], float],
    ) -> bool:
        return True

    def accepts_locator(self, context: FrameContext, state: TrackState, rejected: Match) -> bool:
        """Only on evidence that a target that was just taught deforms: a loose near miss."""
        return (
            state.rigidity.mode is Mode.UNKNOWN
            and state.motion.missing_time <= PREDICTION_HORIZON
            and rejected.score > NEAR_MISS_FRACTION * context.settings.min_score
            and rejected.fit is not None
            and rejected.fit.deformation >= 1
        )
