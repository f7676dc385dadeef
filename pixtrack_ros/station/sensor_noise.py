"""Detect sensor noise in a single image, to distinguish a camera from a noise-free simulator.

Noise covers the whole image, whereas a rendered scene has smooth regions. JPEG replaces weak
noise with steps between its blocks, so such steps count as noise too.
"""

import math

import numpy as np

from pixtrack_ros.tracking.image.frame import Frame, to_gray

_BLOCK_SIZE = 8  # Side of a JPEG block, in pixels.
_TILE_SIZE = 2 * _BLOCK_SIZE
_GRID_SIZE = 16  # Tiles along each side of the image.
_MIN_TILE_COUNT = 16
_MIN_NOISE_SIGMA = 0.45 / 255  # Of the white level. Rounding to 8 bits gives about 0.3 / 255.
_MIN_NOISY_FRACTION = 0.75


def has_sensor_noise(frame: Frame) -> bool:
    """Reads at most 256 tiles of 16x16 pixels, whatever the image's size."""
    tiles = _sample_tiles(frame)
    if len(tiles) < _MIN_TILE_COUNT:
        return False
    white_level = 255.0 if tiles.dtype == np.uint8 else float(np.abs(tiles).max())
    means = tiles.mean(axis=(1, 2))
    # Saturated tiles have no noise, and uniform black ones are padding or clipped.
    tiles = tiles[(means > white_level / 255) & (means < white_level * 254 / 255)].astype(float)
    if len(tiles) < _MIN_TILE_COUNT:
        return False
    # The mixed second difference cancels smooth shading, and the median ignores edges.
    residuals = np.abs(np.diff(np.diff(tiles, 2, axis=1), 2, axis=2))
    sigmas = np.median(residuals, axis=(1, 2)) / (6 * 0.6745)  # The kernel's norm, and the MAD.
    # Without JPEG, up to half of the tiles are blocky by chance. This is four sigma above that.
    min_blocky_fraction = 0.5 + 2 / math.sqrt(len(tiles))
    return bool(
        np.mean(sigmas > _MIN_NOISE_SIGMA * white_level) > _MIN_NOISY_FRACTION
        or _compute_blocky_fraction(tiles) > min_blocky_fraction
    )


def _sample_tiles(frame: Frame) -> np.ndarray:
    """Return gray tiles (n, 16, 16) that do not overlap, each aligned with 2x2 JPEG blocks."""
    x_origins, y_origins = (
        _TILE_SIZE * np.linspace(0, count - 1, min(count, _GRID_SIZE)).astype(int)
        for count in (side // _TILE_SIZE for side in frame.size)
    )
    return np.array(
        [
            to_gray(frame.read_region(x, y, x + _TILE_SIZE, y + _TILE_SIZE))
            for y in y_origins.tolist()
            for x in x_origins.tolist()
        ]
    )


def _compute_blocky_fraction(tiles: np.ndarray) -> float:
    """Return the fraction of tiles with larger steps between their blocks than inside them."""
    # Index i is the third difference centered between pixels i + 1 and i + 2.
    steps = np.abs(np.diff(tiles, 3, axis=1)).mean(axis=2)
    steps += np.abs(np.diff(tiles, 3, axis=2)).mean(axis=1)
    border_index = _BLOCK_SIZE - 2
    interior_steps = steps[:, [border_index - 4, border_index + 4]].mean(axis=1)
    return float(np.mean(steps[:, border_index] > interior_steps))
