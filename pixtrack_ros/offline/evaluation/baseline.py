"""Builds the rows that `pixtrack check` compares, from measurements or from a CSV."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.offline.evaluation.comparison import Row
from pixtrack_ros.offline.outputs.table import (
    OFFSET_COLUMNS,
    OFFSET_TILT_COLUMNS,
    TILT_COLUMNS,
    split_offset,
)
from pixtrack_ros.offline.readers import tables
from pixtrack_ros.station.station import Measurement
from pixtrack_ros.tracking.estimate import State

_HEADER_PATTERN = re.compile(r"\bcx\b.*\bcy\b|\bcy\b.*\bcx\b")


def make_row(frame_index: int, target_index: int, measurement: Measurement) -> Row:
    estimate, pose = measurement.estimate, measurement.pose
    offset, offset_tilt = split_offset(measurement.offset)
    return Row(
        frame_index,
        target_index,
        is_tracking=estimate.state == State.TRACKING,
        box=estimate.box,
        center=estimate.center,
        scale=estimate.scale,
        angle=estimate.angle,
        is_refined=estimate.refined,
        position=pose.position[: 3 if pose.depth_measured else 2] if pose else (),
        offset=offset,
        is_aligned=measurement.aligned,
        tilt=pose.rotation[:2] if pose and pose.tilt_measured else (),
        offset_tilt=offset_tilt,
    )


def read_rows(path: Path) -> list[Row]:
    """Read a CSV of `track` or of `simulate`, sorted by frame and target."""
    rows: dict[tuple[int, int], Row] = {}
    for line_number, record in _iter_records(path):
        try:
            row = _parse_row(record)
            if rows.setdefault(row.key, row) is not row:
                raise FileFormatError(f"frame {row.frame_index} appears twice")
        except FileFormatError as error:
            raise FileFormatError(f"{path}, line {line_number}: {error}") from None
    if not rows:
        raise FileFormatError(f"{path} has no rows below its header")
    return [rows[key] for key in sorted(rows)]


def _iter_records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its cells by column name, skipping any title lines."""
    lines = tables.read_lines(path)
    start = next((index for index, line in enumerate(lines) if _HEADER_PATTERN.search(line)), None)
    if start is None:
        raise FileFormatError(
            f"{path} has no header with the columns frame, cx and cy: {tables.FORMAT_HINT}"
        )
    rows = tables.iter_rows(path, lines[start:], tables.select_delimiter(lines[start]), start + 1)
    _, header = next(rows)
    names = [cell.replace(" ", "_") for cell in header]
    for line_number, cells in rows:
        if any(cells[len(names) :]):
            raise FileFormatError(
                f"{path}, line {line_number}: the row has {len(cells)} cells, "
                f"but the header has {len(names)}"
            )
        if cells != header:  # Concatenated files repeat the header.
            yield line_number, dict(itertools.zip_longest(names, cells, fillvalue=""))


def _parse_row(record: dict[str, str]) -> Row:
    def get_cell(name: str) -> str:
        if name not in record:
            raise FileFormatError(f"the table has no column {name!r}")
        return record[name]

    def parse_number(name: str) -> float:
        cell = get_cell(name)
        with contextlib.suppress(ValueError):
            # pixtrack writes no thousands separators, so a comma is a decimal comma.
            if math.isfinite(value := float(cell.replace(",", "."))):
                return value
        raise FileFormatError(f"{name} must be a number, not {cell!r}")

    def parse_optional_numbers(names: tuple[str, ...]) -> tuple[float, ...]:
        return tuple(map(parse_number, names)) if record.get(names[0]) else ()

    if "visible" in record:
        is_tracking = {1.0: True, 0.0: False}.get(parse_number("visible"))
    elif (state := get_cell("state")) in list(State):
        is_tracking = state == State.TRACKING
    else:
        raise FileFormatError(f"state must be one of {', '.join(State)}, not {state!r}")
    return Row(
        frame_index=round(parse_number("frame")),
        target_index=round(parse_number("target")) if "target" in record else 0,
        is_tracking=is_tracking,
        box=(parse_number("x"), parse_number("y"), parse_number("w"), parse_number("h")),
        center=(parse_number("cx"), parse_number("cy")),
        scale=parse_number("scale"),
        angle=parse_number("angle"),
        is_refined=bool(record.get("refined") and parse_number("refined")),
        position=tuple(parse_number(name) for name in ("x_m", "y_m", "z_m") if record.get(name)),
        offset=parse_optional_numbers(OFFSET_COLUMNS),
        is_aligned=bool(parse_number("aligned")) if "aligned" in record else None,
        tilt=parse_optional_numbers(TILT_COLUMNS),
        offset_tilt=parse_optional_numbers(OFFSET_TILT_COLUMNS),
    )
