"""A run's measurements as time series. A value that was not measured is NaN."""

import itertools
import math
from array import array
from typing import NamedTuple

import numpy as np

from pixtrack_ros.offline.replay import MeasuredFrame
from pixtrack_ros.station.station import Measurement
from pixtrack_ros.tracking.estimate import State

_FIELDS = ("u", "v", "x", "y", "z", "angle", "tilt_x", "tilt_y", "scale", "score", "refined")


class TargetSeries(NamedTuple):
    """The motion of one target. Points are x + iy, in `RunSeries.unit`."""

    points: np.ndarray
    plane_points: np.ndarray
    """`points` projected to the first measured depth. NaN unless both x and y are measured."""
    angles: np.ndarray
    """Degrees, relative to the template."""
    scales: np.ndarray
    scores: np.ndarray
    is_refined: bool
    """Whether frames without a sub-pixel fit are excluded."""
    has_axes: tuple[bool, bool]
    """Whether x and y are measured. An unmeasured axis is 0 in `points`."""
    tilts: np.ndarray
    """Shape (2, n): degrees about x and y, relative to the template. NaN unless measured."""

    @property
    def has_tilt(self) -> bool:
        return bool(np.isfinite(self.tilts).any())

    @property
    def displacements(self) -> np.ndarray:
        return self.points - _get_first_finite(self.points)

    @property
    def axis_displacements(self) -> np.ndarray:
        """Shape (2, n): dx and dy, each NaN where it was not measured."""
        displacements = self.displacements
        is_measured = np.outer(self.has_axes, np.isfinite(displacements))
        return np.where(is_measured, [displacements.real, displacements.imag], np.nan)


class PairSeries(NamedTuple):
    """The line from one target to the next."""

    target_indices: tuple[int, int]
    distances: np.ndarray
    strains: np.ndarray
    """Percent of the first distance."""
    angles: np.ndarray
    """Degrees, from +x toward +y."""


class RunSeries(NamedTuple):
    times: np.ndarray
    """Seconds since the first frame if `is_timed`, otherwise frame indices."""
    is_timed: bool
    unit: str
    targets: list[TargetSeries]
    pairs: list[PairSeries]


class SeriesRecorder:
    """Stores only `_FIELDS` for each target and frame, so that a long run fits in memory."""

    def __init__(self, target_count: int) -> None:
        self._target_count = target_count
        self._stamps, self._values = array("d"), array("d")

    def add_frame(self, measured: MeasuredFrame) -> None:
        # One call, so that an interrupt cannot leave a partial frame.
        self._values.extend(list(itertools.chain(*map(_extract_fields, measured.measurements))))
        self._stamps.append(measured.stamp)

    def build_series(self, has_stamps: bool) -> RunSeries:
        stamps = np.array(self._stamps)
        is_timed = has_stamps and bool(np.all(np.diff(stamps) > 0))
        times = stamps - stamps[:1] if is_timed else np.arange(len(stamps), dtype=float)
        values = np.frombuffer(self._values).reshape(-1, self._target_count, len(_FIELDS))
        table = values[: len(times)]
        is_metric = bool(np.isfinite(table[..., _FIELDS.index("z")]).any())
        targets = [_build_target_series(columns, is_metric) for columns in table.transpose(1, 2, 0)]
        pairs = [_build_pair_series(targets, index, index + 1) for index in range(len(targets) - 1)]
        return RunSeries(times, is_timed, "mm" if is_metric else "px", targets, pairs)


def _get_first_finite(values: np.ndarray) -> np.ndarray:
    """Return NaN if no value is finite."""
    return values[np.isfinite(values).argmax()]


def _extract_fields(measurement: Measurement) -> list[float]:
    estimate, pose = measurement.estimate, measurement.pose
    if estimate.state != State.TRACKING or measurement.is_repeated:
        return [*[math.nan] * (len(_FIELDS) - 2), estimate.score, math.nan]
    u, v = estimate.center
    x, y, z = pose.position if pose else [math.nan] * 3
    angle = (pose or estimate).angle if estimate.has_angle else math.nan
    tilt = pose.rotation[:2] if pose and pose.tilt_status == "measured" else [math.nan] * 2
    scale = estimate.scale
    if estimate.refined:  # An unrefined frame is used only in a run that is reported as unrefined.
        u, x = (u, x) if estimate.has_x else (math.nan, math.nan)
        v, y = (v, y) if estimate.has_y else (math.nan, math.nan)
        scale = scale if estimate.has_scale else math.nan
    return [u, v, x, y, z, angle, *tilt, scale, estimate.score, estimate.refined]


def _build_target_series(columns: np.ndarray, is_metric: bool) -> TargetSeries:
    *pose_columns, scores, refined = columns
    # One unrefined frame among refined ones would make peak-to-peak a hundred times too large.
    is_refined = bool(np.count_nonzero(refined == 1) >= np.count_nonzero(refined == 0))
    is_included = (refined == 1) | (not is_refined)
    u, v, x, y, z, angles, *tilts, scales = np.where(is_included, pose_columns, np.nan)
    x, y = (1000 * x, 1000 * y) if is_metric else (u, v)
    # A straight edge measures one axis. The other axis's NaN must not discard those frames.
    x_count, y_count = (int(np.isfinite(values).sum()) for values in (x, y))
    has_x, has_y = 2 * x_count >= y_count, 2 * y_count >= x_count
    points = np.asarray((x if has_x else 0.0) + 1j * (y if has_y else 0.0))
    plane_points = x + 1j * y
    if is_metric and (first_depth := _get_first_finite(z)) > 0:
        # Depth comes from scale, so a stretched mark would appear nearer and cancel the strain.
        plane_points = plane_points * (first_depth / z)
    degrees = _unwrap_to_degrees(angles)
    return TargetSeries(
        points, plane_points, degrees, scales, scores, is_refined, (has_x, has_y), np.degrees(tilts)
    )


def _build_pair_series(targets: list[TargetSeries], from_index: int, to_index: int) -> PairSeries:
    vectors = targets[to_index].plane_points - targets[from_index].plane_points
    distances = abs(vectors)
    strains = 100 * (distances / (_get_first_finite(distances) or np.nan) - 1)
    angles = _unwrap_to_degrees(np.angle(vectors))
    return PairSeries((from_index, to_index), distances, strains, angles)


def _unwrap_to_degrees(angles: np.ndarray) -> np.ndarray:
    degrees, is_measured = np.full(len(angles), np.nan), np.isfinite(angles)
    degrees[is_measured] = np.degrees(np.unwrap(angles[is_measured]))
    return degrees
