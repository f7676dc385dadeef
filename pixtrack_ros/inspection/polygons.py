"""Closed polygons, whose vertices are complex."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.tracking.drawing import compute_area


class Circle(NamedTuple):
    center: complex
    radius: float

    def make_vertices(self, count: int = 64) -> np.ndarray:
        return self.center + self.radius * np.exp(1j * math.tau / count * np.arange(count))


class Groups:
    """Divides an array into consecutive groups, one for each contour."""

    def __init__(self, counts: np.ndarray) -> None:
        self.counts, ends = counts, counts.cumsum()
        self.starts = ends - counts
        self.slices = list(map(slice, self.starts.tolist(), ends.tolist()))
        self.indices = np.arange(len(counts)).repeat(counts)
        """The group of each element."""

    def compute_sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        return self.compute_sums(values) / self.counts


def to_rows(points: np.ndarray) -> np.ndarray:
    """Return (n, 2)."""
    return np.ascontiguousarray(points, complex).view(float).reshape(-1, 2)


def to_complex(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows, float).view(complex).ravel()


def shift_cyclic(values: np.ndarray, count: int) -> np.ndarray:
    """Return `np.roll(values, -count)`, in a fifth of its time."""
    return np.concatenate([values[count:], values[:count]])


def orient_counterclockwise(vertices: np.ndarray) -> np.ndarray:
    return vertices if compute_area(vertices) > 0 else vertices[::-1].copy()


def compute_centroid(vertices: np.ndarray) -> complex:
    starts = vertices - vertices[0]
    ends = shift_cyclic(starts, 1)
    areas = (starts.conj() * ends).imag
    return complex(vertices[0] + (starts + ends) @ areas / (3 * areas.sum() or 1))


def compute_size(points: np.ndarray) -> complex:
    """Return the bounding box's width + i·height."""
    return complex(np.ptp(points.real), np.ptp(points.imag))


def compute_normals(vertices: np.ndarray) -> np.ndarray:
    """Return unit vectors, which point outward for a counterclockwise polygon."""
    return to_normals(shift_cyclic(vertices, 1) - shift_cyclic(vertices, -1))


def to_normals(chords: np.ndarray) -> np.ndarray:
    return chords * (-1j / (abs(chords) + 1e-30))


def resample_polygon(vertices: np.ndarray, max_spacing: float) -> tuple[np.ndarray, float]:
    """Return at least 16 points at equal distances along the polygon, and that distance."""
    closed = np.append(vertices, vertices[0])
    distances = np.append(0, np.cumsum(abs(np.diff(closed))))
    count = max(math.ceil(distances[-1] / max_spacing), 16)
    spacing = float(distances[-1] / count)
    return np.interp(spacing * np.arange(count), distances, closed), spacing


def fit_circle(points: np.ndarray) -> Circle:
    """Kåsa's algebraic fit: |z|² = 2·Re(c̄·z) + r² − |c|²."""
    mean = points.mean()
    offsets = points - mean
    design = np.column_stack([2 * to_rows(offsets), np.full(len(points), abs(offsets).mean())])
    center = mean + complex(*np.linalg.lstsq(design, abs(offsets) ** 2, rcond=None)[0][:2])
    return Circle(complex(center), float(abs(points - center).mean()))


def contains_points(vertices: np.ndarray, points: np.ndarray) -> bool:
    """Whether every one of `points` is strictly inside the polygon."""
    polygon = to_rows(vertices - vertices[0]).astype(np.float32)
    rows = to_rows(points - vertices[0]).tolist()
    return all(cv2.pointPolygonTest(polygon, tuple(row), False) > 0 for row in rows)
