"""Small symmetric linear systems. A system (n, n + 1) is the normal equations [H | g], H·δ = g.

The ten warp parameters are described in `fit/solver.py`. Any nuisance parameters follow them.
"""

import cython
import numpy as np

# χ² above which a deformation pair is significant. Manufacturing tolerances reach about 30.
_DEFORMATION_CHI_SQUARE = cython.declare(cython.double, 45.0)
_MIN_BEND_SIGMA = cython.declare(cython.double, 0.02)  # Pixels.


def accumulate_system(
    design: cython.float[:, ::1],
    weights: cython.float[::1],
    weighted: cython.float[::1],
    system: cython.double[:, ::1],
) -> cython.bint:
    """Fill `system` with [Σ w·J·Jᵀ | Σ w·J·r]. `weighted` is a work buffer.

    The rows of `design` are those of J, and then r. Four sums at once hide the latency of addition,
    so the number of parameters must be a multiple of 4.
    """
    size, count = system.shape[0], weights.shape[0]
    for row in range(size + 1):
        for i in range(count):
            weighted[i] = weights[i] * design[row, i]
        for first in range(0, min(row + 1, size), 4):
            sums = cython.declare(cython.float[4], [0, 0, 0, 0])
            for i in range(count):
                for k in range(4):
                    sums[k] += weighted[i] * design[first + k, i]
            for k in range(4):
                system[first + k, row] = sums[k]
                if row < size:
                    system[row, first + k] = sums[k]
    return True


def compute_residuals(
    design: cython.float[:, ::1], update: cython.double[::1], residuals: cython.float[::1]
) -> cython.bint:
    """Fill `residuals` with the distances that remain after `update`."""
    size, count = update.shape[0], residuals.shape[0]
    for i in range(count):
        residuals[i] = design[size, i]
    for row in range(size):
        coefficient: cython.float = update[row]
        for i in range(count):
            residuals[i] -= coefficient * design[row, i]
    return True


def solve_system(
    system: cython.double[:, ::1], ridge: cython.double[:, ::1], solution: cython.double[::1]
) -> cython.bint:
    """Solve (H + `ridge`)·`solution` = g. It is zero if that matrix is not positive definite."""
    size = solution.shape[0]
    factor = cython.declare(cython.double[256])
    if not _factor_cholesky(system, ridge, size, factor):
        solution[:] = 0
        return False
    for i in range(size):
        value: cython.double = system[i, size]
        for j in range(i):
            value -= factor[16 * i + j] * solution[j]
        solution[i] = value / factor[17 * i]
    for i in range(size - 1, -1, -1):
        value = solution[i]
        for j in range(i + 1, size):
            value -= factor[16 * j + i] * solution[j]
        solution[i] = value / factor[17 * i]
    return True


def invert_system(
    system: cython.double[:, ::1], ridge: cython.double[:, ::1], inverse: cython.double[:, ::1]
) -> cython.bint:
    """Fill `inverse` with (H + `ridge`)⁻¹. It is zero if that matrix is not positive definite."""
    size = inverse.shape[0]
    factor = cython.declare(cython.double[256])
    inverse[:, :] = 0
    if not _factor_cholesky(system, ridge, size, factor):
        return False
    _invert_triangle(factor, size)
    for k in range(size):
        for i in range(k + 1):
            for j in range(k + 1):
                inverse[i, j] += factor[16 * k + i] * factor[16 * k + j]
    return True


def inflate_system(
    system: cython.double[:, ::1],
    applied_update: cython.double[::1],
    factor: cython.double,
    variance: cython.double,
) -> object:
    """Return [(`factor`·H⁻¹ + `variance`·I)⁻¹ | H⁻¹·g − `applied_update`], of a warp's system."""
    work: cython.double[:, :, ::1] = np.zeros((2, 10, 10))
    ridge: cython.double[:, ::1] = work[0]
    inverse: cython.double[:, ::1] = work[1]
    result: cython.double[:, ::1] = np.zeros((10, 11))
    for i in range(10):
        ridge[i, i] = 1e-3  # In 1/px². The edges may not observe every parameter.
    invert_system(system, ridge, inverse)
    for j in range(10):
        gradient: cython.double = system[j, 10]
        for i in range(10):
            gradient -= system[j, i] * applied_update[i]
        for i in range(10):
            result[i, j] = factor * inverse[i, j]
            result[i, 10] += inverse[i, j] * gradient
        ridge[j, j] = variance
    invert_system(result, ridge, inverse)
    result[:, :10] = inverse
    return result.base


def marginalize_and_scale(
    system: cython.double[:, ::1],
    block_gradients: cython.double[:, ::1],
    min_variance: cython.double,
    unit: cython.double,
) -> object:
    """Return the warp parameters' system, whose H⁻¹ is their covariance. Overwrites its input.

    The nuisance parameters are eliminated by the Schur complement. Residuals within a block are
    correlated, so the system is divided by the sandwich estimate Σ|g|² / tr(H) over dx and dy, or
    by `min_variance` if that is larger. g is a column of `block_gradients` (parameters, blocks).
    `unit` is that of the parameters, in template pixels.
    """
    size, block_count = system.shape[0], block_gradients.shape[1]
    if size < 10 or system.shape[1] != size + 1 or block_gradients.shape[0] != size:
        raise ValueError("system must be (n, n + 1) and block_gradients (n, blocks), for n ≥ 10")
    for pivot in range(size - 1, 9, -1):
        for i in range(pivot):
            ratio: cython.double = system[i, pivot] / system[pivot, pivot]
            for j in range(size + 1):
                system[i, j] -= ratio * system[pivot, j]
            for j in range(block_count):
                block_gradients[i, j] -= ratio * block_gradients[pivot, j]
    squared_sum: cython.double = 0.0
    for i in range(2):
        for j in range(block_count):
            squared_sum += block_gradients[i, j] * block_gradients[i, j]
    precision: cython.double = 1 / max(
        squared_sum / (system[0, 0] + system[1, 1] + 1e-30), min_variance
    )
    result: cython.double[:, ::1] = np.empty((10, 11))
    for i in range(10):
        for j in range(10):
            result[i, j] = system[i, j] * precision / (unit * unit)
        result[i, 10] = system[i, size] * precision / unit
    return result.base


