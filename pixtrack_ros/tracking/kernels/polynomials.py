"""Minimize Σ|p(z)|² over complex polynomials p, whose ascending coefficients are columns."""

import cython
import numpy as np


def compute_costs(
    coefficients: cython.doublecomplex[:, ::1], points: cython.doublecomplex[::1]
) -> object:
    costs: cython.double[::1] = np.zeros(points.shape[0])
    for index in range(points.shape[0]):
        for column in range(coefficients.shape[1]):
            value: cython.doublecomplex = 0
            for row in range(coefficients.shape[0] - 1, -1, -1):
                value = value * points[index] + coefficients[row, column]
            costs[index] += value.real * value.real + value.imag * value.imag
    return costs.base


def refine_minima(
    coefficients: cython.doublecomplex[:, ::1], points: cython.doublecomplex[::1]
) -> None:
    """Move each of `points` to a local minimum, by Gauss-Newton steps of at most 0.1."""
    for index in range(points.shape[0]):
        for _ in range(12):
            gradient: cython.doublecomplex = 0
            curvature: cython.double = 1e-30
            for column in range(coefficients.shape[1]):
                value: cython.doublecomplex = 0
                slope: cython.doublecomplex = 0
                for row in range(coefficients.shape[0] - 1, -1, -1):
                    slope = slope * points[index] + value
                    value = value * points[index] + coefficients[row, column]
                gradient += slope.conjugate() * value
                curvature += slope.real * slope.real + slope.imag * slope.imag
            length: cython.double = hypot(gradient.real, gradient.imag)
            points[index] = points[index] - gradient * (1 / max(curvature, 10 * length))
