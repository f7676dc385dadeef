"""Search one whole frame: for every instance, or for the only one."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pixtrack_ros.tracking.detect.detector import Detector, SearchImage
from pixtrack_ros.tracking.detect.search_budget import EXTRA_SCALES, SCALE_STEP, run_steps
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.reject_reason import RejectReason
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.state import TrackState
from pixtrack_ros.tracking.verify.distractors import explain_ambiguity
from pixtrack_ros.tracking.verify.verifier import NEAR_MISS_FRACTION, Match


def find_all(
    detector: Detector,
    frame: Frame,
    state: TrackState,
    settings: TrackerSettings,
    with_rejected: bool = False,
) -> list[Match]:
    scales, angle = select_scales(state, settings), state.reference_angle
    matches = run_steps(detector.detect(SearchImage(frame), scales, settings, angle))
    verified = filter_verified(matches)
    if not with_rejected:
        return verified
    min_score = settings.min_score * NEAR_MISS_FRACTION
    return [match for match in matches if match.score > min_score]


def find_by_score(
    detector: Detector, frame: Frame, state: TrackState, settings: TrackerSettings
) -> list[Match]:
    """Return every match that reaches `min_score`, whatever its edges, by descending score."""
    matches = find_all(detector, frame, state, replace(settings, min_coverage=0.0), True)
    matches = [match for match in matches if not match.reject_reason or match.difference]
    return sorted(matches, key=lambda match: -match.score)


def find_unique(
    detector: Detector, frame: Frame, angle: float, state: TrackState, settings: TrackerSettings
) -> Match:
    """Return the only instance at any scale, or the best match with its reject reason."""
    scale_groups, image = [[scale] for scale in (1.0, *EXTRA_SCALES)], SearchImage(frame)
    rejected: list[Match] = []
    for scales in [select_scales(state, settings)] if settings.scale_range else scale_groups:
        matches = run_steps(detector.detect(image, scales, settings, angle))
        if verified := filter_new(matches, rejected, detector):
            if len(verified) == 1 and not verified[0].is_repeat:
                return verified[0]
            return verified[0]._replace(reject_reason=explain_ambiguity(verified))
        rejected += [match for match in matches if match.reject_reason]
    best = max(rejected, key=lambda match: match.score, default=Match(detector.template.pose))
    return discard_weak_reason(best, settings)


def filter_verified(matches: Sequence[Match]) -> list[Match]:
    return [match for match in matches if not match.reject_reason]


def filter_new(matches: list[Match], rejected: list[Match], detector: Detector) -> list[Match]:
    """Return the verified `matches` of an extra scale, except parts that differed at another one.

    From a start of another size, a fit may stretch such a part until its edges are near enough.
    """
    radius = min(detector.template.size) / 2
    return [
        match
        for match in filter_verified(matches)
        if not any(
            other.difference
            and other.score > match.score - 0.1
            and other.warp.distance_to(match.warp) < radius * match.warp.scale
            for other in rejected
        )
    ]


def select_scales(state: TrackState, settings: TrackerSettings) -> list[float]:
    """Return a minimal set that covers the setting scale_range, or else the verified scales."""
    low, high = map(math.log, settings.scale_range or state.scale_range)
    margin = 0.0 if settings.scale_range else 0.5
    count = max(math.ceil((high - low) / math.log(SCALE_STEP) + margin), 1)
    return [math.exp(low + (high - low) * (index + 0.5) / count) for index in range(count)]


def discard_weak_reason(rejected: Match, settings: TrackerSettings) -> Match:
    """Only a near miss keeps its own reason."""
    if rejected.score > settings.min_score * NEAR_MISS_FRACTION:
        return rejected
    return rejected._replace(reject_reason=RejectReason.NOT_IN_VIEW)
