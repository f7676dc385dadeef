"""What calibrating and aligning share: move, wait for rest, measure, and stop on any doubt.

A job is a generator that yields whenever it has to wait, so it runs in simulated time as well.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from enum import Enum
from typing import ClassVar, TypeVar

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.limits import check_distance
from pixtrack_ros.motion.measurement_buffer import REST_DURATION, MeasurementBuffer
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.motion.stages.stage import Stage
from pixtrack_ros.station.observation import Observation

T = TypeVar("T")
Steps = Generator[None, None, T]

MIN_GAIN = 1e-9
"""Pixels per unit of a joint that moves no target. It is positive, since it is a divisor."""

_MAX_IMAGE_SPEED = 400.0  # Pixels per second.
_RUN_UP_FRACTION = 0.4  # Of a margin, for each joint. All three together then stay within it.
_DWELL_DELAYS = 3  # A first-order lag comes within 5% of its command in three time constants.
# Seconds. Three images span the rest test, at unequal intervals, so that vibration is not aliased.
_TRIGGER_PERIOD, _TRIGGER_STAGGER = 0.4 * REST_DURATION, 0.25 * REST_DURATION
_TRIGGERS_PER_TIMEOUT = 20  # With camera_trigger, this many images stand for disable_after.
_REST_FRACTION = 0.25  # Of a deadband: motion below this does not delay a measurement.


class MeasurementError(MotionError):
    """A failure that the images show. The stage itself has reported no fault."""


class ServoState(str, Enum):
    DISABLED = "disabled"
    ENABLED = "enabled"
    CALIBRATING = "calibrating"
    ALIGNING = "aligning"


class Job(ABC):
    STATE: ClassVar[ServoState]

    def __init__(self, stage: Stage, buffer: MeasurementBuffer, now: float) -> None:
        self.succeeded: bool | None = None
        """None while it runs."""
        self.message = ""
        self._settings: ServoSettings = stage.settings
        self._stage, self._buffer, self._now = stage, buffer, now
        self._needs_trigger = False
        self._delay = 0.1
        """Seconds from a command to the image that shows it."""
        self._meters_per_pixel = math.inf
        """Of the finest camera. While it is infinite, the deadband does not relax the rest test."""
        self._gains: np.ndarray = np.full(3, MIN_GAIN)
        """The most pixels that any target moves per unit of each joint, once known."""
        self._run_ups = self._settings.backlashes
        self._vibration: np.ndarray = np.zeros(2)
        """The largest so far, px and rad. Any one measurement may be too short to show it."""
        self._origin = stage.position
        """Where max_travel and max_turn count from."""
        self._steps = self._run()

    def step(self, now: float) -> bool:
        """Call at `RATE` until `succeeded` is set. Returns whether to trigger the cameras."""
        self._now, self._needs_trigger = now, False
        try:
            next(self._steps)
        except StopIteration as end:
            self.succeeded, self.message = True, end.value
        except MotionError as error:
            self.fail(str(error))
        return self._needs_trigger

    def fail(self, reason: str) -> None:
        """A second reason is appended to the first."""
        self.message = f"{self.message}; {reason}" if self.message else reason
        self.succeeded = False

    def finish(self, now: float) -> None:  # noqa: B027
        """Call once the job has ended and the stage has stopped, to complete `message`."""

    @abstractmethod
    def _run(self) -> Steps[str]:
        """Return the answer, or raise MotionError."""

    @abstractmethod
    def _check_move(self) -> None:
        """Called in each cycle of a move that the cameras see. Raises MotionError."""

    def _limit_run_ups(self, margin_px: float) -> None:
        """Shorten the run-ups, so that they move no target by more than `margin_px`."""
        limits = _RUN_UP_FRACTION * margin_px / self._gains
        self._run_ups = np.minimum(self._settings.backlashes, limits)

    def _move_to(
        self,
        end: np.ndarray,
        forward: np.ndarray | None = None,
        max_speed: float = math.inf,
        needs_targets: bool = True,
    ) -> Steps[float]:
        """Return the planned duration, once the stage has arrived.

        The joints marked in `forward` end in the positive direction, so that backlash cancels.
        `max_speed` applies to every joint, in its own unit.
        """
        settings, start = self._settings, self._stage.position
        run_up = self._run_ups * (0 if forward is None else forward)
        stops = [end - run_up, end] if ((end - start < run_up) & (run_up > 0)).any() else [end]
        for position in start, *stops:
            check_distance("travel", position - self._origin, "max_travel", settings)
        image_speeds = _MAX_IMAGE_SPEED / np.array([self._gains[:2].max(), self._gains[2]])
        speeds = np.minimum(settings.speeds, image_speeds).clip(max=max_speed)
        dwell = _DWELL_DELAYS * self._delay + 0.05
        trajectory = self._stage.start_move(stops, speeds, dwell, self._now)
        while True:
            yield
            if self._stage.has_arrived(self._now):
                return trajectory.duration
            if needs_targets and not settings.camera_trigger:
                if missing := self._buffer.find_missing(self._now - settings.loss_timeout):
                    raise MeasurementError(missing)
                self._check_move()

    def _measure(
        self, since: float, duration: float = REST_DURATION
    ) -> Steps[dict[str, Observation]]:
        """Average at least `duration` seconds of images at rest, exposed after `since`."""
        settings, buffer = self._settings, self._buffer
        tolerance_px = _REST_FRACTION * settings.deadband / self._meters_per_pixel
        tolerance_angle = _REST_FRACTION * settings.deadband_angle
        image_count = buffer.image_count
        yield from self._wait_until(since)
        for trigger_count in itertools.count(1):
            if settings.camera_trigger:
                yield from self._take_image(_TRIGGER_STAGGER * (trigger_count % 2 == 0))
                timeout_count, missing = trigger_count / _TRIGGERS_PER_TIMEOUT, ""
            else:
                yield
                timeout_count = (self._now - since - buffer.max_skew) / settings.disable_after
                missing = buffer.find_missing(self._now - settings.timeout)
            if timeout_count > 1:
                lost = missing and buffer.find_missing(self._now - settings.loss_timeout)
                if lost:
                    raise MeasurementError(lost)
                if problem := self._stage.find_problem(self._now):
                    raise MotionError(problem)
            if timeout_count > 2:
                raise MeasurementError(missing or "the part does not come to rest")
            if missing or image_count == buffer.image_count:
                continue
            image_count = buffer.image_count
            rest = buffer.average_at_rest(
                since + buffer.max_skew, duration, tolerance_px, tolerance_angle
            )
            is_usable = rest and (rest.is_precise or timeout_count > 1)
            if rest and is_usable and not self._stage.find_problem(self._now):
                self._stage.confirm_rest()
                self._vibration = np.maximum(self._vibration, rest.vibration)
                return {name: self._add_vibration(mean) for name, mean in rest.observations.items()}
        raise AssertionError

    def _add_vibration(self, observation: Observation) -> Observation:
        sigma, sigma_angle = np.hypot((observation.sigma, observation.sigma_angle), self._vibration)
        return observation._replace(sigma=float(sigma), sigma_angle=float(sigma_angle))

    def _wait_until(self, time: float) -> Steps[None]:
        while self._now < time:
            yield

    def _take_image(self, pause: float = 0.0) -> Steps[None]:
        """Trigger the cameras after `pause` seconds, and wait for every tracker's result."""
        yield from self._wait_until(self._now + pause)
        settings, buffer, triggered_at = self._settings, self._buffer, self._now
        self._needs_trigger = True
        buffer.start_request(triggered_at)
        while buffer.pending or self._now < triggered_at + _TRIGGER_PERIOD:
            if buffer.pending and self._now > triggered_at + settings.disable_after:
                raise MeasurementError(
                    f"{min(buffer.pending)} has sent no result for an image stamped after the "
                    "request: check camera_trigger and the clocks, or raise disable_after"
                )
            yield
        if missing := buffer.find_missing(triggered_at - settings.timeout):
            raise MeasurementError(missing)
