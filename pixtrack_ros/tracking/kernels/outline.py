"""Weighted least squares on edge points. `fit/outline.py` defines the terms.

The rows of the design are the ten warp parameters, the six nuisance parameters, and the measured
distances in steps.
"""

import cython
import numpy as np

MIN_RELATIVE_GAIN = 0.3
"""Of the typical slope ratio. An edge with a lower one is missing."""
_MIN_RELATIVE_GAIN = cython.declare(cython.float, MIN_RELATIVE_GAIN)
# The residual, in sigmas, at which the Geman-McClure weight is 1/4.
_ROBUST_SCALE = cython.declare(cython.float, 3.5)
_MIN_RESIDUAL_SIGMA = cython.declare(cython.float, 0.003)  # Steps.
_DILATION_SIGMA = cython.declare(cython.float, 0.04)  # Of the dilation's prior, in steps.
# The inlier threshold is the larger of these two.
_INLIER_SIGMAS = cython.declare(cython.float, 5.0)
_MIN_INLIER_STEPS = cython.declare(cython.float, 0.3)
# In steps along an edge's normal: the part's motion since teaching, and a background edge's.
_MIN_PART_SHIFT = cython.declare(cython.float, 0.7)
_MAX_STATIC_SHIFT = cython.declare(cython.float, 0.25)


