"""Unproject pixels to the plane z = 1. `vision/lens.py` defines the model."""

import cython
import numpy as np

_CONVERGENCE_TOLERANCE = cython.declare(cython.double, 1e-7)


@cython.final
@cython.cclass
class Unprojector:
    matrix: cython.double[:, ::1]
    table: cython.double[:, ::1]
    p1: cython.double
    p2: cython.double

    def __init__(self, matrix: object, table: object, p1: float, p2: float) -> None:
        """`matrix` maps pixels to distorted rays. `table` (2, n) has their radii, and the true."""
        if matrix.shape != (3, 3) or len(table) != 2 or table.shape[1] < 1:
            raise ValueError("matrix must be 3x3, and table (2, n)")
        self.matrix, self.table, self.p1, self.p2 = matrix, table, p1, p2

    def unproject_pixels(self, pixels: cython.double[:, ::1]) -> object:
        """Return (n, 2), or None if any of `pixels` (n, 2) is outside the model's valid range."""
        if pixels.shape[1] != 2:
            raise ValueError("pixels must be (n, 2)")
        rays: cython.double[:, ::1] = np.empty((pixels.shape[0], 2))
        ray = cython.declare(cython.double[3])
        for index in range(pixels.shape[0]):
            for i in range(3):
                ray[i] = self.matrix[i, 0] * pixels[index, 0] + self.matrix[i, 1] * pixels[index, 1]
                ray[i] += self.matrix[i, 2]
            if not (ray[2] > 0 and self._undistort_point(ray[0] / ray[2], ray[1] / ray[2], ray)):
                return None
            rays[index, 0], rays[index, 1] = ray[0], ray[1]
        return rays.base

    @cython.cfunc
    def _undistort_point(
        self, x: cython.double, y: cython.double, point: cython.p_double
    ) -> cython.bint:
        dx: cython.double = 0
        dy: cython.double = 0
        for _ in range(30):
            gain: cython.double = self._invert_gain(hypot(x - dx, y - dy))
            if not gain > 0:
                return False
            u: cython.double = gain * (x - dx)
            v: cython.double = gain * (y - dy)
            point[0], point[1] = u, v
            next_dx: cython.double = 2 * self.p1 * u * v + self.p2 * (3 * u * u + v * v)
            next_dy: cython.double = 2 * self.p2 * u * v + self.p1 * (3 * v * v + u * u)
            if hypot(next_dx - dx, next_dy - dy) < _CONVERGENCE_TOLERANCE:
                return True
            dx, dy = next_dx, next_dy
        return False

    @cython.cfunc
    def _invert_gain(self, radius: cython.double) -> cython.double:
        """Return the true radius over the distorted `radius`, or 0 beyond the table."""
        low: cython.Py_ssize_t = 0
        high: cython.Py_ssize_t = self.table.shape[1] - 1
        if not radius < self.table[0, high]:
            return 0
        while high - low > 1:
            middle: cython.Py_ssize_t = (low + high) // 2
            if self.table[0, middle] <= radius:
                low = middle
            else:
                high = middle
        slope: cython.double = self.table[1, high] - self.table[1, low]
        slope /= self.table[0, high] - self.table[0, low]
        if low == 0:
            return slope
        return (self.table[1, low] + slope * (radius - self.table[0, low])) / radius
