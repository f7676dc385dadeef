"""Stop a move. The controller may lose or delay any message, so only the joints confirm a stop."""

import numpy as np

from pixtrack_ros.motion.limits import compute_norms, compute_ratio
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.motion.stages.joint_monitor import (
    ARRIVAL_JITTER,
    STEADY_DURATION,
    STEADY_FRACTION,
    JointMonitor,
)
from pixtrack_ros.motion.stages.move_monitor import MoveMonitor
from pixtrack_ros.motion.trajectory import Trajectory, Waypoint

_REPEAT_PERIOD = 0.025  # Seconds.
_REPEAT_DURATION = 0.25  # Seconds of repeats, whatever the joints do.
_RETARGET_AFTER = 0.4  # Seconds past the latency. Joints that still advance are not pulled back.
_MIN_DURATION = 0.1  # Seconds.
# A cubic that reverses from speed v and returns a distance d within 2d/v peaks at about v.
_RETURN_FACTOR = 2.0
_SLOW_FACTOR = 3.0  # A stop may take this many times its duration, under a speed override.


class StopMonitor:
    def __init__(
        self, move: MoveMonitor, joints: JointMonitor, settings: ServoSettings, now: float
    ) -> None:
        self.is_done, self.fault = False, ""
        self._move, self._joints, self._settings = move, joints, settings
        self._tolerances = np.array(settings.joint_tolerances)[1:]
        self._origin = self._target = self._farthest = joints.position
        self._origin_at, self._started_at, self._targeted_at = joints.updated_at, now, now
        self._sent_at, self._duration = -np.inf, 0.0
        self._is_open_loop = False

    def update(self, now: float) -> Trajectory | None:
        """Return the stop trajectory, if it must be sent now."""
        # Readings that were implausible once are not used again: they may be another node's.
        self._is_open_loop = self._is_open_loop or bool(
            self._joints.find_problem(now, self._settings)
        )
        self._move.update_latency(now)
        if now < self._sent_at + _REPEAT_PERIOD:
            return None
        is_advancing = not self._is_open_loop and self._follow_joints(now)
        if now > max(self._move.deadline, self._get_completion_time()):
            self._finish()
        elif is_advancing or now < self._started_at + _REPEAT_DURATION:
            self._sent_at, self._duration = now, self._compute_duration(now)
            zero = np.zeros(3)
            return Trajectory([Waypoint(time, self._target, zero) for time in (0, self._duration)])
        elif self._has_stopped(now):
            self._finish()
        return None

    def _follow_joints(self, now: float) -> bool:
        """Return whether they are farther than ever from where the stop was requested."""
        settings, travel = self._settings, self._joints.position - self._origin
        max_distance = compute_ratio(self._farthest - self._origin, self._tolerances)
        if compute_ratio(travel, self._tolerances) < max_distance + STEADY_FRACTION:
            return False
        # The previous reading becomes the target, since this one may be an undetected outlier.
        previous, self._farthest, latency = (
            self._farthest,
            self._joints.position,
            self._move.latency,
        )
        is_far = compute_ratio(previous - self._target, self._tolerances) > 2
        if is_far and now > self._targeted_at + latency + _RETARGET_AFTER:
            self._target, self._targeted_at = previous, now
        max_travel = 2 * settings.speeds * (latency + now - self._joints.updated_at)
        max_travel += (settings.max_unseen_travel, settings.max_unseen_turn)
        if compute_ratio(travel, max_travel) > 1:
            length, angle = compute_norms(travel)
            self.fault = self.fault or (
                f"the controller did not obey the stop: the joints ran on by {length:.3g} m and "
                f"{angle:.3g} rad, or more. Check the controller and the network"
            )
        return now < self._move.deadline

    def _compute_duration(self, now: float) -> float:
        """Keep the speed limit from wherever the joints may be when the message takes effect."""
        if self._is_open_loop:
            known, unknown = 0.0, now - self._origin_at + 2 * ARRIVAL_JITTER
        else:
            known = compute_ratio(self._joints.position - self._target, self._settings.speeds)
            unknown = now - self._joints.updated_at
        unknown = min(unknown + self._move.latency, self._move.min_duration)
        return max(_RETURN_FACTOR * (known + unknown), _MIN_DURATION)

    def _get_completion_time(self) -> float:
        sent_at = max(self._sent_at, self._started_at)
        return sent_at + self._move.latency + _SLOW_FACTOR * self._duration + STEADY_DURATION

    def _has_stopped(self, now: float) -> bool:
        move, is_complete = self._move, now > self._get_completion_time()
        if self._is_open_loop:
            return is_complete
        # Until then, joints at rest may only be waiting for a late controller, or dwelling.
        if move.has_departed:
            earliest = self._started_at + move.latency + STEADY_DURATION
            earliest += _SLOW_FACTOR * move.get_possible_dwell()
        else:
            earliest = move.started_at + move.start_timeout
        error = compute_ratio(self._joints.position - self._target, self._tolerances)
        return (
            now >= earliest
            and (is_complete or error <= STEADY_FRACTION)
            and not self._joints.find_motion(STEADY_DURATION, self._settings)
        )

    def _finish(self) -> None:
        self.is_done = True
        if self._is_open_loop or self._joints.find_motion(STEADY_DURATION, self._settings):
            self.fault = self.fault or "the stop is not confirmed: joint_states shows no rest"
