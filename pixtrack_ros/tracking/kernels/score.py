"""Gradient fields on a grid of cells. `verify/appearance.py` defines the terms.

A field is (2, rows, columns): the x and the y components.
"""

import cython
import numpy as np


def compute_gradients(values: cython.float[:, ::1], mask: cython.float[:, ::1]) -> object:
    """Return the Sobel field of `values`, which exceeds `mask` by one cell all round, times it."""
    row_count, column_count = mask.shape[0], mask.shape[1]
    if values.shape[0] != row_count + 2 or values.shape[1] != column_count + 2:
        raise ValueError("values must have two rows and two columns more than mask")
    field: cython.float[:, :, ::1] = np.empty((2, row_count, column_count), np.float32)
    for y in range(row_count):
        for x in range(column_count):
            diagonal: cython.float = values[y + 2, x + 2] - values[y, x]
            antidiagonal: cython.float = values[y, x + 2] - values[y + 2, x]
            dx: cython.float = values[y + 1, x + 2] - values[y + 1, x]
            dy: cython.float = values[y + 2, x + 1] - values[y, x + 1]
            field[0, y, x] = 0.125 * mask[y, x] * (diagonal + antidiagonal + 2 * dx)
            field[1, y, x] = 0.125 * mask[y, x] * (diagonal - antidiagonal + 2 * dy)
    return field.base


def saturate_gradients(
    field: cython.float[:, :, ::1],
    cell_weights: cython.float[:, ::1],
    min_gain: cython.float,
    half_saturation: cython.float,
) -> object:
    """Return g·|g| / (|g|² + k²), where g = `field` / (Σ `cell_weights`·|field| + `min_gain`)."""
    row_count, column_count = cell_weights.shape[0], cell_weights.shape[1]
    _check_field(field, row_count, column_count)
    saturated: cython.float[:, :, ::1] = np.empty((2, row_count, column_count), np.float32)
    gain: cython.float = min_gain
    for y in range(row_count):
        for x in range(column_count):
            dx: cython.float = field[0, y, x]
            dy: cython.float = field[1, y, x]
            magnitude: cython.float = sqrtf(dx * dx + dy * dy)
            saturated[0, y, x] = magnitude
            gain += cell_weights[y, x] * magnitude
    inverse_gain: cython.float = 1 / gain
    for y in range(row_count):
        for x in range(column_count):
            magnitude = saturated[0, y, x] * inverse_gain
            factor: cython.float = magnitude / (
                magnitude * magnitude + half_saturation * half_saturation
            )
            dx, dy = field[0, y, x] * inverse_gain, field[1, y, x] * inverse_gain
            saturated[0, y, x], saturated[1, y, x] = dx * factor, dy * factor
    return saturated.base


@cython.cfunc
def _check_field(
    field: cython.float[:, :, ::1], row_count: cython.Py_ssize_t, column_count: cython.Py_ssize_t
) -> cython.bint:
    if field.shape[0] != 2 or field.shape[1] != row_count or field.shape[2] != column_count:
        raise ValueError(f"a field must be (2, {row_count}, {column_count})")
    return True
