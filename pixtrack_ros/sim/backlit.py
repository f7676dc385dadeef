"""A backlit plate with exact sizes, for testing the gauge. Points are complex, in millimeters."""

import cmath
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import ezdxf
import numpy as np

_SUPERSAMPLING = 3
_QUARTER_BULGE = 2**0.5 - 1


class Shape(NamedTuple):
    """An upright rectangle with round corners."""

    center: complex
    width: float
    height: float
    radius: float = 0.0

    def compute_distances(self, points: np.ndarray) -> np.ndarray:
        """Return the signed distances, which are negative inside."""
        x = abs(points.real - self.center.real) - (self.width / 2 - self.radius)
        y = abs(points.imag - self.center.imag) - (self.height / 2 - self.radius)
        return np.hypot(x.clip(0), y.clip(0)) + np.minimum(np.maximum(x, y), 0) - self.radius


def make_disc(center: complex, diameter: float) -> Shape:
    return Shape(center, diameter, diameter, diameter / 2)


OUTLINE = Shape(30 + 20j, 60, 40, 3)
HOLES = tuple(
    make_disc(center, diameter)
    for center, diameter in [
        (8 + 8j, 6),
        (52 + 8j, 4),
        (50 + 30j, 8),
        (10 + 32j, 2.5),
        (26 + 22j, 10),
        (38 + 10j, 3),
    ]
)


def make_document(
    outline: Shape = OUTLINE, holes: Sequence[Shape] = HOLES, unit: float = 1.0
) -> Any:
    """Return an ezdxf document without units. `unit` is in millimeters."""
    document = ezdxf.new(units=0)
    for center, width, height, radius in outline, *holes:
        if width == height == 2 * radius:
            document.modelspace().add_circle(
                (center.real / unit, center.imag / unit), radius / unit
            )
            continue
        x, y, rows = width / 2 - radius, height / 2 - radius, []
        for corner, direction in zip(
            (x + y * 1j, y * 1j - x, -x - y * 1j, x - y * 1j), (1, 1j, -1, -1j), strict=True
        ):
            start, end = ((center + corner + radius * direction * side) / unit for side in (1, 1j))
            rows += [(start.real, start.imag, _QUARTER_BULGE), (end.real, end.imag, 0)]
        document.modelspace().add_lwpolyline(rows, "xyb", close=True)
    return document


def make_view(
    size: tuple[int, int], pixel_size: float, angle: float = 0.0, shift: complex = 0j
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a telecentric map from pixels to the plate, whose center is `shift` px off center."""
    center, factor = complex(size[0] - 1, size[1] - 1) / 2 + shift, cmath.rect(pixel_size, angle)
    return lambda pixels: OUTLINE.center + factor * (pixels - center).conj()


def render_plate(
    view: Callable[[np.ndarray], np.ndarray],
    size: tuple[int, int],
    outline: Shape = OUTLINE,
    cuts: Sequence[Shape] = HOLES,
    blur: float = 0.7,
) -> np.ndarray:
    """Return the fraction of the light that reaches each pixel. `blur` is the lens's sigma."""
    x, y = ((np.arange(side * _SUPERSAMPLING) + 0.5) / _SUPERSAMPLING - 0.5 for side in size)
    points = view((x + 1j * y[:, None]).ravel()).astype(np.complex64).reshape(len(y), len(x))
    distances, cell_size = outline.compute_distances(points), abs(points[0, 1] - points[0, 0])
    for cut in cuts:
        is_near = abs(points - np.complex64(cut.center)) < cut.width + cut.height
        distances[is_near] = np.maximum(distances[is_near], -cut.compute_distances(points[is_near]))
    light = cv2.GaussianBlur(
        (0.5 + distances / cell_size).clip(0, 1), (0, 0), blur * _SUPERSAMPLING
    )
    return cv2.resize(light, size, interpolation=cv2.INTER_AREA)


def expose_image(light: np.ndarray, rng: np.random.Generator, gain: float = 1.0) -> np.ndarray:
    """Return uint8 with shot noise. The backlight reads 180 times `gain`."""
    signal = gain * (10 + 170 * light)
    noise = np.sqrt(1 + 0.02 * signal) * rng.standard_normal(signal.shape, np.float32)
    return np.rint(signal + noise).clip(0, 255).astype(np.uint8)
