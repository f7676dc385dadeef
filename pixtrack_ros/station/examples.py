"""Add a sample or a negative to a tracker, and describe the result for the operator."""

from pixtrack_ros.tracking.estimate import Estimate
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.tracker import Tracker


def teach_sample(tracker: Tracker, frame: Frame) -> str:
    """Raises PixtrackError."""
    estimate = tracker.add_sample(frame)
    assert tracker.target is not None
    return f"added a sample {_format_match(estimate)}; samples: {len(tracker.target.samples)}"


def teach_negatives(tracker: Tracker, frame: Frame) -> str:
    """Raises PixtrackError."""
    if added_count := tracker.add_negative(frame):
        result = f"added {added_count} negative{'s' * (added_count > 1)}"
        if matches := tracker.find(frame, with_rejected=True):
            result += f"; the best match is {_format_match(matches[0])}"
    else:
        result = "added no negative: nothing in the image reaches min_score, so none is needed"
    assert tracker.target is not None
    return f"{result}; negatives: {len(tracker.target.negatives)}"


def _format_match(estimate: Estimate) -> str:
    x, y = estimate.center
    return (
        f"at ({x:.1f}, {y:.1f}), with score {estimate.score:.2f} "
        f"and coverage {estimate.coverage:.2f}"
    )
