"""The CSV formats of `track`, `find` and `simulate`."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.offline.replay import MeasuredFrame, Replay
from pixtrack_ros.station.goal import Offset
from pixtrack_ros.station.station import Measurement
from pixtrack_ros.tracking.box import Box, get_box_center
from pixtrack_ros.tracking.estimate import Estimate
from pixtrack_ros.vision.metric_pose import MetricPose

_BOX_COLUMNS = ("x", "y", "w", "h", "cx", "cy", "scale", "angle")
_SIGMA_COLUMNS = ("sigma_x", "sigma_y", "sigma_scale", "sigma_angle")
_ESTIMATE_COLUMNS = ("state", *_BOX_COLUMNS, "score", "refined", *_SIGMA_COLUMNS)
_METRIC_COLUMNS = ("x_m", "y_m", "z_m", "angle_z", "sigma_x_m", "sigma_y_m", "sigma_z_m")
OFFSET_COLUMNS = ("offset_x_m", "offset_y_m", "offset_z_m", "offset_angle")
TILT_COLUMNS = ("tilt_x", "tilt_y")
_TILT_SIGMA_COLUMNS = ("sigma_tilt_x", "sigma_tilt_y")
OFFSET_TILT_COLUMNS = ("offset_tilt_x", "offset_tilt_y")
# Programs may read columns by index, so a new column goes at the end of a row.
FIND_COLUMNS = ("frame", "stamp", "file", "instance", *_ESTIMATE_COLUMNS, "coverage")
INSPECTION_COLUMNS = (
    *("file", "feature", "nominal_mm", "measured_mm", "sigma_mm", "passed"),
    *("tolerance_mm", "frame", "reason"),
)
TRUTH_COLUMNS = ("frame", "stamp", *_BOX_COLUMNS, "visible")


def open_table(path: Path) -> TextIO:
    return open(path, "w", encoding="utf-8", errors="backslashreplace", newline="")


def create_csv_writer(file: TextIO, columns: Iterable[str]) -> Any:
    """Write the header, and return the `csv.writer`."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    return writer


class RunTable:
    """Writes one row for each target in each frame."""

    def __init__(self, file: TextIO, replay: Replay) -> None:
        self._replay = replay
        self._origins: dict[tuple[int, int], float] = {}
        """The first measured position, by target index and axis."""
        self._writer = create_csv_writer(
            file,
            ["frame", "stamp", *_ESTIMATE_COLUMNS]
            + [*_METRIC_COLUMNS] * replay.is_metric
            + [*OFFSET_COLUMNS, "aligned"] * bool(replay.goal)
            + ["dx_mm", "dy_mm"] * replay.is_metric
            + ["target"] * bool(replay.extra_boxes)
            + ["file"] * replay.recording.has_file_names
            + ["coverage"]
            + [*TILT_COLUMNS, *_TILT_SIGMA_COLUMNS] * replay.is_metric
            + [*OFFSET_TILT_COLUMNS] * bool(replay.goal),
        )

    def add_frame(self, measured: MeasuredFrame) -> None:
        replay = self._replay
        for target_index, measurement in enumerate(measured.measurements):
            cells = [str(measured.frame_index), _format_stamp(measured.stamp)]
            cells += _format_estimate(measurement.estimate)
            if replay.is_metric:
                cells += _format_pose(measurement.pose)
            if replay.goal:
                cells += _format_offset(measurement)
            if replay.is_metric:
                cells += [
                    self._format_displacement(target_index, axis, measurement) for axis in (0, 1)
                ]
            if replay.extra_boxes:
                cells.append(str(target_index))
            if replay.recording.has_file_names:
                cells.append(_escape_text(measured.file_name))
            cells.append(_format_coverage(measurement.estimate))
            if replay.is_metric:
                cells += _format_tilt(measurement.pose)
            if replay.goal:
                cells += _format_values(split_offset(measurement.offset)[1], OFFSET_TILT_COLUMNS)
            self._writer.writerow(cells)

    def _format_displacement(self, target_index: int, axis: int, measurement: Measurement) -> str:
        estimate, pose = measurement.estimate, measurement.pose
        if pose is None or (estimate.refined and not (estimate.has_x, estimate.has_y)[axis]):
            return ""
        origin = self._origins.setdefault((target_index, axis), pose.position[axis])
        return f"{1000 * (pose.position[axis] - origin):.6f}"


