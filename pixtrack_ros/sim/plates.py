"""Gray images of flat parts, for testing which parts a tracker accepts. Lengths are in pixels."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from pixtrack_ros.sim.parts import make_noise_texture
from pixtrack_ros.tracking.box import Box, make_centered_box

Point = tuple[float, float]
Polygon = tuple[Point, ...]
Table = Literal["plain", "grained", "perforated"]

TABLE_GRAY, PLATE_GRAY = 70, 190
SUPERSAMPLING = 4
_CANVAS_ORIGIN = np.full(2, 0.5 / SUPERSAMPLING - 0.5)
_FRACTION_BITS = 4  # Of the vertices that OpenCV draws.
_PERFORATION_PITCH, _PERFORATION_RADIUS = 14, 3.5


def make_disc(x: float, y: float, radius: float) -> Polygon:
    angles = np.linspace(0, math.tau, 48, endpoint=False)
    return tuple((x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles)


def make_rectangle(left: float, top: float, right: float, bottom: float) -> Polygon:
    return (left, top), (right, top), (right, bottom), (left, bottom)


class Mark(NamedTuple):
    polygon: Polygon
    gray: int = 40


@dataclass(frozen=True)
class Plate:
    """A part's design, in offsets from its origin."""

    outline: Polygon
    holes: tuple[Polygon, ...] = ()
    marks: tuple[Mark, ...] = ()
    gray: int = PLATE_GRAY
    chamfer_width: float = 0.0
    """Of a band inside the outline, with the mean gray level of the plate and the table."""
    serial_origin: Point | None = None
    """The bottom left of three digits, about 30x11 px, that depend on the piece's seed."""
    stain_count: int = 0
    burr_count: int = 0


class Piece(NamedTuple):
    """An instance of a plate, with its origin at `x`, `y`."""

    plate: Plate
    x: float = 100.0
    y: float = 80.0
    angle: float = 0.0
    scale_xy: tuple[float, float] = (1.0, 1.0)
    is_mirrored: bool = False
    seed: int = 0
    """Selects the serial number, the stains and the burrs."""

    def project_points(self, points: Sequence[Point] | np.ndarray) -> np.ndarray:
        """Return the image coordinates (n, 2) of offsets from the plate's origin."""
        cosine, sine = math.cos(self.angle), math.sin(self.angle)
        scaled = np.multiply(points, self.scale_xy) * (-1 if self.is_mirrored else 1, 1)
        return scaled @ np.array([(cosine, sine), (-sine, cosine)]) + (self.x, self.y)

    def compute_box(self, margin: float = 6.0) -> Box:
        """Return a box that contains the outline, and is centered on the origin."""
        offsets = self.project_points(self.plate.outline) - (self.x, self.y)
        width, height = (2 * (abs(offsets).max(axis=0) + margin)).tolist()
        return make_centered_box(self.x, self.y, width, height)