def add_systems(
    first: cython.double[:, ::1],
    applied_update: cython.double[::1],
    first_weight: cython.double,
    second: cython.double[:, ::1],
    second_weight: cython.double,
) -> object:
    """Return the weighted sum of two systems. `first` was formed before `applied_update`."""
    size = applied_update.shape[0]
    if not size == first.shape[0] == second.shape[0] == first.shape[1] - 1 == second.shape[1] - 1:
        raise ValueError("the systems must be (n, n + 1), for an update of n entries")
    total: cython.double[:, ::1] = np.empty((size, size + 1))
    for i in range(size):
        for j in range(size + 1):
            total[i, j] = first_weight * first[i, j] + second_weight * second[i, j]
        for j in range(size):
            total[i, size] -= first_weight * first[i, j] * applied_update[j]
    return total.base


def solve_with_shrinkage(
    system: cython.double[:, ::1], warp: object, radius: cython.double
) -> object:
    """Return the update of `warp`, and the 4x4 covariance of its pose parameters.

    A rigid part keeps its shape, so a deformation is accepted only as far as it is significant.
    With the Cholesky factor L of H plus the prior, each entry of L⁻¹·g is the z-score of its
    parameter given the preceding ones. Each deformation pair gets James-Stein-type shrinkage, and
    the pose change that the shrinkage suppresses is added to the covariance as a bias.

    Return None if that sum is not positive definite.
    """
    deformation = cython.declare(cython.double[10])
    prior: cython.double[:, ::1] = np.zeros((10, 10))
    for i in range(4):
        deformation[i], deformation[6 + i] = 0, warp[6][i] * radius * radius
    deformation[4], deformation[5] = warp[4] * radius, warp[5] * radius
    # A tilt or a lens that causes a bend also causes a larger stretch or skew. The other entries,
    # in 1/px², only keep the system non-singular.
    bend_sigma: cython.double = _MIN_BEND_SIGMA + hypot(deformation[4], deformation[5])
    for i in range(10):
        prior[i, i] = 1e-3 if i < 4 else 1e-2 if i < 6 else 1 / (bend_sigma * bend_sigma)
    whitening = cython.declare(cython.double[256])
    if not _factor_cholesky(system, prior, 10, whitening):
        return None
    _invert_triangle(whitening, 10)
    z_scores = cython.declare(cython.double[10], [0, 0, 0, 0, 0, 0, 0, 0, 0, 0])
    update: cython.double[::1] = np.empty(10)
    for j in range(10):
        update[j] = -deformation[j]
        gradient: cython.double = system[j, 10]
        for i in range(10):
            gradient += system[j, i] * deformation[i]
        for i in range(j, 10):
            z_scores[i] += whitening[16 * i + j] * gradient
    covariance: cython.double[:, ::1] = np.zeros((4, 4))
    bias = cython.declare(cython.double[4], [0, 0, 0, 0])
    for i in range(10):
        first, second = z_scores[i - i % 2], z_scores[i - i % 2 + 1]
        ratio = (first * first + second * second) / _DEFORMATION_CHI_SQUARE
        bias_factor: cython.double = 0.0 if i < 4 else min(ratio, 1 / (ratio * ratio + 1e-30))
        update_factor: cython.double = 1 - bias_factor if i < 4 or ratio > 1 else 0.0
        for j in range(i + 1):
            update[j] += z_scores[i] * update_factor * whitening[16 * i + j]
        for j in range(min(i + 1, 4)):
            bias[j] += z_scores[i] * bias_factor * whitening[16 * i + j]
            for k in range(min(i + 1, 4)):
                covariance[j, k] += update_factor * whitening[16 * i + j] * whitening[16 * i + k]
    for j in range(4):
        for k in range(4):
            covariance[j, k] += bias[j] * bias[k]
    return update.base, covariance.base


@cython.cfunc
def _factor_cholesky(
    system: cython.double[:, ::1],
    ridge: cython.double[:, ::1],
    size: cython.Py_ssize_t,
    factor: cython.p_double,
) -> cython.bint:
    """Fill the lower triangle of `factor` (16, 16). Return False unless positive definite."""
    if size > 16 or system.shape[0] != size or system.shape[1] != size + 1:
        raise ValueError("system must be (n, n + 1), for n ≤ 16")
    if ridge.shape[0] != size or ridge.shape[1] != size:
        raise ValueError("ridge must be (n, n)")
    for i in range(size):
        for j in range(i + 1):
            value: cython.double = system[i, j] + ridge[i, j]
            for k in range(j):
                value -= factor[16 * i + k] * factor[16 * j + k]
            if j == i and not value > 0:
                return False
            factor[16 * i + j] = value / factor[17 * j] if j < i else sqrt(value)
    return True


@cython.cfunc
def _invert_triangle(matrix: cython.p_double, size: cython.Py_ssize_t) -> cython.bint:
    """Invert the lower triangle of `matrix` (16, 16) in place."""
    for j in range(size):
        matrix[17 * j] = 1 / matrix[17 * j]
        for i in range(j + 1, size):
            value: cython.double = 0.0
            for k in range(j, i):
                value -= matrix[16 * i + k] * matrix[16 * k + j]
            matrix[16 * i + j] = value / matrix[17 * i]
    return True
