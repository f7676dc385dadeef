"""Sample a frame around a warp, at a cost independent of the frame's size, and find peaks."""

import cv2
import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.pyramid import MIN_REGION_SIDE, Region
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.warps import bound_box

Size = tuple[float, float]
"""Width and height."""

_INVERSE_LINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def compute_bounds(frame: Frame, warp: Warp, extent: Size, margin_px: float) -> Region:
    """Return the region of `frame` that bounds a box of `extent` template pixels at `warp`.

    It has at least MIN_REGION_SIDE rows and columns.
    """
    return bound_box(warp, extent, margin_px, frame.size, MIN_REGION_SIDE)


def sample_patch(frame: Frame, warp: Warp, extent: Size, patch_size: tuple[int, int]) -> np.ndarray:
    """Resample a box of `extent` template pixels at `warp` to `patch_size` (width, height)."""
    left, top, right, bottom = compute_bounds(frame, warp, extent, 1)
    (a, b, x), (c, d, y) = warp.to_rows()
    pitch_x, pitch_y = extent[0] / patch_size[0], extent[1] / patch_size[1]
    u, v = (pitch_x - extent[0]) / 2, (pitch_y - extent[1]) / 2  # The first sample's offset.
    x_row = a * pitch_x, b * pitch_y, x - left + a * u + b * v
    y_row = c * pitch_x, d * pitch_y, y - top + c * u + d * v
    pixels, matrix = frame.read_region(left, top, right, bottom), np.array((x_row, y_row))
    return cv2.warpAffine(pixels, matrix, patch_size, None, _INVERSE_LINEAR, cv2.BORDER_REPLICATE)


def interpolate_peak(before: float, peak: float, after: float) -> float:
    """Return where in [-1, 1] the parabola through the values at -1, 0 and 1 is highest."""
    curvature = 2 * peak - before - after
    if curvature <= 1e-9:
        return float(np.sign(after - before))
    return max(-1.0, min(1.0, float((after - before) / (2 * curvature))))


def find_peak(response: np.ndarray) -> tuple[float, float, float]:
    """Return the maximum's interpolated column and row, and its value."""
    _, value, _, (column, row) = cv2.minMaxLoc(response)
    x, y = float(column), float(row)
    if 0 < column < response.shape[1] - 1:
        x += interpolate_peak(*response[row, column - 1 : column + 2].tolist())
    if 0 < row < response.shape[0] - 1:
        y += interpolate_peak(*response[row - 1 : row + 2, column].tolist())
    return x, y, value
