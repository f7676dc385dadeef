"""Detect when the piece in view may be another one, so that its results are no longer shown."""

import math

from pixtrack_ros.station.observation import Observation

_MAX_SHIFT_PX, _MAX_ROTATION = 2.0, 0.02  # More than this is a new placement.
_LOSS_TIMEOUT = 0.5  # Seconds. A few frames without a measurement are no change.
_UPDATE_TIMEOUT = 5.0  # Seconds without an update, in which a piece may have been replaced.


class PieceMonitor:
    def __init__(self) -> None:
        self.index = 0
        """Incremented when the piece moves, appears or disappears."""
        self.observation: Observation | None = None
        self._reference: Observation | None = None
        self._updated_at = self._observed_at = -math.inf

    def update(self, observation: Observation | None, now: float, is_triggered: bool) -> None:
        """`observation` is the tracker's current one, or None if it measures no piece."""
        reference = self._reference
        if observation:
            self._observed_at = now
            is_changed = not reference or has_moved(
                reference, observation, _MAX_SHIFT_PX, _MAX_ROTATION
            )
        else:
            is_lost = is_triggered or now - self._observed_at > _LOSS_TIMEOUT
            is_changed = bool(reference) and is_lost
        if is_changed or now - self._updated_at > _UPDATE_TIMEOUT:
            self.index, self._reference = self.index + 1, observation
        self.observation, self._updated_at = observation, now


def has_moved(
    first: Observation, second: Observation, shift_px: float = 0.0, rotation: float = 0.0
) -> bool:
    """Whether the poses differ by over five sigmas plus `shift_px`, or plus `rotation` radians."""
    shift, angle = second.pose.point - first.pose.point, second.pose.angle - first.pose.angle
    return (
        abs(shift) > shift_px + 5 * first.sigma
        or abs(math.remainder(angle, math.tau)) > rotation + 5 * first.sigma_angle
    )
