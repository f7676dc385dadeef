"""Find the tracked part again, and no distractor, in a search that may span several frames."""

from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

from pixtrack_ros.tracking.box import make_centered_box
from pixtrack_ros.tracking.detect.detector import Detector, SearchImage
from pixtrack_ros.tracking.detect.search_budget import (
    SearchBudget,
    Steps,
    compute_frame_allowance,
    run_steps,
)
from pixtrack_ros.tracking.policy import MAX_STEP_FRACTION
from pixtrack_ros.tracking.reject_reason import RejectReason
from pixtrack_ros.tracking.search import (
    discard_weak_reason,
    filter_new,
    filter_verified,
    select_scales,
)
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.state import FrameContext, TrackState
from pixtrack_ros.tracking.verify.distractors import (
    REST_RADIUS,
    DistractorTracker,
    explain_ambiguity,
)
from pixtrack_ros.tracking.verify.verifier import NEAR_MISS_FRACTION, Match, Verifier

# How far a hit may have moved since its frame, in multiples of its side: per frame, and in all.
_MAX_SIDES_PER_FRAME, _MAX_SIDES = 0.5, 12.0
# If the known scales should fit into one frame's allowance, they may exceed it by this factor, to
# verify many instances or distractors. The result is then of the current frame.
_MAX_OVERRUN = 4.0


class SearchResult(NamedTuple):
    match: Match
    """The target, or else the best match with its reject reason."""
    distractors: DistractorTracker
    budget: SearchBudget
    velocity: tuple[float, float] | None = None
    """In pixels per second, if the target was found in an earlier frame and in this one."""


class _Findings(NamedTuple):
    """What a complete search found in the frame on which it started."""

    match: Match
    distractors: DistractorTracker
    failed_scale_count: int | None
    """Of the extra scales. None unless the known scales failed, and other scales are allowed."""


@dataclass
class _Job:
    settings: TrackerSettings
    expected_cost: float
    """Of the known scales, if it finds nothing."""
    overrun: float
    """The factor by which it may now exceed the allowance."""
    steps: Steps[_Findings] = field(init=False)
    spent_cost: float = 0.0
    frame_count: int = 0
    """The frames that have arrived since the one that it searches."""
    age: float = 0.0
    """The seconds since that frame."""


