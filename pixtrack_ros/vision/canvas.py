"""A resized frame to draw on, in the camera's pixel coordinates."""

import textwrap
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pixtrack_ros.tracking.box import Box, get_box_center
from pixtrack_ros.tracking.estimate import Estimate
from pixtrack_ros.tracking.image.frame import Frame

Color = tuple[int, int, int]
"""BGR."""

TEXT_COLOR = (255, 255, 255)
_MIN_WIDTH, _MIN_HEIGHT = 320, 160  # Pixels that the caption needs.
_MAX_MESSAGE_LINES = 5
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FRACTION_BITS = 4
_UNIT_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2
_DOT_SEGMENT = np.array([(-6, -6), (6, 6)], np.int32)  # OpenCV omits a zero-length line.
_CROSS_ARMS = np.array([[(-0.08, 0), (0.5, 0)], [(0, -0.08), (0, 0.08)]])


def to_image_pixel(
    x: float, y: float, image_size: tuple[int, int], max_width: int
) -> tuple[float, float]:
    """Convert the point `(x, y)` of an annotated image to camera pixel coordinates."""
    width, height = image_size
    display_width, display_height = _compute_display_size(image_size, max_width)
    return (x + 0.5) * width / display_width - 0.5, (y + 0.5) * height / display_height - 0.5


def _compute_display_size(image_size: tuple[int, int], max_width: int) -> tuple[int, int]:
    width, height = image_size
    zoom = min(max(width, _MIN_WIDTH) / width, max_width / width, 2 * max_width / height)
    return max(round(width * zoom), 1), max(round(height * zoom), 1)


def to_bgr8(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype != np.uint8:
        # Percentiles, so that a few hot pixels do not compress the contrast.
        low, high = np.percentile(pixels[::4, ::4], (0.1, 99.9))
        stretched = (pixels.astype(np.float32) - low) * (255 / max(high - low, 1e-20))
        pixels = np.clip(stretched, 0, 255).astype(np.uint8)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels


class Canvas:
    """The resized frame, whose drawing methods take camera pixel coordinates."""

    def __init__(self, frame: Frame, max_width: int) -> None:
        width, height = _compute_display_size(frame.size, max_width)
        image = to_bgr8(cv2.resize(frame.read_all(), (width, height)))
        padding_y, padding_x = (
            max(_MIN_HEIGHT - height, 0),
            max(min(_MIN_WIDTH, max_width) - width, 0),
        )
        self.pixels = cv2.copyMakeBorder(image, 0, padding_y, 0, padding_x, cv2.BORDER_CONSTANT)
        self._zoom = np.divide((width, height), frame.size)
        self._stroke_scale = max(self.pixels.shape[1] / 640, 0.75)

    def draw_polyline(self, points: ArrayLike, color: Color, weight: int = 1) -> None:
        if len(vertices := self._to_fixed_point(points)) > 1:
            self._draw_strokes([vertices], color, weight)

    def draw_points(self, points: np.ndarray, color: Color, weight: int = 1) -> None:
        strokes = self._to_fixed_point(points)[:, None] + _DOT_SEGMENT
        self._draw_strokes(list(strokes), color, weight)

    def draw_rectangle(self, box: Box, color: Color) -> None:
        self.draw_polyline(_UNIT_SQUARE * box[2:] + get_box_center(box), color)

    def draw_outline(
        self, estimate: Estimate, size: tuple[float, float], color: Color, label: str = ""
    ) -> None:
        """Draw the warped template box, and a cross whose long arm points along its x axis."""
        self.draw_polyline(estimate.project_offsets(_UNIT_SQUARE * size), color)
        for arm in _CROSS_ARMS:
            self.draw_polyline(estimate.project_offsets(arm * size), color)
        self.draw_label(label, estimate.box[:2], color)

    def draw_contours(
        self, estimate: Estimate, contours: Sequence[np.ndarray], color: Color
    ) -> None:
        """Draw `contours`, whose points are offsets from the taught box's center, warped."""
        if contours:
            vertices = self._to_fixed_point(estimate.project_offsets(np.concatenate(contours)))
            ends = np.cumsum([len(contour) for contour in contours])
            self._draw_strokes(np.split(vertices, ends[:-1]), color, 2)

    def draw_label(self, label: str, position: ArrayLike, color: Color) -> None:
        """Draw `label` above and to the right of `position`."""
        x, y = (self._to_fixed_point(position)[0] >> _FRACTION_BITS).tolist()
        cv2.putText(
            self.pixels, label, (x, y - 4), _FONT, 0.55 * self._stroke_scale, color, 1, cv2.LINE_AA
        )

    def draw_caption(self, lines: list[tuple[str, Color]], message: str) -> None:
        """Draw `lines` and the wrapped `message` on a darkened band at the bottom."""
        height, width = self.pixels.shape[:2]
        font_scale, thickness = 0.55 * self._stroke_scale, round(self._stroke_scale)
        margin, spacing = round(7 * self._stroke_scale), round(21 * self._stroke_scale)
        if message:
            text_width = max(cv2.getTextSize(message, _FONT, font_scale, thickness)[0][0], 1)
            column_count = max(int(0.92 * len(message) * (width - 2 * margin) / text_width), 8)
            wrapped = textwrap.wrap(message, column_count, max_lines=_MAX_MESSAGE_LINES)
            lines += [(line, TEXT_COLOR) for line in wrapped]
        top = max(height - spacing * len(lines) - margin, 0)
        self.pixels[top:] = self.pixels[top:] // 4
        for row, (text, color) in enumerate(lines, start=1):
            origin = margin, top + row * spacing - margin // 3
            cv2.putText(self.pixels, text, origin, _FONT, font_scale, color, thickness, cv2.LINE_AA)

    def _to_fixed_point(self, points: ArrayLike) -> np.ndarray:
        scaled = np.clip((np.reshape(points, (-1, 2)) + 0.5) * self._zoom - 0.5, -3e4, 3e4)
        return np.rint(scaled * 2**_FRACTION_BITS).astype(np.int32)

    def _draw_strokes(self, lines: list[np.ndarray], color: Color, weight: int) -> None:
        thickness = round(weight * self._stroke_scale)
        cv2.polylines(self.pixels, lines, False, color, thickness, cv2.LINE_AA, _FRACTION_BITS)