def render_pieces(
    *pieces: Piece,
    size: tuple[int, int] = (200, 160),
    table: Table = "plain",
    cover: Mark | None = None,
    shadow: Mark | None = None,
    contrast: float = 1.0,
    defocus_sigma: float = 0.0,
    motion: Point = (0.0, 0.0),
    noise_sigma: float = 1.5,
    seed: int = 0,
) -> np.ndarray:
    """Return a uint8 image of `size` (width, height). `seed` selects only the noise.

    `cover` and `shadow` are in image coordinates, and a shadow's `gray` is what it makes of 255.
    `contrast` is a gain about `TABLE_GRAY`. `motion` is the shift during the exposure.
    """
    canvas = _draw_table(table, size).copy()
    for piece in pieces:
        _draw_piece(canvas, piece)
    if cover:
        _fill_polygon(canvas, cover.polygon, cover.gray)
    image = cv2.resize(canvas, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    if shadow:
        light = np.full_like(canvas, 255)
        _fill_polygon(light, shadow.polygon, shadow.gray)
        image *= cv2.GaussianBlur(cv2.resize(light, size).astype(np.float32), (0, 0), 1.0) / 255
    if any(motion):
        image[:] = cv2.filter2D(image, -1, _make_motion_kernel(motion))
    blurred = cv2.GaussianBlur(image, (0, 0), math.hypot(0.6, defocus_sigma))
    noise = noise_sigma * np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    gray = TABLE_GRAY + contrast * (blurred - TABLE_GRAY) + noise
    return np.rint(gray).clip(0, 255).astype(np.uint8)


@functools.lru_cache(maxsize=8)
def _draw_table(table: Table, size: tuple[int, int]) -> np.ndarray:
    """The result is supersampled, and shared between calls."""
    gray = np.full(size[::-1], TABLE_GRAY, np.float32)
    if table == "grained":
        gray += 9 * make_noise_texture(np.random.default_rng(0), size, (14, 1.2))
    canvas = cv2.resize(gray, None, fx=SUPERSAMPLING, fy=SUPERSAMPLING).astype(np.uint8)
    if table == "perforated":
        for x in range(0, size[0] + _PERFORATION_PITCH, _PERFORATION_PITCH):
            for y in range(0, size[1] + _PERFORATION_PITCH, _PERFORATION_PITCH):
                _fill_polygon(canvas, make_disc(x, y, _PERFORATION_RADIUS), 10)
    return canvas


def _draw_piece(canvas: np.ndarray, piece: Piece) -> None:
    """Warp a texture, so that the rasterization error moves with the piece and biases no pose."""
    origin, *layers = draw_texture(piece.plate, piece.seed)
    texels = np.array([(0, 0), (1000, 0), (0, 1000)], np.float32)
    cells = (piece.project_points(texels / SUPERSAMPLING + origin) + 0.5) * SUPERSAMPLING - 0.5
    matrix = cv2.getAffineTransform(texels, cells.astype(np.float32))
    surface, alpha = (cv2.warpAffine(layer, matrix, canvas.shape[::-1]) for layer in layers)
    cv2.add(cv2.multiply(canvas, 255 - alpha, scale=1 / 255), surface, canvas)


def draw_texture(plate: Plate, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the offset of the first texel, the premultiplied gray levels, and the alpha."""
    outline, rng = np.array(plate.outline, float), np.random.default_rng(seed)
    origin = np.floor(outline.min(axis=0)) - 3
    width, height = (SUPERSAMPLING * (outline.max(axis=0) + 3 - origin)).astype(int)
    surface = np.full((height, width), plate.gray, np.uint8)
    alpha = np.zeros_like(surface)
    _fill_polygon(alpha, plate.outline, 255, origin)
    for index in rng.integers(len(outline), size=plate.burr_count):
        x, y = outline[index] + rng.uniform() * (outline[index - 1] - outline[index])
        _fill_polygon(alpha, make_disc(x, y, rng.uniform(1, 2)), 255, origin)
    for _ in range(plate.stain_count):
        x, y = rng.uniform(outline.min(axis=0), outline.max(axis=0))
        _fill_polygon(surface, make_disc(x, y, rng.uniform(3, 6)), round(0.85 * plate.gray), origin)
    if plate.chamfer_width:
        vertices, gray = _to_vertices(plate.outline, origin), (plate.gray + TABLE_GRAY) // 2
        thickness = round(2 * SUPERSAMPLING * plate.chamfer_width)
        cv2.polylines(surface, [vertices], True, gray, thickness, shift=_FRACTION_BITS)
    for mark in plate.marks:
        _fill_polygon(surface, mark.polygon, mark.gray, origin)
    if plate.serial_origin:
        for stroke in _make_digit_strokes(rng.integers(10, size=3).tolist(), plate.serial_origin):
            _fill_polygon(surface, stroke, 40, origin)
    for hole in plate.holes:
        _fill_polygon(alpha, hole, 0, origin)
    return origin, surface & alpha, alpha


def _make_digit_strokes(digits: list[int], origin: Point) -> list[Polygon]:
    """Return the rectangles of seven-segment digits."""
    segments = {
        (0, -11, 7, -9): "02356789",
        (0, -6.5, 7, -4.5): "2345689",
        (0, -2, 7, 0): "0235689",
        (0, -11, 2, -4.5): "045689",
        (5, -11, 7, -4.5): "01234789",
        (0, -6.5, 2, 0): "0268",
        (5, -6.5, 7, 0): "013456789",
    }
    return [
        tuple((origin[0] + 11 * index + x, origin[1] + y) for x, y in make_rectangle(*bounds))
        for index, digit in enumerate(digits)
        for bounds, members in segments.items()
        if str(digit) in members
    ]


def _make_motion_kernel(motion: Point) -> np.ndarray:
    """Return a centered line, so that the true pose is that of mid-exposure."""
    radius = math.ceil(math.hypot(*motion) / 2) + 1
    path = np.linspace(-0.5, 0.5, 8 * radius)[:, None, None] * np.array(motion)[:, None]
    weights = (1 - abs(np.arange(-radius, radius + 1) - path)).clip(0)
    return (weights[:, 1].T @ weights[:, 0] / len(path)).astype(np.float32)


def _fill_polygon(
    image: np.ndarray, polygon: Polygon, gray: int, origin: np.ndarray = _CANVAS_ORIGIN
) -> None:
    cv2.fillPoly(image, [_to_vertices(polygon, origin)], gray, shift=_FRACTION_BITS)


def _to_vertices(polygon: Polygon, origin: np.ndarray) -> np.ndarray:
    """`origin` is the center of the supersampled image's first pixel, in `polygon`'s frame."""
    return np.rint((np.array(polygon) - origin) * (SUPERSAMPLING << _FRACTION_BITS)).astype(
        np.int32
    )
