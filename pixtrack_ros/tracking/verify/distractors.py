"""Tell the target from identical parts, by where those were while it was still tracked."""

from typing import NamedTuple

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.reject_reason import RejectReason
from pixtrack_ros.tracking.verify.verifier import Match

_SNAPSHOT_BYTES_PER_SECOND = 12e6  # Limits the cost of copying frames.
# Fractions of the target's side: a distractor's motion between searches, and the target's at rest.
_ASSOCIATION_RADIUS, REST_RADIUS = 0.4, 0.03
_MAX_TIED_DIFFERENCE = 0.1  # Of two scores.
_MAX_MISSING_TIME = 2.0  # Seconds for which a distractor that has left may reappear elsewhere.


def explain_ambiguity(matches: list[Match]) -> RejectReason:
    """`matches` are verified, and by descending score. A single one is a repeat."""
    is_tied = len(matches) < 2 or matches[1].score > matches[0].score - _MAX_TIED_DIFFERENCE
    return RejectReason.AMBIGUOUS if is_tied else RejectReason.SEVERAL


class Distractor(NamedTuple):
    pose: Warp
    missing_time: float = 0.0


class Snapshot(NamedTuple):
    frame: Frame
    target_pose: Warp
    age: float = 0.0


class DistractorTracker(NamedTuple):
    """Searching every frame would be slow, so a recent one is kept, and searched when in doubt."""

    side: float
    """The template's, in pixels."""
    snapshot: Snapshot | None = None
    known: tuple[Distractor, ...] = ()

    def add_frame(self, frame: Frame, target_pose: Warp, interval: float) -> "DistractorTracker":
        """Call for each frame in which the target was tracked without a break."""
        if old := self.snapshot:
            age = old.age + interval
            if _SNAPSHOT_BYTES_PER_SECOND * age < frame.pixels.nbytes:
                return DistractorTracker(self.side, Snapshot(*old[:2], age), self.known)
        return DistractorTracker(self.side, Snapshot(frame.copy(), target_pose), self.known)

    def is_certain(self, pose: Warp, last_pose: Warp | None) -> bool:
        """Whether `select_target` would take this pose, whatever else a search finds."""
        return not (self.known or self.snapshot) and self._is_near(pose, last_pose, REST_RADIUS)

    def resolve_snapshot(self, matches: list[Match]) -> "DistractorTracker":
        """Take every instance in the snapshot: all but the target are distractors."""
        assert self.snapshot is not None
        known = tuple(
            Distractor(match.warp)
            for match in matches
            if not self._is_near(match.warp, self.snapshot.target_pose, _ASSOCIATION_RADIUS)
        )
        return DistractorTracker(self.side, None, known)

    def select_target(
        self, matches: list[Match], last_pose: Warp | None, interval: float
    ) -> tuple["DistractorTracker", Match | RejectReason]:
        """Return the new state, and the match that is the target or the reason why none is.

        If there are `matches`, the snapshot must have been resolved.
        """
        known, candidates = self._associate(self.known, matches, interval)
        result = self._select_candidate(candidates, known, last_pose)
        if isinstance(result, Match):
            known = tuple(Distractor(match.warp) for match in matches if match is not result)
        elif result is RejectReason.MOVED_DISTRACTOR:
            known = (*known, Distractor(candidates[0].warp))
        return self._replace(known=known), result

    def _associate(
        self, known: tuple[Distractor, ...], matches: list[Match], interval: float
    ) -> tuple[tuple[Distractor, ...], list[Match]]:
        """Give each distractor its nearest match. Also returns the matches that remain."""
        updated = []
        for pose, missing_time in known:
            nearest = min(matches, key=lambda match: match.warp.distance_to(pose), default=None)
            if nearest and self._is_near(nearest.warp, pose, _ASSOCIATION_RADIUS):
                matches = [match for match in matches if match is not nearest]
                updated.append(Distractor(nearest.warp))
            else:
                updated.append(Distractor(pose, missing_time + interval))
        return tuple(updated), matches

    def _select_candidate(
        self, candidates: list[Match], known: tuple[Distractor, ...], last_pose: Warp | None
    ) -> Match | RejectReason:
        if not candidates:
            return RejectReason.DISTRACTOR
        missing_times = [missing_time for _, missing_time in known if missing_time > 0]
        at_rest = [
            match for match in candidates if self._is_near(match.warp, last_pose, REST_RADIUS)
        ]
        if at_rest and (len(candidates) == 1 or not missing_times):
            return at_rest[0]
        if len(candidates) > 1 or candidates[0].is_repeat:
            return explain_ambiguity(candidates)
        if any(missing_time <= _MAX_MISSING_TIME for missing_time in missing_times):
            return RejectReason.MOVED_DISTRACTOR
        return candidates[0]

    def _is_near(self, pose: Warp, other: Warp | None, radius: float) -> bool:
        return other is not None and pose.distance_to(other) < radius * self.side * other.scale