@cython.final
@cython.cclass
class OutlineSolver:
    """Holds one outline's arrays and buffers, since an array argument costs a microsecond."""

    arguments: tuple
    rays: cython.float[:, ::1]
    template_edges: cython.float[:, ::1]
    observability: cython.float[:, ::1]
    ridge: cython.double[:, ::1]
    segment_starts: cython.int[::1]
    template_pose: object
    step: cython.double
    design: cython.float[:, ::1]
    edges: cython.float[:, ::1]
    profiles: cython.float[:, ::1]
    work: cython.float[:, ::1]
    changes: cython.float[::1]
    weights: cython.float[::1]
    is_excluded: cython.uchar[::1]
    system: cython.double[:, ::1]
    block_gradients: cython.double[:, ::1]
    update: cython.double[::1]
    gain: cython.float

    def __init__(
        self,
        edges: object,
        jacobian: object,
        observability: object,
        ridge: object,
        template_pose: object,
    ) -> None:
        """`edges` is an `EdgePoints`. The arrays are (10, n), (4, n) and (16, 16)."""
        self.arguments = edges, jacobian, observability, ridge, template_pose
        self.observability, self.ridge, self.template_pose = observability, ridge, template_pose
        self.rays, self.template_edges = edges.rays, edges.measurements
        self.segment_starts, self.step = edges.segment_starts, edges.step
        count, segment_count = self.rays.shape[1], self.segment_starts.shape[0] - 1
        if edges.measurements.shape != (6, count) or self.observability.shape[1] != count:
            raise ValueError("measurements and observability must have a column for each ray")
        if list(edges.segment_starts) != sorted({0, count, *edges.segment_starts.clip(0, count)}):
            raise ValueError("segment_starts must ascend from 0 to the number of rays")
        design = np.ones((17, count), np.float32)  # Row 10 is the dilation's.
        design[:10] = jacobian
        self.design, self.system = design, np.zeros((16, 17))
        self.edges, self.profiles = np.zeros((6, count), "f4"), np.zeros((8, count), "f4")
        self.work, self.changes = np.zeros((4, count), "f4"), np.zeros(count + 8, "f4")
        self.weights, self.is_excluded = np.zeros(count, "f4"), np.zeros(count, np.uint8)
        self.block_gradients, self.update = np.zeros((16, segment_count)), np.zeros(16)

    def __reduce__(self) -> tuple:
        return OutlineSolver, self.arguments

    def fit_edges(
        self, image: BlurredImage, warp: object, is_outside: object, min_count: cython.double
    ) -> object:
        """Linearize at `warp`. Return None if fewer than `min_count` edges are found.

        Otherwise return the warp parameters' system, and then the other fields of `OutlineFit`. The
        last has a bit for each row of `observability` that the inliers do not observe. `is_outside`
        is None, or flags the points beyond the frame.
        """
        polynomial = cython.declare(cython.double[12])
        image.localize_warp(warp, polynomial)
        search_edges(image, polynomial, self.rays, self.profiles, self.edges)
        refine_edges(image, polynomial, self.rays, self.profiles[:6], self.edges)
        distances: cython.float[::1] = self.design[16]
        for i in range(distances.shape[0]):
            distances[i] = self.edges[0, i] - self.template_edges[0, i]
        self._flag_static_edges(warp, distances)
        if is_outside is not None:
            np.logical_or(self.is_excluded.base, is_outside, out=self.is_excluded.base)
        found_count: cython.Py_ssize_t = self._weigh_edges()
        if found_count < max(min_count, 1):
            return None
        variance: cython.float = self._solve_robustly(found_count)
        is_inlier = np.empty(distances.shape[0], np.uint8)
        unobserved_bits = self._flag_inliers(variance, is_inlier)
        asymmetry = self._compute_flank_asymmetry()
        system, widening = self._make_equations(variance), self._compute_widening()
        sigma = sqrt(variance)
        return system, is_inlier.view(bool), sigma, asymmetry, widening, self.gain, unobserved_bits

    @cython.cfunc
    def _flag_static_edges(self, warp: object, distances: cython.float[::1]) -> cython.bint:
        """Exclude the edges that stayed at their taught image position while the part moved."""
        is_static: cython.uchar[::1] = self.is_excluded
        current = cython.declare(cython.double[12])
        taught = cython.declare(cython.double[12])
        c = cython.declare(cython.float[12])
        fill_polynomial(warp, 0, 0, self.step * self.step, current)  # A ray is one step long.
        fill_polynomial(self.template_pose, 0, 0, self.step * self.step, taught)
        for term in range(12):
            c[term] = current[term] - taught[term]
        scale: cython.float = warp[2]
        rays: cython.float[:, ::1] = self.rays
        for i in range(distances.shape[0]):
            u: cython.float = rays[0, i]
            v: cython.float = rays[1, i]
            dx: cython.float = c[0] + u * (c[1] + u * c[3] + v * c[4]) + v * (c[2] + v * c[5])
            dy: cython.float = c[6] + u * (c[7] + u * c[9] + v * c[10]) + v * (c[8] + v * c[11])
            part_shift: cython.float = (rays[2, i] - u) * c[0] + (rays[3, i] - v) * c[6]
            edge_shift: cython.float = (rays[2, i] - u) * dx + (rays[3, i] - v) * dy
            edge_shift += scale * distances[i]
            is_static[i] = (fabsf(part_shift) > _MIN_PART_SHIFT) & (
                fabsf(edge_shift) < _MAX_STATIC_SHIFT
            )
        return True

    @cython.cfunc
    def _weigh_edges(self) -> cython.Py_ssize_t:
        """Fill the design's rows of profile changes, and `weights`. Return the number found.

        The found edges have a mean weight of 1. A missing one has -1, and an excluded one 0.
        """
        count: cython.Py_ssize_t = self.weights.shape[0]
        edges: cython.float[:, ::1] = self.edges
        template_edges: cython.float[:, ::1] = self.template_edges
        design: cython.float[:, ::1] = self.design
        is_excluded: cython.uchar[::1] = self.is_excluded
        weights: cython.float[::1] = self.weights
        changes: cython.float[::1] = self.changes
        gains: cython.float[::1] = self.work[0]
        local_changes: cython.float[::1] = self.work[1]
        for i in range(count):
            gains[i] = edges[1, i] / template_edges[1, i]
        gain: cython.float = _select_by_rank(gains, count * 2 // 3)
        self.gain = gain
        if not gain > 0:
            return 0

        # Structure beside an edge changes its profile, and shifts it in proportion to that change.
        for i in range(count):
            gains[i] /= gain
            design[15, i] = _clamp_change(gains[i] - 1)
        for flank in range(4):
            for i in range(count):
                change: cython.float = edges[2 + flank, i] - template_edges[2 + flank, i]
                design[11 + flank, i] = _clamp_change(change)
        changes[:] = 0
        local_changes[:] = 0
        for row in range(11, 16):
            for i in range(count):
                changes[4 + i] += design[row, i] * design[row, i]
        for neighbor in range(9):
            for i in range(count):
                local_changes[i] += changes[i + neighbor]

        # Noise shifts an edge in inverse proportion to its slope, in the template and in the frame.
        # Lighting shifts an edge of any slope, so the weights saturate.
        found_count: cython.int = 0
        for i in range(count):
            is_found: cython.int = (gains[i] > _MIN_RELATIVE_GAIN) & (is_excluded[i] == 0)
            squared_gain: cython.float = gains[i] * gains[i]
            slope: cython.float = template_edges[1, i] / template_edges[1, 0]
            weights[i] = is_found * slope * slope * squared_gain / (squared_gain + 1)
            found_count += is_found
        half_mean: cython.float = _sum_values(weights) / (2 * found_count + 1e-9) + 1e-30
        min_change: cython.float = _select_by_rank(local_changes, count // 3) / 2 + 1e-6
        for i in range(count):
            weights[i] /= (weights[i] + half_mean) * (local_changes[i] + min_change)
        normalization: cython.float = found_count / (_sum_values(weights) + 1e-30)
        for i in range(count):
            weights[i] = weights[i] * normalization if gains[i] > _MIN_RELATIVE_GAIN else -1
        return found_count

    @cython.cfunc
    def _solve_robustly(self, found_count: cython.Py_ssize_t) -> cython.float:
        """Return the residuals' variance. Leave the weights and residuals in `work[:2]`."""
        count: cython.Py_ssize_t = self.weights.shape[0]
        design: cython.float[:, ::1] = self.design
        system: cython.double[:, ::1] = self.system
        update: cython.double[::1] = self.update
        weights: cython.float[::1] = self.weights
        robust_weights: cython.float[::1] = self.work[0]
        residuals: cython.float[::1] = self.work[1]
        squares: cython.float[::1] = self.work[2]
        squares[:] = 0
        variance: cython.float = 1.0
        # With only two passes, a similar part's displaced edges would still bias the fit.
        for _ in range(3):
            for i in range(count):
                ratio: cython.float = 1 + squares[i] / (_ROBUST_SCALE * _ROBUST_SCALE * variance)
                robust_weights[i] = (weights[i] if weights[i] > 0 else 0) / (ratio * ratio)
            accumulate_system(design, robust_weights, self.work[3], system)
            solve_system(system, self.ridge, update)
            compute_residuals(design, update, residuals)
            for i in range(count):
                squares[i] = (weights[i] if weights[i] > 0 else 0) * residuals[i] * residuals[i]
            # The median of χ² with one degree of freedom is 0.455. Missing points rank first.
            median: cython.float = _select_by_rank(squares, count - found_count + found_count // 2)
            variance = median / 0.455 + _MIN_RESIDUAL_SIGMA * _MIN_RESIDUAL_SIGMA
        return variance

    @cython.cfunc
    def _flag_inliers(self, variance: cython.float, is_inlier: cython.uchar[::1]) -> cython.int:
        """Return a bit for each row of `observability` whose sum over the inliers is under 1."""
        threshold: cython.float = max(_INLIER_SIGMAS * sqrtf(variance), _MIN_INLIER_STEPS)
        weights: cython.float[::1] = self.weights
        residuals: cython.float[::1] = self.work[1]
        for i in range(weights.shape[0]):
            is_inlier[i] = (weights[i] >= 0) & (fabsf(residuals[i]) < threshold)
        bits: cython.int = 0
        for row in range(self.observability.shape[0]):
            total: cython.float = 0
            for i in range(weights.shape[0]):
                total += self.observability[row, i] * (is_inlier[i] > self.is_excluded[i])
            bits += (total < 1) << row
        return bits

    @cython.cfunc
    def _compute_flank_asymmetry(self) -> cython.double:
        """Return the coupling of the flank changes with dx and dy."""
        system: cython.double[:, ::1] = self.system
        coupling: cython.double = 0.0
        for row in range(11, 15):
            coupling += system[0, row] * system[0, row] + system[1, row] * system[1, row]
        return sqrt(coupling) / (system[0, 0] + system[1, 1])

    @cython.cfunc
    def _compute_widening(self) -> cython.float:
        """Return the mean change of the found edges' flanks."""
        design: cython.float[:, ::1] = self.design
        weights: cython.float[::1] = self.weights
        total: cython.float = 0
        for i in range(weights.shape[0]):
            change: cython.float = design[11, i] + design[12, i] + design[13, i] + design[14, i]
            total += change if weights[i] > 0 else 0
        return total / (4 * weights.shape[0])

    def _make_equations(self, variance: cython.float) -> object:
        """Return the warp parameters' system, in template pixels."""
        system: cython.double[:, ::1] = self.system
        design: cython.float[:, ::1] = self.design
        residuals: cython.float[::1] = self.work[1]
        for i in range(residuals.shape[0]):
            residuals[i] *= self.work[0, i]
        for segment in range(self.block_gradients.shape[1]):
            start: cython.Py_ssize_t = self.segment_starts[segment]
            end: cython.Py_ssize_t = self.segment_starts[segment + 1]
            for row in range(16):
                total: cython.float = 0
                for i in range(start, end):
                    total += design[row, i] * residuals[i]
                self.block_gradients[row, segment] = total
        rounding_error: cython.double = 5e-7 * (system[0, 0] + system[1, 1])  # Of single precision.
        for row in range(16):
            system[row, row] += rounding_error + (self.ridge[row, row] if row >= 10 else 0)
        system[10, 10] += variance / (_DILATION_SIGMA * _DILATION_SIGMA)
        return marginalize_and_scale(system, self.block_gradients, variance, self.step)


@cython.cfunc
def _select_by_rank(values: cython.float[::1], rank: cython.Py_ssize_t) -> cython.float:
    """Return `sorted(values)[rank]` to 0.1%, or 0 if that is negligible beside their sum.

    Bisection by counting is vectorized, and so faster than quickselect. No value may be negative.
    """
    high: cython.float = _sum_values(values)
    low: cython.float = 1e-12 * high
    for iteration in range(16):
        middle: cython.float = sqrtf(low) * sqrtf(high) if iteration else low
        count: cython.int = 0
        for i in range(values.shape[0]):
            count += values[i] <= middle
        if count <= rank:
            low = middle
        elif iteration:
            high = middle
        else:
            return 0
    return high


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _sum_values(values: cython.float[::1]) -> cython.float:
    total: cython.float = 0
    for i in range(values.shape[0]):
        total += values[i]
    return total


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _clamp_change(change: cython.float) -> cython.float:
    return 0.5 * (fabsf(change + 1) - fabsf(change - 1))  # Clamps to ±1, without a branch.
