"""The scalar arithmetic of a warp, which is a tuple of the fields of `image.warp.Warp`."""

import cython
import numpy as np


def compute_rows(warp: object) -> object:
    """Return the 2x3 affine matrix, as tuples."""
    m = cython.declare(cython.double[4])
    _fill_matrix(warp, m)
    return (m[0], m[1], warp[0]), (m[2], m[3], warp[1])


def decompose_matrix(
    a: cython.double, b: cython.double, c: cython.double, d: cython.double
) -> object:
    """Return the scale, angle, stretch and skew of [[a, b], [c, d]], which has no reflection."""
    scale: cython.double = sqrt(max(a * d - b * c, 1e-12))
    angle: cython.double = atan2(c - b, a + d)
    cosine: cython.double = cos(angle) / scale
    sine: cython.double = sin(angle) / scale
    return scale, angle, (cosine * (a - d) + sine * (b + c)) / 2, cosine * b + sine * d


def make_polynomial(warp: object) -> object:
    """Return the 2x6 matrix that maps monomials to pixels."""
    polynomial: cython.double[:, ::1] = np.empty((2, 6))
    fill_polynomial(warp, 0, 0, 1, cython.address(polynomial[0, 0]))
    return polynomial.base


def fill_polynomial(
    warp: object,
    origin_x: cython.double,
    origin_y: cython.double,
    stride: cython.double,
    polynomial: cython.p_double,
) -> cython.bint:
    """Fill 12 entries with the rows of `make_polynomial`, minus the origin and over `stride`."""
    m = cython.declare(cython.double[4])
    _fill_matrix(warp, m)
    px: cython.double
    py: cython.double
    bx: cython.double
    by: cython.double
    px, py, bx, by = warp[6]
    for axis in range(2):
        center: cython.double = warp[axis]
        a: cython.double = m[2 * axis] / stride
        b: cython.double = m[2 * axis + 1] / stride
        row: cython.p_double = polynomial + 6 * axis
        row[0], row[1], row[2] = (center - (origin_y if axis else origin_x)) / stride, a, b
        row[3], row[4], row[5] = a * (px + bx) + b * by, a * py + b * px, a * bx + b * (py + by)
    return True


def bound_box(
    warp: object, extent: object, margin: cython.double, image_size: object, min_side: cython.double
) -> object:
    """Return the left, top, right and bottom of a box of `extent` at `warp`, within the image."""
    m = cython.declare(cython.double[4])
    _fill_matrix(warp, m)
    width: cython.double = extent[0]
    height: cython.double = extent[1]
    region = cython.declare(cython.int[4])
    for axis in range(2):
        center: cython.double = warp[axis]
        length: cython.double = image_size[axis]
        radius: cython.double = (fabs(m[2 * axis]) * width + fabs(m[2 * axis + 1]) * height) / 2
        start: cython.double = min(max(0.0, floor(center - radius - margin)), length - min_side)
        end: cython.double = max(start + min_side, min(ceil(center + radius + margin) + 1, length))
        region[axis], region[2 + axis] = (
            cython.cast(cython.int, start),
            cython.cast(cython.int, end),
        )
    return region[0], region[1], region[2], region[3]


def compose_update(warp: object, update: cython.double[::1], radius: cython.double) -> object:
    """Return the fields of `warp` composed with `update`, which `fit/solver.py` defines."""
    if update.shape[0] != 10:
        raise ValueError("update must have 10 entries")
    m = cython.declare(cython.double[4])
    _fill_matrix(warp, m)
    e: cython.double = 1 + (update[2] + update[4]) / radius
    f: cython.double = (update[5] - update[3]) / radius
    g: cython.double = (update[5] + update[3]) / radius
    h: cython.double = 1 + (update[2] - update[4]) / radius
    x = warp[0] + (m[0] * update[0] + m[1] * update[1])
    y = warp[1] + (m[2] * update[0] + m[3] * update[1])
    scale, angle, stretch, skew = decompose_matrix(
        m[0] * e + m[1] * g, m[0] * f + m[1] * h, m[2] * e + m[3] * g, m[2] * f + m[3] * h
    )
    bend = tuple([warp[6][i] + update[6 + i] / (radius * radius) for i in range(4)])
    return x, y, scale, angle, stretch, skew, bend


def transform_covariance(
    warp: object, covariance: cython.double[:, ::1], radius: cython.double
) -> object:
    """Convert a 4x4 covariance from the pose parameters to image x, y, scale and angle."""
    if covariance.shape[0] != 4 or covariance.shape[1] != 4:
        raise ValueError("covariance must be 4x4")
    m = cython.declare(cython.double[4])
    _fill_matrix(warp, m)
    scale: cython.double = warp[2]
    jacobian = cython.declare(cython.double[16])
    for i in range(16):
        jacobian[i] = 0
    jacobian[0], jacobian[1], jacobian[4], jacobian[5] = m[0], m[1], m[2], m[3]
    jacobian[10], jacobian[15] = scale / radius, 1 / radius
    result: cython.double[:, ::1] = np.empty((4, 4))
    for i in range(4):
        for j in range(i + 1):
            total: cython.double = 0
            for k in range(16):
                total += (
                    jacobian[4 * i + k // 4] * covariance[k // 4, k % 4] * jacobian[4 * j + k % 4]
                )
            result[i, j] = result[j, i] = total
    return result.base


@cython.cfunc
def _fill_matrix(warp: object, matrix: cython.p_double) -> cython.bint:
    """Fill `matrix` with the rows of the warp's linear part."""
    scale: cython.double = warp[2]
    angle: cython.double = warp[3]
    stretch: cython.double = warp[4]
    skew: cython.double = warp[5]
    cosine: cython.double = scale * cos(angle)
    sine: cython.double = scale * sin(angle)
    isotropic: cython.double = sqrt(1 + stretch * stretch + skew * skew)
    matrix[0] = cosine * (isotropic + stretch) - sine * skew
    matrix[1] = cosine * skew - sine * (isotropic - stretch)
    matrix[2] = sine * (isotropic + stretch) + cosine * skew
    matrix[3] = sine * skew + cosine * (isotropic - stretch)
    return True
