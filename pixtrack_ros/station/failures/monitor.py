"""Decides which measurements are failures, so that a fault that lasts is one failure."""

from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.station.failures.counts import OutcomeCounts
from pixtrack_ros.station.failures.record import FailureKind
from pixtrack_ros.station.station import Measurement
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.tracking.reject_reason import RejectReason

_FOUND = "found"
_MIN_FOUND_FRAME_COUNT = 3  # Fewer are part of the fault.
_MIN_DURATION = 0.3  # Seconds. A piece that is moving into view is rejected for less.
_MAX_SAME_PIECE_DISTANCE = 0.5  # Pixels. No loader repeats this well.


class _RepeatFilter:
    """Recognizes a failure of the same piece, for the same cause."""

    def __init__(self) -> None:
        self._cause: object = None
        self._position = 0j

    def accept_failure(self, cause: object, position: complex) -> bool:
        is_new = cause != self._cause or abs(position - self._position) > _MAX_SAME_PIECE_DISTANCE
        if is_new:
            self._cause, self._position = cause, position
        return is_new

    def clear(self) -> None:
        self._cause = None


class FailureMonitor:
    """Its methods update `counts`, and say whether a record is due."""

    def __init__(self) -> None:
        self.counts = OutcomeCounts()
        self._search_filter, self._inspection_filter = _RepeatFilter(), _RepeatFilter()
        self._target_id = ""
        self._outcome = ""
        """The last one that was confirmed."""
        self._found_count, self._empty_duration, self._rejected_duration = 0, 0.0, 0.0

    def set_target_id(self, target_id: str) -> None:
        if target_id != self._target_id:
            self._target_id, self._outcome = target_id, ""
            self._search_filter.clear()
            self._inspection_filter.clear()

    def add_measurement(self, measurement: Measurement, is_triggered: bool) -> FailureKind | None:
        """A triggered camera's images each count. Otherwise, each change of outcome does."""
        estimate, outcome = measurement.estimate, _classify_estimate(measurement.estimate)
        if is_triggered:
            is_counted = bool(outcome) and not measurement.is_repeated
        else:
            is_counted = self._update_outcome(outcome, measurement.time_step.interval)
        if not is_counted:
            return None
        if outcome == _FOUND:
            self.counts.add_pass(_FOUND)
            self._search_filter.clear()
            return None
        assert estimate.reject_reason is not None
        self.counts.add_failure(outcome, estimate.reject_reason.name.lower())
        position = complex(*estimate.support.warp[:2]) if estimate.support else 0j
        if is_triggered and not self._search_filter.accept_failure(outcome, position):
            return None
        return FailureKind(outcome)

    def add_inspection(self, inspection: Inspection) -> bool:
        kind = FailureKind.INSPECTION.value
        if inspection.passed:
            self.counts.add_pass(kind)
            self._inspection_filter.clear()
            return False
        names = [feature.name for feature in inspection.features if not feature.passed]
        self.counts.add_failure(kind, "found" if inspection.problem else names[0])
        drawing = inspection.locate_drawing() if inspection.locate_drawing else None
        position = complex(drawing.project_points(drawing.contours[0][:1])[0]) if drawing else 0j
        return self._inspection_filter.accept_failure(names, position)

    def _update_outcome(self, outcome: str, interval: float) -> bool:
        """Return whether a pass or a failure begins."""
        self._found_count = self._found_count + 1 if outcome == _FOUND else 0
        self._empty_duration = (
            self._empty_duration + interval if outcome == FailureKind.LOST else 0.0
        )
        is_empty = self._empty_duration > _MIN_DURATION
        if self._found_count or is_empty:
            self._rejected_duration = 0.0
        elif outcome == FailureKind.REJECTED:
            self._rejected_duration += min(interval, _MIN_DURATION)
        if not outcome or outcome == self._outcome:
            return False
        was_found = self._outcome == _FOUND  # The tracker has then coasted already.
        if outcome == _FOUND:
            is_confirmed = self._found_count >= _MIN_FOUND_FRAME_COUNT or not self._outcome
        else:
            has_lasted = outcome == FailureKind.REJECTED and self._rejected_duration > _MIN_DURATION
            is_confirmed = was_found or is_empty or has_lasted
        if is_confirmed:
            self._outcome = outcome
        # A view that stays empty is no failure.
        return is_confirmed and (was_found or not is_empty)


def _classify_estimate(estimate: Estimate) -> str:
    """Return `_FOUND`, a `FailureKind`'s value, or "" if the frame decides nothing."""
    if estimate.state == State.TRACKING:
        return _FOUND
    if estimate.state != State.LOST or estimate.reject_reason in (None, RejectReason.SEARCHING):
        return ""
    return (FailureKind.REJECTED if estimate.support else FailureKind.LOST).value
