"""Convert the page's drawing to a box and a mask. On the page, pixel n spans [n, n + 1)."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from pixtrack_ros.errors import RequestError

PixelBox = tuple[int, int, int, int]
_MAX_POINT_COUNT = 5000
_MIN_RADIUS, _MAX_RADIUS = 0.5, 1000
_MAX_COORDINATE = 1e5
_MAX_PAINTED_PIXELS = 2e9  # Of all strokes together: about one second of rasterization.
_FRACTION_BITS = 4


def parse_box(value: Any, image_size: tuple[int, int]) -> PixelBox:
    """Raises RequestError unless `value` is `[x, y, width, height]`, inside the image."""
    if not (isinstance(value, list) and [type(number) for number in value] == [int] * 4):
        raise RequestError("a box must be four integers")
    x, y, width, height = value
    image_width, image_height = image_size
    if not (0 <= x < x + width <= image_width and 0 <= y < y + height <= image_height):
        raise RequestError(
            f"the box is not inside the {image_width}x{image_height} image: draw it again"
        )
    return x, y, width, height


def draw_mask(
    drawing: Mapping[str, Any], box: PixelBox, image_size: tuple[int, int]
) -> np.ndarray | None:
    """Return the box or ellipse minus the strokes, or None for a plain box. Raises RequestError."""
    strokes = _parse_strokes(drawing.get("strokes", []))
    if not (strokes or drawing.get("ellipse")):
        return None
    (x, y, width, height), mask = box, np.zeros(image_size[::-1], np.uint8)
    # Of the pixel centers, normalized to [-1, 1] across the box.
    x_squared, y_squared = (
        np.square((np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1)
        for side in (width, height)
    )
    is_inside = y_squared[:, None] + x_squared <= 1 if drawing.get("ellipse") else True
    mask[y : y + height, x : x + width] = is_inside
    for radius, points in strokes:
        # The first point is repeated, so that a single point draws a disk.
        vertices = np.vstack([points[:1], points]) - 0.5
        polyline = np.rint(vertices * 2**_FRACTION_BITS).astype(np.int32)
        cv2.polylines(mask, [polyline], False, (0,), round(2 * radius), cv2.LINE_8, _FRACTION_BITS)
    return mask * 255


def _parse_strokes(value: Any) -> list[tuple[float, np.ndarray]]:
    try:
        strokes = [(float(stroke["radius"]), np.array(stroke["points"], float)) for stroke in value]
    except (TypeError, KeyError, ValueError, OverflowError):
        raise RequestError("a stroke must have a radius and a list of points") from None
    painted_pixels = 0.0
    for radius, points in strokes:
        has_valid_points = points.shape[1:] == (2,) and (abs(points) < _MAX_COORDINATE).all()
        if not (_MIN_RADIUS <= radius <= _MAX_RADIUS and has_valid_points):
            raise RequestError(
                f"a stroke needs a radius from {_MIN_RADIUS} to {_MAX_RADIUS} px, "
                f"and x,y points within {_MAX_COORDINATE:.0f} px of the origin"
            )
        length = abs(np.diff(points, axis=0)).sum()
        painted_pixels += 2 * radius * (length + 2 * radius * len(points))
    point_count = sum(len(points) for _, points in strokes)
    if painted_pixels > _MAX_PAINTED_PIXELS or point_count > _MAX_POINT_COUNT:
        raise RequestError("the strokes are too long or too many: use fewer strokes")
    return strokes
