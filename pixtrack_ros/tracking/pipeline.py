"""One frame from pixels to an estimate: predict, locate, fit, verify, and search when in doubt."""

from pixtrack_ros.tracking.deformable import DeformableTracker
from pixtrack_ros.tracking.detect.detector import Detector
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.coarse_tracker import CoarseTracker
from pixtrack_ros.tracking.locate.locator import LocatorResult
from pixtrack_ros.tracking.policy import (
    MAX_STEP_FRACTION,
    LocalResult,
    TrackingPolicy,
    is_strong_match,
)
from pixtrack_ros.tracking.reacquisition import Reacquisition
from pixtrack_ros.tracking.reject_reason import RejectReason
from pixtrack_ros.tracking.result import Outcome, make_estimate
from pixtrack_ros.tracking.rigid import RigidTracker
from pixtrack_ros.tracking.rigidity import Mode
from pixtrack_ros.tracking.search import find_all, find_by_score, find_unique
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.state import FrameContext, TrackState
from pixtrack_ros.tracking.timeline import PREDICTION_HORIZON
from pixtrack_ros.tracking.verify.verifier import Match, Verifier


class Pipeline:
    """The owner of `TrackState`. Only the locator's model and a suspended search persist too."""

    def __init__(self, verifier: Verifier, settings: TrackerSettings, angle: float) -> None:
        """It is lost until `start` or a search gives the target's pose."""
        self._verifier, self._template = verifier, verifier.template
        self._detector = Detector(verifier)
        self._reacquisition = Reacquisition(verifier, self._detector)
        self._coarse_tracker = CoarseTracker(self._template, settings)
        self._rigid = RigidTracker(verifier, self._coarse_tracker)
        self._deformable = DeformableTracker(verifier, self._coarse_tracker)
        self._state = TrackState.make_lost(self._template, angle, settings.search_region)

    def update(self, frame: Frame, interval: float, settings: TrackerSettings) -> Estimate:
        state, context = self._state.predict(frame, interval, settings)

        local = self._select_policy(context, state).track_locally(context, state)
        match, is_continuous = local.match, self._is_continuous(context, state, local.match)
        velocity = None
        if is_continuous:
            self._reacquisition.cancel_search()
        elif self._reacquisition.is_suspended or self._needs_search(context, state, match):
            result = self._reacquisition.find_target(context, state, match)
            match, distractors, budget, velocity = result
            state = state._replace(distractors=distractors, search_budget=budget)
        match = self._reject_background(context, state, match)
        if local.has_rough_fit:
            state = state._replace(time_since_comparison=0.0)

        if match.reject_reason:
            self._state, outcome = self._handle_rejection(context, state, local, match)
        else:
            state = self._accept_fit(context, state, local, match, is_continuous)
            self._state = state.with_velocity(*velocity) if velocity else state
            outcome = Outcome.from_match(match)
        return self._make_estimate(outcome, context.prediction, settings)

    def start(self, frame: Frame, settings: TrackerSettings) -> Estimate:
        """Take the frame in which the target was taught."""
        pose = self._template.pose
        match = self._verifier.verify_tracked(frame, pose, Match(pose), settings, is_rough=False)
        match = match._replace(warp=pose, score=1.0, reject_reason=None)
        self._state = self._state.start_at_taught_pose(frame, match)
        return self._make_estimate(Outcome.from_match(match), pose, settings)

    def copy_with_verifier(self, verifier: Verifier, settings: TrackerSettings) -> "Pipeline":
        """Return a pipeline that continues this one's track. `verifier` has the same box."""
        pipeline, last = Pipeline(verifier, settings, 0.0), self._state.last_match
        # The old verifier's aliases and edge indices mean nothing to the new one.
        match = Match(*last[:4], difference=last.difference)
        if last.ambiguous_rotations:
            match = match._replace(reject_reason=RejectReason.SEARCHING)
        pipeline._state = self._state._replace(last_match=match)
        return pipeline

    def locate(self, frame: Frame, settings: TrackerSettings) -> list[Match]:
        return find_by_score(self._detector, frame, self._state, settings)

    def measure(self, frame: Frame, warp: Warp, settings: TrackerSettings) -> Estimate:
        """Measure a piece that is known to be good, and to lie at `warp`."""
        match = self._verifier.verify_detection(frame, warp, warp.angle, settings)
        match = match._replace(reject_reason=None)
        return self._make_estimate(Outcome.from_match(match), match.warp, settings)

    def find(self, frame: Frame, settings: TrackerSettings, with_rejected: bool) -> list[Estimate]:
        matches = find_all(self._detector, frame, self._state, settings, with_rejected)
        return self.make_estimates(matches, settings)

    def make_estimates(self, matches: list[Match], settings: TrackerSettings) -> list[Estimate]:
        return [
            self._make_estimate(Outcome.from_match(match), match.warp, settings)
            for match in matches
        ]

    def search(self, frame: Frame, angle: float, settings: TrackerSettings) -> Estimate:
        match = find_unique(self._detector, frame, angle, self._state, settings)
        if match.reject_reason and not settings.judge:  # As in `update`, it tracks unrefined.
            violation = settings.find_range_violation(match.warp, has_angle=True)
            match = Match(match.warp, match.score, reject_reason=violation)
        return self._make_estimate(Outcome.from_match(match), match.warp, settings)

    def _select_policy(self, context: FrameContext, state: TrackState) -> TrackingPolicy:
        is_deformable = state.rigidity.mode is Mode.DEFORMABLE or not context.settings.refine
        return self._deformable if is_deformable else self._rigid

    def _is_continuous(self, context: FrameContext, state: TrackState, match: Match) -> bool:
        """Whether `match` is verified, and can only be the part of the previous frame."""
        if match.reject_reason or not context.settings.judge:
            return not match.reject_reason
        policy = self._select_policy(context, state)
        return context.interval <= PREDICTION_HORIZON and policy.is_near_prediction(context, match)

    def _needs_search(self, context: FrameContext, state: TrackState, match: Match) -> bool:
        if not (state.was_ever_tracked and context.settings.judge):
            return not state.was_ever_tracked
        policy = self._select_policy(context, state)
        return context.interval > PREDICTION_HORIZON or policy.needs_search(
            context, state, match, lambda: self._reacquisition.estimate_cost(context, state)
        )

    def _reject_background(self, context: FrameContext, state: TrackState, match: Match) -> Match:
        """A weak match at exactly the taught pose, after the part has left, is the background."""
        taught_pose, last_pose = self._template.pose, state.verified_pose
        if (
            not (match.reject_reason or is_strong_match(match, context.settings))
            and match.warp.compute_separation(taught_pose, self._template.radius) < 0.2
            and last_pose is not None
            and last_pose.distance_to(taught_pose) > 2
        ):
            return match._replace(reject_reason=RejectReason.BACKGROUND)
        return match

    def _accept_fit(
        self,
        context: FrameContext,
        state: TrackState,
        local: LocalResult,
        match: Match,
        is_continuous: bool,
    ) -> TrackState:
        frame, interval, local_pose = context.frame, context.interval, local.match.warp
        # A fast target is still the same piece, unless only a search could find it.
        max_step = MAX_STEP_FRACTION * self._template.side * local_pose.scale
        has_jumped = match.warp.distance_to(local_pose) > max_step
        is_new_piece = has_jumped or state.motion.missing_time + interval > PREDICTION_HORIZON
        state = state.add_fit(context, match, is_continuous, is_new_piece)

        period = self._select_policy(context, state).locator_period
        if not local.located and state.time_since_comparison < period:
            return state
        score = (local.located or self._coarse_tracker.locate(frame, match.warp)).score
        self._coarse_tracker.update_model(frame, LocatorResult(match.warp, score), interval)
        return state._replace(time_since_comparison=0.0)

    def _handle_rejection(
        self, context: FrameContext, state: TrackState, local: LocalResult, rejected: Match
    ) -> tuple[TrackState, Outcome]:
        """Return TRACKING if the policy accepts the locator's pose, else COASTING or LOST."""
        (frame, interval, prediction, settings), motion = context, state.motion
        if not state.was_ever_tracked:
            outcome = Outcome.from_match(rejected)._replace(warp=prediction)
            return state._replace(last_match=rejected), outcome
        tracker = self._coarse_tracker
        located = local.located or tracker.locate(frame, prediction)
        candidate: LocatorResult | None = located
        if settings.judge:
            candidate = tracker.select_candidate(frame, located, motion.pose, motion.missing_time)

        cause, guess = rejected, motion.pose.with_center(located.warp.x, located.warp.y)
        if candidate:
            tracker.update_model(frame, candidate, interval)
            guess, policy = candidate.warp, self._select_policy(context, state)
            violation = settings.find_range_violation(guess, has_angle=True)
            is_accepted = not settings.judge or policy.accepts_locator(context, state, rejected)
            if is_accepted and not violation:
                is_continuous = candidate is located and not motion.missing_time
                state = state.add_location(context, rejected, guess, is_continuous)
                return state, Outcome(State.TRACKING, guess, candidate.score)
            if violation and rejected.reject_reason is RejectReason.NOT_IN_VIEW:
                cause = rejected._replace(warp=guess, reject_reason=violation)
        state = state.add_miss(context, rejected, guess)
        status = State.COASTING if state.is_coasting(settings) else State.LOST
        return state, Outcome.from_match(cause)._replace(state=status, warp=guess)

    def _make_estimate(
        self, outcome: Outcome, prediction: Warp, settings: TrackerSettings
    ) -> Estimate:
        return make_estimate(
            outcome if settings.refine else outcome._replace(fit=None),
            self._verifier,
            prediction,
            self._coarse_tracker.window,
            self._state.motion.missing_time,
        )
