"""Correlate sparse features with a gradient field. `detect/proposals.py` defines the terms.

A field is (2, rows, columns): the x and the y components. A block is 2x2 of its cells.
"""

import cython
import numpy as np

# Of the highest bound at a peak. An angle with a lower one is not evaluated.
_MIN_ANGLE_BOUND = cython.declare(cython.float, 0.75)
# The fine stage ends after this many consecutive poses whose response is under this value.
_MAX_WEAK_COUNT = cython.declare(cython.int, 96)
_MIN_STRONG_RESPONSE = cython.declare(cython.float, 0.5)


def saturate_field(field: cython.float[:, :, ::1], half_saturation: cython.float) -> None:
    """Replace each gradient g with g / (|g| + `half_saturation`)."""
    if field.shape[0] != 2 or not half_saturation > 0:
        raise ValueError("field must have 2 components, and half_saturation must be positive")
    for y in range(field.shape[1]):
        for x in range(field.shape[2]):
            dx: cython.float = field[0, y, x]
            dy: cython.float = field[1, y, x]
            factor: cython.float = 1 / (sqrtf(dx * dx + dy * dy) + half_saturation)
            field[0, y, x], field[1, y, x] = dx * factor, dy * factor


def pool_projections(field: cython.float[:, :, ::1]) -> object:
    """Return the maximum projection of each block on eight directions, from -1..1 to 0..63.

    Entry [direction, y % 2, x % 2, y // 2, x // 2] is for the block whose first cell is (x, y). So
    a feature's values at every second position are consecutive in memory.
    """
    height, width = field.shape[1], field.shape[2]
    if field.shape[0] != 2 or height % 2 == 0 or width % 2 == 0 or width > 1024:
        raise ValueError("field must be (2, rows, columns), both odd, and columns under 1024")
    planes: cython.uchar[:, :, :, :, ::1] = np.empty((8, 2, 2, height // 2, width // 2), np.uint8)
    levels = cython.declare(cython.uchar[1024])
    previous = cython.declare(cython.uchar[1024])
    line = cython.declare(cython.uchar[1024])
    cosines = cython.declare(cython.float[4], [31.5, 22.27, 0, -22.27])
    sines = cython.declare(cython.float[4], [0, 22.27, 31.5, 22.27])
    for direction in range(4):
        cosine: cython.float = cosines[direction]
        sine: cython.float = sines[direction]
        for y in range(height):
            for x in range(width):
                previous[x] = levels[x]
                level: cython.float = cosine * field[0, y, x] + sine * field[1, y, x] + 32
                levels[x] = cython.cast(cython.int, level)
            for is_opposite in range(2 if y else 0):
                flip: cython.uchar = 63 * is_opposite  # 63 - level, as an exclusive or.
                for x in range(width):
                    line[x] = _max_level(previous[x] ^ flip, levels[x] ^ flip)
                plane, phase, row = direction + 4 * is_opposite, (y - 1) % 2, (y - 1) // 2
                for x in range(width // 2):
                    planes[plane, phase, 0, row, x] = _max_level(line[2 * x], line[2 * x + 1])
                for x in range(width // 2):
                    planes[plane, phase, 1, row, x] = _max_level(line[2 * x + 1], line[2 * x + 2])
    return planes.base


def sum_features(
    planes: cython.uchar[::1], starts: cython.int[:, ::1], length: cython.Py_ssize_t
) -> object:
    """Return (angles, `length`): 1/16 of the sum of the runs of `planes` from `starts`.

    `starts` is (angles, features). The sum of four levels fits in a byte, which doubles the speed.
    """
    angle_count, feature_count = starts.shape[0], starts.shape[1]
    if feature_count % 4 or feature_count > 64:
        raise ValueError("starts must have a multiple of 4 columns, and at most 64")
    _check_offsets(starts, 0, planes.shape[0] - length)
    bounds: cython.uchar[:, ::1] = np.empty((angle_count, length), np.uint8)
    sums = cython.declare(cython.ushort[2048])
    for first in range(0, length, 2048):
        size = min(length - first, 2048)
        for angle in range(angle_count):
            for i in range(size):
                sums[i] = 0
            for k in range(0, feature_count, 4):
                a: cython.Py_ssize_t = first + starts[angle, k]
                b: cython.Py_ssize_t = first + starts[angle, k + 1]
                c: cython.Py_ssize_t = first + starts[angle, k + 2]
                d: cython.Py_ssize_t = first + starts[angle, k + 3]
                for i in range(size):
                    total: cython.uchar = (
                        planes[a + i] + planes[b + i] + planes[c + i] + planes[d + i]
                    )
                    sums[i] += total
            for i in range(size):
                bounds[angle, first + i] = sums[i] >> 4
    return bounds.base


def refine_peaks(
    field: cython.float[:, :, ::1],
    offsets: cython.int[:, ::1],
    directions: cython.float[:, :, ::1],
    cells: cython.int[:, ::1],
    bounds: cython.float[:, ::1],
) -> list:
    """Return a list for each peak that is evaluated: of (response, cell, angle), by its maxima.

    Peak i has `bounds[i]` (angles), and covers the 4x4 cells from the flat index `cells[i, 0]`. At
    each angle, the features lie at the flat `offsets` (angles, n) from a cell, and point along
    `directions` (2, angles, n). The peaks must be sorted by descending bound.
    """
    angle_count, width = offsets.shape[0], field.shape[2]
    if directions.shape[1] != angle_count or directions.shape[2] != offsets.shape[1]:
        raise ValueError("directions must be (2, angles, n), for offsets (angles, n)")
    if field.shape[0] != 2 or directions.shape[0] != 2 or offsets.shape[1] > 256:
        raise ValueError("field and directions must have 2 components, and n must be at most 256")
    if cells.shape[1] != 1 or bounds.shape[0] != cells.shape[0] or bounds.shape[1] != angle_count:
        raise ValueError("cells must be (peaks, 1), and bounds (peaks, angles)")
    flat: cython.float[:, ::1] = np.reshape(field.base, (2, -1))
    max_offset = _check_offsets(offsets, 0, flat.shape[1])
    _check_offsets(cells, 0, flat.shape[1] - max_offset - 3 * width - 4)
    sums = cython.declare(cython.float[16])
    results, weak_count = [], 0
    for peak in range(cells.shape[0]):
        min_bound: cython.float = 0
        for angle in range(angle_count):
            min_bound = max(min_bound, _MIN_ANGLE_BOUND * bounds[peak, angle])
        poses = []
        for angle in range(angle_count):
            before, after = (angle + angle_count - 1) % angle_count, (angle + 1) % angle_count
            if bounds[peak, angle] < max(min_bound, bounds[peak, before], bounds[peak, after]):
                continue
            best: cython.float = -1e30
            best_index, best_angle = 0, angle
            for neighbor in range(min(angle_count, 3)):
                other = (before + neighbor) % angle_count
                _correlate_cells(flat, width, cells[peak, 0], offsets, directions, other, sums)
                for i in range(16):
                    if sums[i] > best:
                        best, best_index, best_angle = sums[i], i, other
            poses.append(
                (best, cells[peak, 0] + best_index // 4 * width + best_index % 4, best_angle)
            )
            weak_count = weak_count + 1 if best < _MIN_STRONG_RESPONSE else 0
        results.append(poses)
        if weak_count >= _MAX_WEAK_COUNT:
            break
    return results


@cython.cfunc
def _correlate_cells(
    field: cython.float[:, ::1],
    width: cython.Py_ssize_t,
    cell: cython.Py_ssize_t,
    offsets: cython.int[:, ::1],
    directions: cython.float[:, :, ::1],
    angle: cython.Py_ssize_t,
    responses: cython.p_float,
) -> cython.bint:
    """Fill `responses` for the 4x4 cells from `cell`. In two passes, each is vectorized."""
    terms = cython.declare(cython.float[4096])
    for k in range(offsets.shape[1]):
        u: cython.float = directions[0, angle, k]
        v: cython.float = directions[1, angle, k]
        for row in range(4):
            start: cython.Py_ssize_t = cell + offsets[angle, k] + row * width
            for i in range(4):
                terms[16 * k + 4 * row + i] = u * field[0, start + i] + v * field[1, start + i]
    sums = cython.declare(cython.float[16])
    for i in range(16):
        sums[i] = 0
    for k in range(offsets.shape[1]):
        for i in range(16):
            sums[i] += terms[16 * k + i]
    for i in range(16):
        responses[i] = sums[i]
    return True


@cython.cfunc
def _check_offsets(
    offsets: cython.int[:, ::1], low: cython.Py_ssize_t, high: cython.Py_ssize_t
) -> cython.Py_ssize_t:
    """Return the largest of `offsets`. Raise ValueError unless all are from `low` to `high`."""
    maximum: cython.Py_ssize_t = low
    for row in range(offsets.shape[0]):
        for column in range(offsets.shape[1]):
            if not low <= offsets[row, column] <= high:
                raise ValueError(f"an offset of {offsets[row, column]} is outside {low} to {high}")
            maximum = max(maximum, offsets[row, column])
    return maximum


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _max_level(first: cython.uchar, second: cython.uchar) -> cython.uchar:
    return first if first > second else second
