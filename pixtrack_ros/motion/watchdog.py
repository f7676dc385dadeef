"""Check that the image follows the commands. Vectors are over `AXES`, as the camera sees.

Only a limited travel may be commanded before an image confirms it. An image confirms if, since any
earlier one, the part has moved by more than the noise and at least half as far as commanded, in
that direction. A step of the part or the goal thus invalidates one pair of images and no more.

A tilt of exactly 0 is unmeasured, so tilt is compared only between two images that both have one.
Far from the camera, tilt noise would confirm by chance, so it raises the threshold and the limit.
"""

import math
import statistics
from collections import deque
from typing import NamedTuple

import numpy as np

from pixtrack_ros.motion.limits import ANGLE, ANGULAR, LINEAR, TILT
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.station.goal import AXES

_MAX_GAIN_TIMES_DELAY = 0.35  # About 1/e, above which a delayed proportional loop overshoots.
_COUPLING_FRACTION = 0.4  # Of max_speed: what a rotation at full speed may add to the translation.
_MIN_PROGRESS_FRACTION = 0.5
_MIN_IMAGE_COUNT = 5  # A slow camera's first images show a move only in part.
_NOISE_FACTOR = 5.0  # Times the median jitter, which noise alone does not reach.
_MAX_NOISE_FRACTION = 1 / 3  # Of the limit. A larger displacement counts despite any vibration.
_TILT_NOISE_FACTOR = 2.0  # Times the median jitter: four sigma of a difference of two images.
_MIN_RESPONSE_FRACTION = 1 / 15  # Of the limit: a displacement that dates the first response.
_MAX_IMAGE_COUNT = 32
_MAX_COMMAND_COUNT = 2**12  # 40 s: more than the longest delay that the settings allow.


class _Travel(NamedTuple):
    """The sum of the commands until `time`."""

    time: float
    displacement: np.ndarray
    path_length: float


class _Image(NamedTuple):
    offset: np.ndarray
    displacements: np.ndarray
    """One row for each hypothesis of the loop's delay: the commands that this image shows."""
    path_length: float


