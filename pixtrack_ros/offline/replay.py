"""Runs a recording through one Station for each target, as the node does with `every_frame`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pixtrack_ros.errors import PixtrackError, SettingError, TargetError
from pixtrack_ros.offline.readers.recording import Recording
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Measurement, Station
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.camera import Camera

_MISSING_CAMERA_MESSAGE = (
    "no pose: the recording has no camera_info for these images: give --calibration"
)


class MeasuredFrame(NamedTuple):
    frame_index: int
    stamp: float
    frame: Frame
    file_name: str
    measurements: list[Measurement]
    """One for each target."""


class Replay:
    """A single-use iterable of measured frames. Raises OSError or PixtrackError."""

    def __init__(
        self,
        recording: Recording,
        settings: StationSettings,
        target_file: Path | None = None,
        calibration_file: Path | None = None,
        extra_boxes: Sequence[Box] = (),
    ) -> None:
        """`target_file` must exist; the one in `settings` is ignored if it does not.

        `extra_boxes` are additional targets in the plane of `initial_box`. They have no goal.
        """
        self.recording = recording
        self.calibration_file = calibration_file
        self.extra_boxes = extra_boxes
        self.is_metric = bool(settings.geometry.known_lengths)
        if calibration_file and not self.is_metric:
            raise SettingError("--calibration also needs --target-width or --teach-distance")
        self._camera = Camera.from_yaml(calibration_file) if calibration_file else None

        self.target_file = _resolve_target_file(target_file, settings)
        input_settings = replace(settings.input, target_file=str(self.target_file or ""))
        primary = Station(replace(settings, input=input_settings))
        self.settings, self.goal = primary.settings, primary.product_store.goal
        self._stations = [primary, *(Station(self._make_box_settings(box)) for box in extra_boxes)]
        _check_target(primary)

    @property
    def target_count(self) -> int:
        return len(self._stations)

    def __iter__(self) -> Iterator[MeasuredFrame]:
        needs_camera_info = self.is_metric and self._camera is None
        frames = self.recording.iter_with_camera() if needs_camera_info else self.recording
        for frame_index, (frame, stamp, camera, file_name) in enumerate(frames):
            measurements = []
            for target_index, station in enumerate(self._stations):
                try:
                    measurements.append(self._measure_frame(station, frame, stamp, camera))
                except PixtrackError as error:
                    location = f"{self.recording.path}, frame {frame_index}"
                    if self.extra_boxes:
                        location += f", box {target_index}"
                    raise PixtrackError(f"{location}: {error}") from None
            yield MeasuredFrame(frame_index, stamp, frame, file_name, measurements)

    def _make_box_settings(self, box: Box) -> StationSettings:
        settings = self.settings
        assert settings.input.initial_box is not None
        width = settings.geometry.target_width * box[2] / max(settings.input.initial_box[2], 1)
        return replace(
            settings,
            input=replace(settings.input, initial_box=box),
            geometry=replace(settings.geometry, target_width=width),
            alignment=replace(settings.alignment, goal=None),
        )

    def _measure_frame(
        self, station: Station, frame: Frame, stamp: float, recorded_camera: Camera | None
    ) -> Measurement:
        """Return the measurement, with its `problem` in terms of the command line's flags."""
        camera = self._camera or recorded_camera
        station.set_camera(camera)
        measurement = station.measure(frame, stamp)
        _check_target(station)
        if not (self.is_metric or station.product_store.goal):
            return measurement._replace(problem="")
        needs_camera = self.is_metric and not self.settings.geometry.meters_per_pixel
        if measurement.problem and needs_camera and camera is None:
            return measurement._replace(problem=_MISSING_CAMERA_MESSAGE)
        return measurement


def _resolve_target_file(target_file: Path | None, settings: StationSettings) -> Path | None:
    """Return the file to load, or None if the target is taught from the recording."""
    if target_file:
        target_file.stat()  # Station would accept a missing file.
        return target_file
    configured_path = os.path.expanduser(settings.input.target_file)
    if os.path.exists(configured_path):
        return Path(configured_path)
    if not (settings.input.initial_box or settings.input.find_moving_part):
        raise SettingError(
            "no target: give --box X,Y,W,H, --target FILE or --find-moving-part"
            + (f" (target_file {configured_path} does not exist)" if configured_path else "")
        )
    return None


def _check_target(station: Station) -> None:
    """Raise if the target was rejected. A node would wait for another, but a replay has none."""
    if message := station.product_store.refusal:
        raise TargetError(message)
