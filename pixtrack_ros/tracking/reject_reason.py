"""Why a match is not the target. Code branches on the member, and only users see the text."""

import math
from enum import Enum
from typing import NamedTuple

from pixtrack_ros.tracking.image.warp import Warp

_CURE = "it is another part. If it is good, call add_sample or raise shape_tolerance"


class RejectReason(Enum):
    NOT_IN_VIEW = "nothing like the target is in view"
    SEARCHING = "the search takes several frames: search_region and angle_range shorten it"
    LOW_SCORE = "a match scored {floored_score:.2f}, under min_score"
    LOW_COVERAGE = (
        "a match shows {percent}% of the taught edges, under min_coverage, and the longest of the "
        "others, at ({x:.0f}, {y:.0f}), is {state}: it is covered, or " + _CURE
    )
    CENTER_DIFFERS = (
        "a match shows {percent}% of the edges in the middle of the box, and the longest of the "
        "others, at ({x:.0f}, {y:.0f}), is {state}: it is covered, or " + _CURE
    )
    UNOBSERVABLE = (
        "a match shows {percent}% of the edges that fix its position along one axis, such as those "
        "at ({x:.0f}, {y:.0f}): it is covered, or " + _CURE
    )
    FEATURE_DIFFERS = (
        "a match shows {percent}% of the feature at ({x:.0f}, {y:.0f}), which is {state}: " + _CURE
    )
    EXTRA_FEATURE = (
        "a match has a feature of {size_px:.0f} px at ({x:.0f}, {y:.0f}) that was not taught: "
        "it is another part. If it is good, call add_sample"
    )
    MIRRORED = (
        "a match is the mirror image, by its edges near ({x:.0f}, {y:.0f}): it lies face down. "
        "If it is good, call add_sample"
    )
    NEGATIVE = (
        "a match cannot be told from a part taught with add_negative, by its edges near "
        "({x:.0f}, {y:.0f}): it is another part"
    )
    DISTORTED = "a match is stretched by {stretch:.0%}: it is another part, or tilted past max_tilt"
    BLURRED = "a match is too blurred to be identified: focus, or shorten the exposure"
    BACKGROUND = "only the background in the taught box matches: mask it"
    OUTSIDE_SEARCH_REGION = "the match lies outside search_region"
    OUTSIDE_SCALE_RANGE = "a match has {scale:.3f} times the taught size, outside scale_range"
    OUTSIDE_ANGLE_RANGE = "a match is turned by {angle:.3f} rad, outside angle_range"
    AMBIGUOUS = "two places match the target equally well: remove one, or set search_region"
    SEVERAL = "more than one piece is in view: remove the others, or set search_region"
    DISTRACTOR = "the only match is a look-alike that was in view with the target"
    MOVED_DISTRACTOR = "the only match may be a look-alike that has moved"

    def format_message(self, warp: Warp, score: float, difference: "Difference | None") -> str:
        """The arguments are the rejected match's."""
        _, x, y, fraction, size_px = difference or Difference(self, warp.x, warp.y)
        return self.value.format(
            floored_score=math.floor(100 * score) / 100,  # So that it never reads as min_score.
            scale=warp.scale,
            angle=math.remainder(warp.angle, math.tau),
            stretch=warp.compute_axis_ratio() - 1,
            x=x,
            y=y,
            percent=math.floor(100 * fraction),
            size_px=size_px,
            state=f"{size_px:.1f} px off" if size_px else "missing",
        )


class Difference(NamedTuple):
    """Where a match differs from the template, in the image, and by how much."""

    reason: RejectReason
    x: float
    y: float
    fraction: float = 0.0
    """Of the edges in question, those that have a counterpart."""
    size_px: float = 0.0
    """The shift of the others, or 0 if they are missing; or the size of an extra feature."""
