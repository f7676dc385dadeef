"""Finds the frames in which a run differs from its baseline."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pixtrack_ros.settings.schema import Settings, setting
from pixtrack_ros.tracking.box import Box

_OCCLUDED_CENTER_TOLERANCE = 2.0  # Pixels. This only confirms that the right part is tracked.


class Row(NamedTuple):
    """One target in one frame, from a run or from the simulator's ground truth."""

    frame_index: int
    target_index: int
    is_tracking: bool | None
    """None for a partly occluded part, for which either state is correct."""
    box: Box
    center: tuple[float, float]
    scale: float
    angle: float
    is_refined: bool = False
    position: tuple[float, ...] = ()
    offset: tuple[float, ...] = ()
    """x, y, z and angle."""
    is_aligned: bool | None = None
    """None in a table that was written without a goal."""
    tilt: tuple[float, ...] = ()
    offset_tilt: tuple[float, ...] = ()

    @property
    def key(self) -> tuple[int, int]:
        return self.frame_index, self.target_index


@dataclass(frozen=True)
class Tolerances(Settings):
    center_tolerance: float = setting(0.1, "Maximum center error, px.", limits=(1e-5, 1e6))
    scale_tolerance: float = setting(
        0.002, "Maximum scale error; 0.002 is 0.2%.", limits=(1e-8, 1e6)
    )
    angle_tolerance: float = setting(
        0.1, "Maximum error of angle and tilt, degrees.", limits=(1e-6, 1e6)
    )
    position_tolerance: float = setting(0.001, "Maximum position error, m.", limits=(1e-8, 1e6))
    offset_tolerance: float = setting(
        1e-4, "Maximum error of the offset in x and y, m.", limits=(1e-9, 1e6)
    )
    misses: int = setting(
        0,
        "Maximum number of frames that are tracking, refined or aligned only in the baseline.",
        limits=(0, 1e9),
    )


class Difference(NamedTuple):
    frame_index: int
    target_index: int
    message: str
    severity: float = math.inf
    """The error divided by its tolerance."""
    is_miss: bool = False
    """Whether `Tolerances.misses` can excuse it."""


def compare_rows(
    rows: Iterable[Row], baseline: list[Row], tolerances: Tolerances
) -> list[Difference]:
    """Return the worst difference of each row that has one, sorted by frame and target."""
    unmatched = {row.key: row for row in baseline}
    differences = []
    for row in rows:
        candidates = _iter_differences(row, unmatched.pop(row.key, None), tolerances)
        ranked = sorted(candidates, key=lambda entry: (not entry.is_miss, entry.severity))
        differences += ranked[-1:]
    differences += [Difference(*key, "the run has no such frame") for key in unmatched]
    if sum(difference.is_miss for difference in differences) <= tolerances.misses:
        differences = [difference for difference in differences if not difference.is_miss]
    return sorted(differences)


def _iter_differences(
    row: Row, expected: Row | None, tolerances: Tolerances
) -> Iterator[Difference]:
    if expected is None:
        yield Difference(*row.key, "the baseline has no such frame")
        return
    if row.is_tracking and expected.is_tracking is False:
        yield Difference(*row.key, "tracking, where the baseline is not")
    if expected.is_tracking and not row.is_tracking:
        yield Difference(*row.key, "not tracking, where the baseline is", is_miss=True)
    if not row.is_tracking or expected.is_tracking is False:
        return
    if expected.is_refined and not row.is_refined:
        yield Difference(*row.key, "not refined, where the baseline is", 1.0, is_miss=True)
    if row.is_aligned and expected.is_aligned is False:
        yield Difference(*row.key, "aligned, where the baseline is not")
    if expected.is_aligned and not row.is_aligned:
        yield Difference(*row.key, "not aligned, where the baseline is", 1.0, is_miss=True)
    center_error = math.dist(row.center, expected.center)
    if expected.is_tracking or center_error > _OCCLUDED_CENTER_TOLERANCE:
        yield from _iter_value_differences(row, expected, tolerances)


def _iter_value_differences(
    row: Row, expected: Row, tolerances: Tolerances
) -> Iterator[Difference]:
    angle_error = _compute_angle_error_degrees(row.angle, expected.angle)
    errors = [
        ("center", math.dist(row.center, expected.center), tolerances.center_tolerance, " px"),
        ("scale", abs(row.scale - expected.scale), tolerances.scale_tolerance, ""),
        ("angle", angle_error, tolerances.angle_tolerance, " deg"),
    ]
    if expected.position and len(row.position) != len(expected.position):
        yield Difference(*row.key, "the baseline has a pose in meters that the run lacks")
    elif expected.position:
        position_error = math.dist(row.position, expected.position)
        errors.append(("position", position_error, tolerances.position_tolerance, " m"))
    if expected.offset and row.offset:
        xy_error = math.dist(row.offset[:2], expected.offset[:2])
        z_error = abs(row.offset[2] - expected.offset[2])
        offset_angle_error = _compute_angle_error_degrees(row.offset[3], expected.offset[3])
        errors += [
            ("offset", xy_error, tolerances.offset_tolerance, " m"),
            ("offset in z", z_error, tolerances.position_tolerance, " m"),
            ("offset angle", offset_angle_error, tolerances.angle_tolerance, " deg"),
        ]
    elif expected.offset and row.is_refined:
        yield Difference(*row.key, "the baseline has an offset that the run lacks")
    for name, tilt, expected_tilt in (
        ("tilt", row.tilt, expected.tilt),
        ("offset tilt", row.offset_tilt, expected.offset_tilt),
    ):
        if tilt and expected_tilt:
            tilt_error = math.degrees(math.dist(tilt, expected_tilt))
            errors.append((name, tilt_error, tolerances.angle_tolerance, " deg"))
    for name, error, tolerance, unit in errors:
        if error > tolerance:
            message = f"{name} is off by {error:.4g}{unit}; the tolerance is {tolerance:g}{unit}"
            yield Difference(*row.key, message, error / tolerance)


def _compute_angle_error_degrees(angle: float, expected_angle: float) -> float:
    return abs(math.degrees(math.remainder(angle - expected_angle, math.tau)))