class Reacquisition:
    """Its only state is the suspended search, if there is one."""

    def __init__(self, verifier: Verifier, detector: Detector) -> None:
        self._verifier, self._detector = verifier, detector
        self._job: _Job | None = None

    @property
    def is_suspended(self) -> bool:
        return self._job is not None

    def cancel_search(self) -> None:
        self._job = None

    def estimate_cost(self, context: FrameContext, state: TrackState) -> float:
        """Return the nominal seconds of a search that finds nothing, without an extra scale."""
        scales = select_scales(state, context.settings)
        return self._detector.estimate_cost(context.frame.size, scales, context.settings)

    def find_target(self, context: FrameContext, state: TrackState, local: Match) -> SearchResult:
        """Start or continue a search. `local` is from near the prediction."""
        frame, interval, _, settings = context
        distractors, budget = state.distractors, state.search_budget.spend(0)
        job, self._job = self._job, None  # An exception ends the job's generator.
        seed_matches = self._verify_seed(context, state, local)
        for seed in filter_verified(seed_matches):
            if distractors.is_certain(seed.warp, state.verified_pose):
                return SearchResult(seed, distractors.add_frame(frame, seed.warp, 0.0), budget)

        allowance = compute_frame_allowance(interval)
        # After a long interval, the new frame can be searched instead of the old one.
        if job and job.settings == settings and allowance < job.spent_cost + job.expected_cost:
            job.frame_count, job.age = job.frame_count + 1, job.age + interval
        elif budget.is_exhausted and not filter_verified(seed_matches):
            return SearchResult(_repeat_rejection(state.last_match, local), distractors, budget)
        else:
            expected_cost = self.estimate_cost(context, state)
            job = _Job(settings, expected_cost, _MAX_OVERRUN if expected_cost < allowance else 1.0)
            job.steps = self._search_frame(job, context, state, local, seed_matches)

        cost = 0.0
        try:
            while cost < allowance * job.overrun and not (job.frame_count and budget.is_exhausted):
                cost += next(job.steps)
        except StopIteration as stop:
            return self._conclude_search(context, job, stop.value, budget.spend(cost))
        if not job.frame_count:
            frame.detach_pixels()
        job.spent_cost, job.overrun = job.spent_cost + cost, 1.0
        self._job, pending = job, _repeat_rejection(state.last_match, local)
        if pending.reject_reason is RejectReason.NOT_IN_VIEW and not budget.failure_count:
            pending = Match(local.warp, reject_reason=RejectReason.SEARCHING)
        return SearchResult(pending, distractors, budget.spend(cost))

    def _verify_seed(self, context: FrameContext, state: TrackState, local: Match) -> list[Match]:
        """The detector tolerates little tilt, so the local or the last pose is verified as well."""
        frame, _, _, settings = context
        if not (pose := local.warp if local.score > settings.min_score else state.verified_pose):
            return []
        angle = state.reference_angle
        match = self._verifier.verify_detection(frame, pose, angle, settings, is_rough=True)
        return [match]

    def _search_frame(
        self, job: _Job, context: FrameContext, state: TrackState, local: Match, seeds: list[Match]
    ) -> Steps[_Findings]:
        """Search the known scales and then, if that fails and the budget says so, extra ones."""
        (frame, interval, _, settings), detect = context, self._detector.detect
        image, angle = SearchImage(frame), state.reference_angle
        scales = select_scales(state, settings)
        matches = yield from detect(image, scales, settings, angle, seeds)
        failed_scale_count = None
        if not (settings.scale_range or filter_verified(matches)):
            job.overrun, failed_scale_count = 1.0, 0
            for scale in self._select_extra_scales(job, context, state, matches):
                if not scales[0] / 1.1 < scale < scales[-1] * 1.1:
                    steps = detect(image, [scale], settings, angle)
                    matches = filter_new((yield from steps), matches, self._detector) + matches
                if filter_verified(matches):
                    break
                failed_scale_count += 1
        verified, distractors = filter_verified(matches), state.distractors
        if verified and (obscured := self._find_obscured(state, matches, settings)):
            return _Findings(obscured, distractors, failed_scale_count)
        if verified and distractors.snapshot:
            image = SearchImage(distractors.snapshot.frame)
            earlier_matches = yield from detect(image, scales, settings, angle)
            distractors = distractors.resolve_snapshot(filter_verified(earlier_matches))
        distractors, selected = distractors.select_target(verified, state.verified_pose, interval)
        best = matches[0] if matches else Match(local.warp)
        if isinstance(selected, Match):
            best = selected
        elif verified:
            best = best._replace(reject_reason=selected)
        else:
            best = discard_weak_reason(best, settings)
        return _Findings(best, distractors, failed_scale_count)

    def _select_extra_scales(
        self, job: _Job, context: FrameContext, state: TrackState, rejected: list[Match]
    ) -> list[float]:
        """Return as many as fit into this frame, or one if a near miss explains the failure."""
        scales, size, settings = state.search_budget.extra_scales, context.frame.size, job.settings
        if any(match.score > settings.min_score * NEAR_MISS_FRACTION for match in rejected):
            return scales[:1]
        costs = accumulate(
            self._detector.estimate_cost(size, [scale], settings) for scale in scales
        )
        remaining = compute_frame_allowance(context.interval) - job.expected_cost
        return scales[: max(sum(cost < remaining for cost in costs), 1)]

    def _find_obscured(
        self, state: TrackState, matches: list[Match], settings: TrackerSettings
    ) -> Match | None:
        """Return a rejected match where the part last was. Any other match is another part."""
        pose, template = state.verified_pose, self._verifier.template
        if pose is None or settings.find_range_violation(pose, has_angle=False):
            return None
        if pose.distance_to(template.pose) < 2 and not template.is_segmented:
            return None  # The table in the box would still match there.
        radius = MAX_STEP_FRACTION * template.side * pose.scale
        nearby = [match for match in matches if match.warp.distance_to(pose) < radius]
        best = max(nearby, key=lambda match: match.rank, default=Match(pose))
        is_near_miss = best.score > settings.min_score * NEAR_MISS_FRACTION
        return best if best.fit and best.reject_reason and is_near_miss else None

    def _conclude_search(
        self, context: FrameContext, job: _Job, findings: _Findings, budget: SearchBudget
    ) -> SearchResult:
        match, distractors, failed_scale_count = findings
        if failed_scale_count is not None:
            budget = budget.add_failure(failed_scale_count)
        if not job.frame_count or match.reject_reason:
            return SearchResult(match, distractors, budget)
        current = self._follow_match(context, match, distractors, job.frame_count)
        dx, dy = current.warp.x - match.warp.x, current.warp.y - match.warp.y
        return SearchResult(current, distractors, budget, (dx / job.age, dy / job.age))

    def _follow_match(
        self, context: FrameContext, old: Match, distractors: DistractorTracker, frame_count: int
    ) -> Match:
        """Return the only instance near `old`, which is `frame_count` frames old, in this frame."""
        pose, settings = old.warp, context.settings
        side = self._verifier.template.side * pose.scale
        radius = min(_MAX_SIDES_PER_FRAME * frame_count, _MAX_SIDES) * side
        if any(pose.distance_to(other.pose) < 3 * radius for other in distractors.known):
            radius = REST_RADIUS * side  # A distractor may have moved into the window.
        window = make_centered_box(pose.x, pose.y, 2 * radius, 2 * radius)
        nearby = replace(settings, search_region=window)
        seed = self._verifier.verify_detection(context.frame, pose, pose.angle, nearby, True)
        steps = self._detector.detect(
            SearchImage(context.frame), [pose.scale], nearby, pose.angle, [seed]
        )
        matches = filter_verified(run_steps(steps))
        if not matches:
            return Match(pose)
        if len(matches) > 1 or matches[0].is_repeat:
            return matches[0]._replace(reject_reason=explain_ambiguity(matches))
        is_allowed = settings.is_position_allowed(matches[0].warp)
        reason = None if is_allowed else RejectReason.OUTSIDE_SEARCH_REGION
        return matches[0]._replace(reject_reason=reason)


def _repeat_rejection(last: Match, local: Match) -> Match:
    """Return the match of a frame in which no search has ended."""
    return last if last.reject_reason else Match(local.warp)
