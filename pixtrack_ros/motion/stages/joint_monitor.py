"""The readings on `joint_states`, and whether they are fresh, plausible and steady."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.motion.stamp_skew import MAX_SKEW

STEADY_DURATION = 0.25
"""Seconds. It spans two messages of joint_state_publisher, which sends zeros at 10 Hz."""
STEADY_FRACTION = 0.25
"""Of `joint_tolerances`: the range within which a joint counts as at rest."""
ARRIVAL_JITTER = 0.1
"""Seconds by which a message may be delayed relative to the one before."""

_SPEED_FACTOR = 1.5  # A controller that catches up may exceed the commanded speed.
_JUMP_MEMORY = 1.1  # Seconds of distrust after a jump. It spans a publisher at 1 Hz.
_SECOND_PUBLISHER_HINT = "Stop any second publisher of these joints, such as joint_state_publisher"


class _Reading(NamedTuple):
    time: float
    value: float


class JointMonitor:
    def __init__(self, names: Sequence[str]) -> None:
        self.position = np.zeros(3)
        """The last plausible reading. Theta is unwrapped."""
        self.wrap_offset: np.ndarray = np.zeros(3)
        """The multiple of 2π that turns `position` into the coordinates of the controller."""
        self.updated_at = -math.inf
        """When `position` was read."""
        self._names = list(names)
        self._readings: list[deque[_Reading]] = [deque() for _ in names]
        self._jumped_at, self._jump = -math.inf, ""
        self._has_two_sources = False
        self._stamp_problem = ""

    def add(
        self,
        names: Sequence[str],
        positions: Sequence[float],
        age: float,
        now: float,
        settings: ServoSettings,
    ) -> None:
        """Take a message that was stamped `age` seconds ago."""
        values = {
            self._names.index(name): float(value)
            for name, value in zip(names, positions, strict=False)
            if name in self._names and math.isfinite(value)
        }
        if not values:
            return
        if abs(age) > MAX_SKEW:
            self._stamp_problem = f": a stamp is {age:.3f} s old; check the clocks and use_sim_time"
            return
        self._stamp_problem = ""
        reported_theta = values.get(2)
        if reported_theta is not None and self._readings[2]:
            previous = self._readings[2][-1].value
            values[2] -= math.tau * round((reported_theta - previous) / math.tau)
        has_jumped = [self._append(index, value, now, settings) for index, value in values.items()]
        if any(has_jumped):
            self._has_two_sources |= now < self._jumped_at + _JUMP_MEMORY
            self._jumped_at = now
        elif now >= self._jumped_at + _JUMP_MEMORY:
            # If only zeros remain of two sources, it is the real one that has stopped.
            self._has_two_sources &= not any(positions[names.index(self._names[i])] for i in values)
            if not self._has_two_sources:
                self._accept(values, reported_theta, now)

    def find_problem(self, now: float, settings: ServoSettings) -> str:
        """Return why the readings are stale or implausible, or an empty string."""
        if self._has_two_sources or now < self._jumped_at + _JUMP_MEMORY:
            return f"joint_states is implausible: {self._jump}. {_SECOND_PUBLISHER_HINT}"
        for name, readings in zip(self._names, self._readings, strict=True):
            if not readings or readings[-1].time < now - settings.loss_timeout:
                return f"joint_states has no fresh position of {name}{self._stamp_problem}"
        return ""

    def find_motion(self, duration: float, settings: ServoSettings) -> str:
        """Describe a joint that was not steady for the last `duration` seconds, if there is one."""
        for name, readings, tolerance in zip(
            self._names, self._readings, settings.joint_tolerances, strict=False
        ):
            window = []
            for time, value in reversed(readings):
                window.append(value)
                if time <= readings[-1].time - duration:
                    break
            else:
                return f"joint_states has too few positions of {name}"
            if (spread := max(window) - min(window)) > STEADY_FRACTION * tolerance:
                return (
                    f"{name} does not come to rest, but varies by {spread:.3g} on joint_states. "
                    f"Check the controller. {_SECOND_PUBLISHER_HINT}"
                )
        return ""

    def _accept(self, values: dict[int, float], reported_theta: float | None, now: float) -> None:
        self.position, self.updated_at = self.position.copy(), now
        for index, value in values.items():
            self.position[index] = value
        if reported_theta is not None:
            self.wrap_offset = np.array([0, 0, reported_theta - values[2]])

    def _append(self, index: int, value: float, now: float, settings: ServoSettings) -> bool:
        """Return whether the joint cannot have moved to `value`."""
        readings = self._readings[index]
        readings.append(_Reading(now, value))
        while len(readings) > 3 and readings[1].time <= now - STEADY_DURATION:
            readings.popleft()
        if len(readings) < 2:
            return False
        previous, tolerance = readings[-2], settings.joint_tolerances[index]
        step, interval = value - previous.value, now - previous.time
        if abs(step) <= tolerance:
            return False
        speed, acceleration = settings.speeds[index // 2], settings.accelerations[index // 2]
        is_jump = abs(step) > tolerance + _SPEED_FACTOR * speed * (interval + ARRIVAL_JITTER)
        if len(readings) > 2 and (last_step := previous.value - readings[-3].value) * step < 0:
            max_reversal = tolerance + acceleration * (now - readings[-3].time) ** 2
            is_jump |= min(abs(step), abs(last_step)) > max_reversal
        if is_jump:
            self._jump = (
                f"{self._names[index]} jumped from {previous.value:.6g} to {value:.6g} "
                f"in {interval:.3f} s"
            )
        return bool(is_jump)
