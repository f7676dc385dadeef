"""Replays a failure record through a station, with the settings and the target that it had."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pixtrack_ros.errors import TargetError
from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.motion.calibration.plane_map import load_optics
from pixtrack_ros.station.failures import record as record_format
from pixtrack_ros.station.failures.record import FailureKind, Record
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Measurement, Station
from pixtrack_ros.tracking.estimate import State
from pixtrack_ros.tracking.image.frame import Frame

# A search may span frames, so the replay repeats each image.
_MAX_REPEAT_COUNT, _REPEAT_INTERVAL = 40, 0.1
_SEED_RADIUS = 3.0  # Pixels.


class Explanation(NamedTuple):
    frame: Frame
    measurement: Measurement
    inspection: Inspection | None
    has_same_verdict: bool

    @property
    def verdict(self) -> str:
        if self.inspection:
            return self.inspection.format_summary()
        estimate = self.measurement.estimate
        return estimate.reason or "tracking at ({:.2f}, {:.2f})".format(*estimate.center)


def replay_record(directory: Path, record: Record) -> Explanation:
    """Raises OSError or PixtrackError."""
    station, frame = _make_station(directory, record), record_format.load_image(directory, "image")
    if record.kind == FailureKind.INSPECTION:
        optics = load_optics(station.settings, record.camera, frame.size, record.node)
        measurement = station.measure(frame, 0.0)
        inspection = station.inspect_piece(frame, optics)
        return Explanation(frame, measurement, inspection, not inspection.passed)
    stamp, was_tracking = 0.0, record.state == State.TRACKING
    if record.previous_center:
        previous = record_format.load_image(directory, "previous")
        stamp = _start_track(station, previous, record.previous_center)
        stamp += record.stamps["image"] - record.stamps["previous"]
    for index in range(1 if station.settings.input.triggered else _MAX_REPEAT_COUNT):
        measurement = station.measure(frame, stamp + index * _REPEAT_INTERVAL)
        reason = measurement.estimate.reject_reason
        if reason is None or reason.name == record.reject_reason:
            break
    is_tracking = measurement.estimate.state == State.TRACKING
    return Explanation(frame, measurement, None, is_tracking == was_tracking)


def _make_station(directory: Path, record: Record) -> Station:
    values = dict(record.settings) | {"initial_box": None, "find_moving_part": False, "goal": None}
    values["target_file"] = str(directory / record_format.TARGET_NAME)
    if values.get("stage_calibration"):
        values["stage_calibration"] = str(directory / record_format.STAGE_CALIBRATION_NAME)
    station = Station(StationSettings.from_values(values))
    if station.product_store.target is None:
        raise TargetError(station.product_store.refusal or f"{directory} has no target file")
    station.set_camera(record.camera)
    return station


def _start_track(station: Station, frame: Frame, center: tuple[float, float]) -> float:
    """Track the piece at `center`, even among look-alikes. Return the last stamp."""
    region, settings = station.product_store.search_region, station.settings
    station.set_search_region(
        (center[0] - _SEED_RADIUS, center[1] - _SEED_RADIUS, 2 * _SEED_RADIUS, 2 * _SEED_RADIUS)
    )
    # Tracking follows a piece that is too covered to be detected.
    station.apply_settings(replace(settings, tracker=replace(settings.tracker, min_coverage=0.0)))
    for index in range(_MAX_REPEAT_COUNT):
        if station.measure(frame, stamp := index * _REPEAT_INTERVAL).estimate.refined:
            break
    station.apply_settings(settings)
    station.set_search_region(region)
    return stamp