class Watchdog:
    """Monitors either the linear or the angular axes. Times are seconds."""

    def __init__(self, axes: slice, limit: float, delay: float, lever: float, now: float) -> None:
        """`limit` is the travel that may stay unconfirmed, beyond that of the last `delay` seconds.

        A rotation may translate the part by up to `lever` per radian, since its pivot is unknown.
        """
        self._axes, self._limit, self._delay, self._lever = axes, limit, delay, lever
        self._commands = deque([_Travel(now, np.zeros(len(AXES)), 0.0)], _MAX_COMMAND_COUNT)
        self._images: deque[_Image] = deque(maxlen=_MAX_IMAGE_COUNT)
        self._confirmed: _Image | None = None
        self._unconfirmed_count, self._tilt_noise = 0, 0.0
        self._exposed_at, self._skew = now, 0.0
        self._moved_at = self._response_time = math.inf

    @property
    def _latency(self) -> float:
        """An upper bound on how much of the stamps' skew is real: no effect precedes its cause."""
        return min(self._skew, self._response_time)

    @property
    def _is_response_pending(self) -> bool:
        return self._skew > 0 and self._response_time == math.inf

    def add_travel(self, step: np.ndarray, now: float) -> None:
        _, displacement, path_length = self._commands[-1]
        if length := math.hypot(*step[self._axes].tolist()):
            self._moved_at = min(self._moved_at, now)
        self._commands.append(_Travel(now, displacement + step, path_length + length))

    def add_offset(
        self, offset: np.ndarray, error: np.ndarray, exposed_at: float, skew: float
    ) -> None:
        """`error` is `offset` after the deadband. The exposure may be earlier by up to `skew`."""
        if skew > self._skew + self._delay:  # The camera has restarted.
            self._moved_at = self._response_time = math.inf
        self._exposed_at, self._skew = exposed_at, skew
        delays = [0.0, self._delay / 2, self._latency]
        travels = [self._get_travel(exposed_at - delay) for delay in delays]
        displacements = np.array([travel.displacement for travel in travels])
        self._images.append(image := _Image(offset, displacements, travels[2].path_length))
        self._unconfirmed_count += 1
        jitter = self._measure_jitter(_MAX_IMAGE_COUNT)
        noise = min(_NOISE_FACTOR * jitter, _MAX_NOISE_FRACTION * self._limit)
        has_arrived = math.hypot(*error[self._axes]) <= noise and not self._is_tilt_interrupted()
        self._tilt_noise = self._measure_tilt_noise()
        noise = max(noise, self._tilt_noise)
        if self._is_response_pending and len(self._images) >= _MIN_IMAGE_COUNT:
            threshold = max(noise, _MIN_RESPONSE_FRACTION * self._limit)
            if exposed_at > self._moved_at and self._is_following(threshold, _MAX_IMAGE_COUNT):
                self._response_time = exposed_at - self._moved_at
        if not self._confirmed or has_arrived or self._is_following(noise, self._unconfirmed_count):
            self._confirmed, self._unconfirmed_count = image, 0

    def get_unseen_travel(self) -> np.ndarray:
        """Return the commands that the last image lacks if `_latency` is real."""
        # The stage's own lag makes that image older still.
        horizon = self._latency + min(self._latency, self._delay / 2)
        travel = np.zeros(len(AXES))
        unseen = self._get_travel(self._exposed_at).displacement
        unseen = unseen - self._get_travel(self._exposed_at - horizon).displacement
        travel[self._axes] = unseen[self._axes]
        return travel

    def get_max_speed(self) -> float:
        """Until the first response, a skew delays any fault, so it limits the speed."""
        return self._limit / self._skew if self._is_response_pending else math.inf

    def find_fault(self, now: float) -> str:
        """Return why the stage must stop, or an empty string."""
        if self._confirmed is None or self._unconfirmed_count < _MIN_IMAGE_COUNT:
            return ""
        due = self._get_travel(now - self._delay - self._latency).path_length
        if due - self._confirmed.path_length <= max(
            self._limit, self._tilt_noise / _MAX_NOISE_FRACTION
        ):
            return ""
        return self._explain_fault(self._commands[-1].path_length - self._confirmed.path_length)

    def _get_travel(self, time: float) -> _Travel:
        earlier = (travel for travel in reversed(self._commands) if travel.time <= time)
        return next(earlier, self._commands[0])

    def _is_tilt_interrupted(self) -> bool:
        """Whether the last image lacks a tilt that a recent one had. Its 0 is then no arrival."""
        if self._axes != ANGULAR or self._images[-1].offset[TILT].any():
            return False
        return any(image.offset[TILT].any() for image in list(self._images)[1 - _MIN_IMAGE_COUNT :])

    def _compute_changes(self, step_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the observed and the commanded motion since each of `step_count` earlier images.

        The dimensions are the image, the hypothesis of the delay, and the axis.
        """
        images = list(self._images)[-step_count - 1 :]
        offsets = np.array([image.offset for image in images])[:, None]
        displacements = np.array([image.displacements for image in images])
        observed, commanded = offsets[-1] - offsets[:-1], displacements[-1] - displacements[:-1]
        has_tilt = np.count_nonzero(offsets[..., TILT], axis=-1, keepdims=True) > 0
        for change in observed, commanded:
            change[..., TILT] *= has_tilt[-1] & has_tilt[:-1]
        return observed, commanded

    def _measure_jitter(self, step_count: int) -> float:
        offsets = np.array([image.offset for image in self._images])
        return _compute_jitter(offsets[-step_count - 1 :, self._axes])

    def _measure_tilt_noise(self) -> float:
        if self._axes != ANGULAR:
            return 0.0
        tilts = np.array([image.offset for image in self._images])[:, TILT]
        return _TILT_NOISE_FACTOR * _compute_jitter(tilts[tilts.any(axis=1)])

    def _is_following(self, noise: float, step_count: int) -> bool:
        observed, commanded = self._compute_changes(step_count)
        # Tilt counts only as far as it was commanded, or its noise would hide a linear fault.
        tilt = np.minimum(*(np.hypot(*change[..., TILT].T).T for change in (observed, commanded)))
        coupling = self._lever * np.hypot(tilt, observed[..., ANGLE])
        observed, commanded = observed[..., self._axes], commanded[..., self._axes]
        length = np.sqrt((commanded * commanded).sum(axis=-1))
        progress = (observed * commanded).sum(axis=-1) / np.maximum(length, 1e-300) + coupling
        return bool((progress > np.maximum(_MIN_PROGRESS_FRACTION * length, noise)).any())

    def _explain_fault(self, unconfirmed: float) -> str:
        # Only the later images: the first ones may still show earlier commands.
        step_count = max(self._unconfirmed_count // 2, _MIN_IMAGE_COUNT - 2)
        observed, commanded = (
            change[0, -1, self._axes] for change in self._compute_changes(step_count)
        )
        if self._axes == ANGULAR:
            amount, limit = f"a turn of {math.degrees(unconfirmed):.2f}°", "max_unseen_turn"
        else:
            amount, limit = f"{1000 * unconfirmed:.1f} mm", "max_unseen_travel"
        prefix = f"the image did not follow {amount} of commands: "
        if self._measure_jitter(step_count) == 0 and not observed.any():
            return prefix + "it has not changed at all, not even by noise, so the camera is frozen"
        observed_length, length = math.hypot(*observed), math.hypot(*commanded)
        if observed_length <= _MIN_PROGRESS_FRACTION * length or not length:
            return prefix + (
                "the part hardly moved, so the stage is jammed or does not obey, "
                f"or the part slips. For a stage with much backlash, raise {limit}"
            )
        cosine = np.clip(observed @ commanded / (observed_length * length), -1, 1)
        return prefix + (
            f"the part moved {math.degrees(math.acos(cosine)):.0f}° off their direction, "
            "so the camera is turned or an axis is reversed: "
            "calibrate again, or check camera_to_stage"
        )


def _compute_jitter(offsets: np.ndarray) -> float:
    """The median second difference, which steady motion and single steps do not affect."""
    second = offsets[2:] - 2 * offsets[1:-1] + offsets[:-2]
    return statistics.median(math.hypot(*row) for row in second.tolist() or [[0.0]])


def make_watchdogs(settings: ServoSettings, now: float) -> tuple[Watchdog, Watchdog]:
    """Return the linear and the angular one."""
    delay = max(_MAX_GAIN_TIMES_DELAY / settings.gain, settings.timeout)
    lever = _COUPLING_FRACTION * settings.max_speed / settings.max_angular_speed
    return (
        Watchdog(LINEAR, settings.max_unseen_travel, delay, lever, now),
        Watchdog(ANGULAR, settings.max_unseen_turn, delay, 0.0, now),
    )
