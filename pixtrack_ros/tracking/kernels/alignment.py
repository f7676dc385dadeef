"""The coarse alignment: three Gauss-Newton steps of an affine warp, on edge points."""

import cython
import numpy as np

from pixtrack_ros.tracking.kernels.outline import MIN_RELATIVE_GAIN

_MIN_RELATIVE_GAIN = cython.declare(cython.float, MIN_RELATIVE_GAIN)
_MAX_INLIER_STEPS = cython.declare(cython.float, 0.7)


@cython.final
@cython.cclass
class AlignmentSolver:
    """Holds one outline's arrays and buffers. Its six parameters are padded to eight."""

    arguments: tuple
    rays: cython.float[:, ::1]
    template_slopes: cython.float[::1]
    step: cython.double
    radius: cython.double
    design: cython.float[:, ::1]
    profiles: cython.float[:, ::1]
    edges: cython.float[:, ::1]
    weights: cython.float[::1]
    residuals: cython.float[::1]
    system: cython.double[:, ::1]
    update: cython.double[::1]

    def __init__(self, edges: object, jacobian: object, radius: cython.double) -> None:
        """`edges` is an `EdgePoints`, and `jacobian` is (10, n)."""
        self.arguments, self.step, self.radius = (edges, jacobian, radius), edges.step, radius
        self.rays, self.template_slopes, count = edges.rays, edges.slopes, len(edges.slopes)
        if jacobian.shape != (10, count):
            raise ValueError("jacobian must have a column for each edge point")
        self.design = np.ascontiguousarray(jacobian[:9], np.float32)
        self.profiles, self.edges = np.zeros((8, count), "f4"), np.zeros((2, count), "f4")
        self.weights, self.residuals = np.zeros(count, "f4"), np.zeros(count, "f4")
        self.system, self.update = np.zeros((8, 9)), np.zeros(8)

    def __reduce__(self) -> tuple:
        return AlignmentSolver, self.arguments

    def align_warp(self, image: BlurredImage, warp: object, ridge: cython.double[:, ::1]) -> object:
        """Return the rows of the fitted affine matrix, and the inlier fraction."""
        polynomial = cython.declare(cython.double[12])
        image.localize_warp(warp, polynomial)
        cauchy_scales = cython.declare(cython.float[3], [1.5, 1.0, 0.7])
        for iteration in range(3):
            search_edges(image, polynomial, self.rays, self.profiles, self.edges)
            self._weigh_edges(cauchy_scales[iteration])
            accumulate_system(self.design, self.weights, self.residuals, self.system)
            solve_system(self.system, ridge, self.update)
            self._apply_update(polynomial)
        compute_residuals(self.design, self.update, self.residuals)
        inlier_count: cython.double = 0
        for i in range(self.weights.shape[0]):
            inlier_count += (self.weights[i] > 0) & (fabsf(self.residuals[i]) < _MAX_INLIER_STEPS)
        for i in range(12):
            polynomial[i] *= image.stride
        x_row = polynomial[1], polynomial[2], polynomial[0] + image.left
        y_row = polynomial[7], polynomial[8], polynomial[6] + image.top
        return (x_row, y_row), inlier_count / self.weights.shape[0]

    @cython.cfunc
    def _weigh_edges(self, cauchy_scale: cython.float) -> cython.bint:
        """Fill `weights` and the design's row of distances, from the searched edges."""
        edges: cython.float[:, ::1] = self.edges
        count: cython.Py_ssize_t = edges.shape[1]
        gain_sum: cython.float = 0
        for i in range(count):
            edges[1, i] /= self.template_slopes[i]
            gain_sum += edges[1, i]
        min_gain: cython.float = _MIN_RELATIVE_GAIN * gain_sum / count
        for i in range(count):
            ratio: cython.float = edges[0, i] / cauchy_scale
            self.weights[i] = 1 / (1 + ratio * ratio) if edges[1, i] > min_gain else 0
            self.design[8, i] = edges[0, i]
        return True

    @cython.cfunc
    def _apply_update(self, polynomial: cython.p_double) -> cython.bint:
        """Compose the affine part of `polynomial` with `update`, which is in steps."""
        scale: cython.double = self.update[2] * self.step / self.radius
        angle: cython.double = self.update[3] * self.step / self.radius
        stretch: cython.double = self.update[4] * self.step / self.radius
        skew: cython.double = self.update[5] * self.step / self.radius
        for axis in range(2):
            row: cython.p_double = polynomial + 6 * axis
            a: cython.double = row[1]
            b: cython.double = row[2]
            row[0] += (a * self.update[0] + b * self.update[1]) * self.step
            row[1] += a * (scale + stretch) + b * (skew + angle)
            row[2] += a * (skew - angle) + b * (scale - stretch)
        return True
