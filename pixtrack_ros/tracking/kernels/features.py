"""The locators' features: gradient orientations and mean colors of 3x3 cells, and color weights."""

import cython
import numpy as np

_MAX_NORMALIZED_MAGNITUDE = cython.declare(cython.float, 0.38)
# Gray levels per two pixels, summed over a cell. Normalization does not amplify weaker texture.
_GRADIENT_FLOOR = cython.declare(cython.float, 18.0)


def compute_features(patch: cython.uchar[:, :, ::1], taper: cython.float[:, ::1]) -> object:
    """Return (channels, rows, columns) for a gray or BGR `patch` with 3x3 pixels per `taper` cell.

    Six channels are orientations. Brightness follows, and for BGR red - green and blue - yellow.
    Each channel has its mean subtracted, and is then multiplied by `taper`.
    """
    row_count, column_count, color_count = taper.shape[0], taper.shape[1], patch.shape[2]
    if patch.shape[0] != 3 * row_count or patch.shape[1] != 3 * column_count:
        raise ValueError("patch must have three times the rows and columns of taper")
    if (color_count != 1 and color_count != 3) or min(row_count, column_count) < 2:
        raise ValueError("patch must have 1 or 3 channels, and taper must be at least 2x2")
    features: cython.float[:, :, ::1] = np.zeros(
        (6 + color_count, row_count, column_count), np.float32
    )
    gray: cython.float[:, ::1] = np.empty((3 * row_count, 3 * column_count), np.float32)
    _add_colors(patch, gray, features)
    _add_orientations(gray, features)
    _normalize_orientations(features)
    for channel in range(6 + color_count):
        mean: cython.float = 0
        for y in range(row_count):
            for x in range(column_count):
                mean += features[channel, y, x]
        mean /= row_count * column_count
        for y in range(row_count):
            for x in range(column_count):
                features[channel, y, x] = (features[channel, y, x] - mean) * taper[y, x]
    return features.base


def sum_likelihoods(
    bins: cython.ushort[:, ::1],
    likelihoods: cython.float[:, ::1],
    block_width: cython.Py_ssize_t,
    block_height: cython.Py_ssize_t,
) -> object:
    """Return, for each position of the first of 4x4 blocks, the sum over the blocks of one sample.

    That sample's value is `likelihoods` (bins, 16) at its entry of `bins`, and at its block.
    """
    height, width = bins.shape[0] - 3 * block_height, bins.shape[1] - 3 * block_width
    if min(block_width, block_height, height, width) < 1 or likelihoods.shape[1] != 16:
        raise ValueError("bins must hold 4x4 blocks, and likelihoods must have 16 columns")
    max_bin: cython.ushort = 0
    for y in range(bins.shape[0]):
        for x in range(bins.shape[1]):
            max_bin = max(max_bin, bins[y, x])
    if max_bin >= likelihoods.shape[0]:
        raise ValueError("likelihoods must have a row for each value in bins")
    sums: cython.float[:, ::1] = np.zeros((height, width), np.float32)
    for y in range(height):
        for block_row in range(4):
            row = y + block_row * block_height
            for x in range(width):
                total: cython.float = 0
                for column in range(4):
                    total += likelihoods[
                        bins[row, x + column * block_width], 4 * block_row + column
                    ]
                sums[y, x] += total
    return sums.base


@cython.cfunc
def _add_colors(
    patch: cython.uchar[:, :, ::1], gray: cython.float[:, ::1], features: cython.float[:, :, ::1]
) -> cython.bint:
    """Fill `gray`, and add each cell's mean color over 128 to the channels from 6."""
    last = patch.shape[2] - 1
    for y in range(gray.shape[0]):
        for column in range(features.shape[2]):
            blue: cython.float = 0
            green: cython.float = 0
            red: cython.float = 0
            for x in range(3 * column, 3 * column + 3):
                b: cython.float = patch[y, x, 0]
                g: cython.float = patch[y, x, last // 2]
                r: cython.float = patch[y, x, last]
                gray[y, x] = 0.114 * b + 0.587 * g + 0.299 * r
                blue, green, red = blue + b, green + g, red + r
            features[6, y // 3, column] += (blue + green + red) * (1.0 / (6 * 9 * 128))
            if last:
                features[7, y // 3, column] += (red - green) * (1.0 / (9 * 128))
                features[8, y // 3, column] += (blue - 0.5 * (green + red)) * (1.0 / (9 * 128))
    return True


@cython.cfunc
def _add_orientations(gray: cython.float[:, ::1], features: cython.float[:, :, ::1]) -> cython.bint:
    """Add each gradient's magnitude to the two nearest of six orientations in 180°.

    At an angle α from an orientation, the weight is |g|·(1 - 2·|sin α|), which is nearly linear in
    α and zero at 30°. That needs no arctangent and no branch, so it is vectorized.
    """
    height, width = gray.shape[0], gray.shape[1]
    work: cython.float[:, ::1] = np.zeros((9, width), np.float32)  # Six sums, dx, dy and |g|.
    normals = cython.declare(cython.float[12])
    for channel in range(6):
        normals[channel], normals[6 + channel] = -sin(channel * M_PI / 6), cos(channel * M_PI / 6)
    for y in range(height):
        above, below = (y - 1, y + 1) if 0 < y < height - 1 else (y, y)
        for x in range(1, width - 1):
            work[6, x] = gray[y, x + 1] - gray[y, x - 1]
        for x in range(width):
            dy: cython.float = gray[below, x] - gray[above, x]
            work[7, x], work[8, x] = dy, sqrtf(work[6, x] * work[6, x] + dy * dy)
        for channel in range(6):
            u: cython.float = 2 * normals[channel]
            v: cython.float = 2 * normals[6 + channel]
            for x in range(width):
                weight: cython.float = work[8, x] - fabsf(u * work[6, x] + v * work[7, x])
                work[channel, x] += weight if weight > 0 else 0
            if y % 3 == 2:
                for x in range(width // 3):
                    total: cython.float = work[channel, 3 * x] + work[channel, 3 * x + 1]
                    features[channel, y // 3, x] = total + work[channel, 3 * x + 2]
                for x in range(width):
                    work[channel, x] = 0
    return True


@cython.cfunc
def _normalize_orientations(features: cython.float[:, :, ::1]) -> cython.bint:
    """Divide the first six channels by their norm, averaged over 3x3 cells, and clip them."""
    row_count, column_count = features.shape[1], features.shape[2]
    energies: cython.float[:, ::1] = np.zeros((row_count, column_count + 2), np.float32)
    factors: cython.float[::1] = np.empty(column_count, np.float32)
    for y in range(row_count):
        for channel in range(6):
            for x in range(column_count):
                energies[y, x + 1] += features[channel, y, x] * features[channel, y, x]
        energies[y, 0], energies[y, column_count + 1] = (
            energies[y, 2],
            energies[y, column_count - 1],
        )
    for y in range(row_count):
        above, below = y - 1 if y else 1, y + 1 if y + 1 < row_count else y - 1
        for x in range(column_count):
            total: cython.float = 0
            for column in range(x, x + 3):
                total += energies[above, column] + energies[y, column] + energies[below, column]
            factors[x] = 1 / sqrtf(total * (1.0 / 9) + _GRADIENT_FLOOR * _GRADIENT_FLOOR)
        for channel in range(6):
            for x in range(column_count):
                value: cython.float = features[channel, y, x] * factors[x]
                features[channel, y, x] = min(value, _MAX_NORMALIZED_MAGNITUDE)
    return True
