"""Boxes: `(x, y, w, h)` in pixels, with pixel centers at integer coordinates."""

import math
from typing import Any

from pixtrack_ros.errors import SettingError, TargetError
from pixtrack_ros.settings.schema import parse_numbers, split_list

Box = tuple[float, float, float, float]

MIN_BOX_SIDE = 8
MAX_BOX_SIDE = 8192
_MIN_VISIBLE_FRACTION = 0.75


def parse_box(value: Any) -> Box:
    """Parse a sequence of four numbers, or the text `x,y,w,h`. Raises SettingError."""
    x, y, width, height = parse_numbers(value, [4], "a box is four numbers x,y,w,h")
    if not all(map(math.isfinite, (x, y, width, height))):
        raise SettingError(f"a box needs finite numbers, not {value!r}")
    return x, y, width, height


def parse_optional_box(value: Any) -> Box | None:
    return parse_box(value) if value is not None and split_list(value) else None


def check_box(box: Box, image_size: tuple[int, int]) -> None:
    """Raise TargetError unless `box` has a supported size and lies mostly inside the image."""
    x, y, width, height = box
    image_width, image_height = image_size
    name = f"box {x:g},{y:g},{width:g},{height:g}"
    if min(width, height) < MIN_BOX_SIDE:
        raise TargetError(f"{name} is too small: each side needs at least {MIN_BOX_SIDE} px")
    if max(width, height) > MAX_BOX_SIDE:
        raise TargetError(f"{name} is too large: a side may have at most {MAX_BOX_SIDE} px")
    visible_width = min(x + width, image_width) - max(x, 0)
    visible_height = min(y + height, image_height) - max(y, 0)
    if (
        min(visible_width, visible_height) < MIN_BOX_SIDE
        or visible_width * visible_height < _MIN_VISIBLE_FRACTION * width * height
    ):
        raise TargetError(
            f"{name} lies outside the {image_width}x{image_height} image: "
            f"at least {_MIN_VISIBLE_FRACTION:.0%} of its area must be inside"
        )


def get_box_center(box: Box) -> tuple[float, float]:
    x, y, width, height = box
    return x + (width - 1) / 2, y + (height - 1) / 2


def make_centered_box(x: float, y: float, width: float, height: float) -> Box:
    return float(x - (width - 1) / 2), float(y - (height - 1) / 2), float(width), float(height)
