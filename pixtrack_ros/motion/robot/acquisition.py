"""Waiting for the tool to rest, and for an image that was exposed at rest.

Stamps are compared only with stamps, and steady times only with steady times.
"""

import math
from typing import NamedTuple

from pixtrack_ros.errors import RequestError
from pixtrack_ros.motion.robot.settings import RobotSettings
from pixtrack_ros.motion.robot.tool import ToolHistory, ToolPose, average_readings
from pixtrack_ros.station.freeze import FROZEN_MESSAGE
from pixtrack_ros.station.rest import STAMP_TOLERANCE
from pixtrack_ros.station.snapshot import Snapshot
from pixtrack_ros.station.station import MAX_TRIGGERED_IMAGE_AGE

_SILENCE_TIME = 1.0  # Seconds without a reading, after which tool_pose counts as stopped.
_MAX_GRASP_READING_AGE = 0.5  # Seconds before the request.
_MOVING_MESSAGE = (
    "the robot is not at rest: tool_pose varies by more than rest_tolerance or rest_tolerance_angle"
)


class Capture(NamedTuple):
    snapshot: Snapshot
    tool: ToolPose | None
    """At the exposure. If it was not required, it may be an earlier pose, or None."""


class ImageAcquisition:
    """One request's wait for a `Capture`."""

    def __init__(
        self,
        history: ToolHistory,
        settings: RobotSettings,
        now: float,
        needs_tool: bool = True,
        used_stamp: float = math.nan,
    ) -> None:
        """`used_stamp` is that of the image that answered the previous request."""
        self._history, self._settings, self._started_at = history, settings, now
        self._needs_tool, self._used_stamp = needs_tool, used_stamp
        self._snapshot: Snapshot | None = None
        self.image_problem = "the tracker has sent no ~/instances"
        """Why there is no usable image, for the timeout's message."""

    def needs_image(self, now: float) -> bool:
        """Whether to call the tracker's ~/find. The delay lets an image in transit arrive."""
        is_due = now - self._started_at >= self._settings.settle_time
        return is_due and self._snapshot is None and not self._explain_tool_problem(now)

    def add_snapshot(self, snapshot: Snapshot, now: float) -> None:
        delay = now - snapshot.age - self._started_at
        if snapshot.is_repeated:
            self.image_problem = FROZEN_MESSAGE
        elif not snapshot.is_triggered and delay < self._settings.settle_time:
            self.image_problem = "no new image has arrived: check the camera, or set triggered"
        elif snapshot.is_triggered and (
            delay < -MAX_TRIGGERED_IMAGE_AGE or snapshot.stamp == self._used_stamp
        ):
            self.image_problem = "the last image is old or already used: trigger the camera first"
        elif self._snapshot is None:
            self._snapshot = snapshot

    def poll(self, now: float) -> Capture | None:
        """Return None while waiting. Raises RequestError after `request_timeout`."""
        problem = self._explain_tool_problem(now)
        if not problem and (snapshot := self._snapshot):
            readings = self._history.list_rest_readings(self._settings)
            if not (problem := self._check_stamp(snapshot, now)):
                tool = average_readings(readings, snapshot.stamp) if readings else None
                return Capture(snapshot, tool)
        _check_timeout(now - self._started_at, self._settings, problem or self.image_problem)
        return None

    def _explain_tool_problem(self, now: float) -> str:
        if not (readings := self._history.list_rest_readings(self._settings)):
            return self._history.problem if self._needs_tool else ""
        is_settled = now - readings[0].arrival_time >= self._settings.settle_time
        return "" if is_settled else _MOVING_MESSAGE

    def _check_stamp(self, snapshot: Snapshot, now: float) -> str:
        """Return why the readings do not enclose the exposure. Discards an early image."""
        if not (readings := self._history.list_rest_readings(self._settings)):
            return ""
        margin = 0.0 if snapshot.is_triggered else self._settings.settle_time
        if (lead := readings[0].stamp + margin - snapshot.stamp) > STAMP_TOLERANCE:
            remedy = "trigger the camera once tool_pose shows the rest"
            self._snapshot, self.image_problem = (
                None,
                (
                    f"the last image was exposed {lead:.3f} s before the robot was at rest: "
                    f"{remedy if snapshot.is_triggered else 'stop the robot'}, and check that "
                    "camera and robot use one clock"
                ),
            )
            return self.image_problem
        is_stopped = now - readings[-1].arrival_time > _SILENCE_TIME
        lag = snapshot.stamp - readings[-1].stamp
        if lag > STAMP_TOLERANCE and (self._needs_tool or not is_stopped):
            return (
                f"the last tool_pose is stamped {lag:.3f} s before the image: check that it is "
                "still published, and that camera and robot use one clock"
            )
        return ""


class RestAcquisition:
    """One request's wait for the tool's pose at rest."""

    def __init__(self, history: ToolHistory, settings: RobotSettings, now: float) -> None:
        self._history, self._settings, self._started_at = history, settings, now

    def poll(self, now: float) -> ToolPose | None:
        """Return None while waiting. Raises RequestError after `request_timeout`."""
        settings, problem = self._settings, self._history.problem
        if readings := self._history.list_rest_readings(settings):
            first, last = readings[0].arrival_time, readings[-1].arrival_time
            is_confirmed = last - max(first, self._started_at) >= settings.settle_time
            is_stopped = now - last > _SILENCE_TIME
            # A program may send the pose only once, just before its request.
            is_final = (
                is_stopped
                and now - self._started_at > settings.request_timeout
                and self._started_at - last < _MAX_GRASP_READING_AGE
            )
            if is_confirmed or is_final:
                return average_readings(readings, readings[-1].stamp)
            problem = f"no tool_pose for {now - last:.1f} s" if is_stopped else _MOVING_MESSAGE
        _check_timeout(now - self._started_at, settings, problem)
        return None


def _check_timeout(elapsed: float, settings: RobotSettings, problem: str) -> None:
    if elapsed > settings.request_timeout:
        raise RequestError(f"{problem} (request_timeout is {settings.request_timeout:g} s)")