def format_find_row(
    frame_index: int, stamp: float, file_name: str, instance_index: int, estimate: Estimate
) -> list[str]:
    cells = [str(frame_index), _format_stamp(stamp), _escape_text(file_name)]
    return [*cells, str(instance_index), *_format_estimate(estimate), _format_coverage(estimate)]


def format_inspection_rows(
    file_name: str, frame_index: int, inspection: Inspection
) -> Iterator[list[str]]:
    for feature in inspection.features:
        *values, tolerance = feature.format_values().values()
        cells = [
            _escape_text(file_name),
            feature.name,
            *values,
            str(int(feature.passed)),
            tolerance,
        ]
        yield [*cells, str(frame_index), _escape_text(inspection.explain_feature(feature))]


def format_truth_row(
    frame_index: int, stamp: float, box: Box, scale: float, angle: float, visible_fraction: float
) -> list[str]:
    cells = [str(frame_index), _format_stamp(stamp), *_format_box(box, scale, angle)]
    return [*cells, f"{visible_fraction:g}"]


def split_offset(offset: Offset | None) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the values of `OFFSET_COLUMNS` and of `OFFSET_TILT_COLUMNS`, or () for empty cells."""
    if offset is None:
        return (), ()
    x, y, z, tilt_x, tilt_y, angle = offset.value.tolist()
    return (x, y, z, angle), (tilt_x, tilt_y) if np.isfinite(offset.sigma[3:5]).all() else ()


def _escape_text(name: str) -> str:
    """Replace control characters, and put `'` before what a spreadsheet would run as a formula.

    That includes text after a semicolon, which is the delimiter in some locales.
    """
    return re.sub(r"(^|;)(?=[\s\"]*[-=+@])", r"\1'", re.sub(r"[\x00-\x1f]", " ", name))


def _format_offset(measurement: Measurement) -> list[str]:
    cells = _format_values(split_offset(measurement.offset)[0], OFFSET_COLUMNS)
    return [*cells, str(int(measurement.aligned))]


def _format_values(values: Sequence[float], columns: Sequence[str]) -> list[str]:
    return [f"{value:.9f}" for value in values] or [""] * len(columns)


def _format_tilt(pose: MetricPose | None) -> list[str]:
    if pose is None or not pose.tilt_measured:
        return [""] * len(TILT_COLUMNS + _TILT_SIGMA_COLUMNS)
    sigma_cells = [f"{sigma:.3e}" for sigma in pose.rotation_sigma[:2]]
    return _format_values(pose.rotation[:2], TILT_COLUMNS) + sigma_cells


def _format_estimate(estimate: Estimate) -> list[str]:
    cells = [str(estimate.state), *_format_box(estimate.box, estimate.scale, estimate.angle)]
    cells += [f"{estimate.score:.6f}", str(int(estimate.refined))]
    return cells + _format_sigmas(estimate.covariance)


def _format_coverage(estimate: Estimate) -> str:
    return f"{estimate.coverage:.6f}"


def _format_pose(pose: MetricPose | None) -> list[str]:
    if pose is None:
        return [""] * len(_METRIC_COLUMNS)
    cells = [f"{value:.9f}" for value in (*pose.position, pose.angle)]
    cells += _format_sigmas(pose.covariance[:3, :3])
    if not pose.depth_measured:
        cells[2] = cells[-1] = ""
    return cells


def _format_sigmas(covariance: np.ndarray) -> list[str]:
    return [f"{math.sqrt(variance):.3e}" for variance in covariance.diagonal()]


def _format_box(box: Box, scale: float, angle: float) -> list[str]:
    pixel_cells = [f"{value:.6f}" for value in (*box, *get_box_center(box))]
    return [*pixel_cells, f"{scale:.9f}", f"{angle:.9f}"]


def _format_stamp(stamp: float) -> str:
    return np.format_float_positional(round(stamp, 9), trim="0")
