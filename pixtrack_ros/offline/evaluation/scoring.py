"""OTB's one-pass evaluation: its label files and its scores. Boxes are (n, 4): x, y, w, h."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.offline.readers import tables

OVERLAP_THRESHOLDS = np.linspace(0, 1, 21)
ERROR_THRESHOLDS = np.arange(51)
PRECISION_RADIUS = 20

_COLUMN_ALIASES = {"left": "x", "top": "y", "width": "w", "height": "h"}
_UNSUPPORTED_COLUMNS = {"x2", "xmax", "x_max", "right", "cx"}  # Of corner or center formats.


def read_labels(path: str | Path) -> np.ndarray:
    """Return one box for each frame. Raises OSError, or FileFormatError with the line number."""
    boxes: list[list[float | None]] = []
    header: list[str] = []
    for line_number, line, cells in _iter_label_rows(Path(path)):
        fits_header = len(cells) >= len(header) and not any(cells[len(header) :])
        if fits_header:
            values = [_parse_coordinate(cells[header.index(name)]) for name in "xywh"]
        else:
            values = [_parse_coordinate(cell) for cell in cells if cell]
        number_count = len(values) - values.count(None)
        if number_count == len(values) == 4 and (fits_header or not header):
            boxes.append(values)
            continue
        # A column's name may be followed by its unit.
        names = [re.split(r"\W", cell)[0] for cell in cells]
        names = [_COLUMN_ALIASES.get(name, name) for name in names]
        # Only a title or a header may precede the boxes, and neither is mostly numbers.
        if boxes or 2 * number_count > len(values) or _UNSUPPORTED_COLUMNS & set(names):
            expected = ", ".join(header or "xywh")
            has_decimal_comma = "," in line and "\t" in line
            hint = "; decimal commas need semicolons as delimiters" if has_decimal_comma else ""
            raise FileFormatError(
                f"{path}, line {line_number}: expected {expected}, not {line[:80]!r}{hint}"
            )
        if set(names) >= set("xywh"):
            header = names
    if not boxes:
        raise FileFormatError(f"{path} has no boxes x, y, w, h: {tables.FORMAT_HINT}")
    return np.array(boxes)


def _iter_label_rows(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Yield line number, line and cells. Label files may change the delimiter between lines."""
    for line_number, line in enumerate(tables.read_lines(path), start=1):
        text = line.lstrip("# ").rstrip(" ")
        delimiter = tables.select_delimiter(text)
        if delimiter == ";":
            text = text.replace(",", ".")  # Decimal commas.
        for _, cells in tables.iter_rows(path, [text], delimiter, line_number):
            yield line_number, line, cells


def _parse_coordinate(cell: str) -> float | None:
    """Return a finite number, NaN for an unlabeled frame, or None for any other text."""
    try:
        value = float(cell)
    except ValueError:
        return None
    return None if math.isinf(value) else value


def compute_overlaps(boxes: ArrayLike, labels: ArrayLike) -> np.ndarray:
    """Return the intersection over union for each frame."""
    pairs = np.array([boxes, labels], dtype=float)
    corners, sizes = pairs[..., :2], pairs[..., 2:]
    extents = (corners + sizes).min(axis=0) - corners.max(axis=0)
    intersection = np.clip(extents, 0, None).prod(axis=1)
    union = sizes.prod(axis=2).sum(axis=0) - intersection
    overlaps = np.divide(intersection, union, out=np.zeros_like(intersection), where=union > 0)
    return np.minimum(overlaps, 1.0)  # Rounding can put equal boxes above the last threshold, 1.


def compute_center_errors(boxes: ArrayLike, labels: ArrayLike) -> np.ndarray:
    difference = np.subtract(boxes, labels, dtype=float)
    return np.hypot(*(difference[:, :2] + difference[:, 2:] / 2).T)


def compute_success_curve(overlaps: ArrayLike) -> np.ndarray:
    """Return the fraction of frames above each of `OVERLAP_THRESHOLDS`."""
    return np.greater.outer(overlaps, OVERLAP_THRESHOLDS).mean(axis=0)


def compute_precision_curve(center_errors: ArrayLike) -> np.ndarray:
    """Return the fraction of frames within each of `ERROR_THRESHOLDS`."""
    return np.less_equal.outer(center_errors, ERROR_THRESHOLDS).mean(axis=0)


def compute_auc(overlaps: ArrayLike) -> float:
    return float(compute_success_curve(overlaps).mean())
