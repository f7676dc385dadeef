"""Gauss-Newton on a flat face's pose. `vision/pose_fit.py` defines the terms and the state.

Lengths are in units of the taught depth. A quaternion is (w, x, y, z).
"""

import cython
import numpy as np

_DIFFERENCE_STEP = cython.declare(cython.double, 1e-7)


@cython.final
@cython.cclass
class PoseSolver:
    """Holds one target's arrays, one frame's view, and work buffers."""

    taught_rays: cython.double[:, ::1]
    projection: cython.double[:, ::1]
    depth: cython.double
    width: cython.double
    is_planar: cython.bint
    rays: cython.double[:, ::1]
    inverse_axes: cython.double[:, ::1]
    equations: cython.double[:, ::1]
    faces: cython.double[:, ::1]
    jacobian: cython.double[:, ::1]
    weighted: cython.double[:, ::1]
    system: cython.double[:, ::1]
    ridge: cython.double[:, ::1]
    update: cython.double[::1]
    inverse: cython.double[:, ::1]

    def __init__(self, taught_rays: object, depth: float, width: float, is_planar: bool) -> None:
        """`taught_rays` (19, 2) are of the 16 nodes, and the box's center, left and right.

        The metric scale is the center's `depth`, or if that is 0 the box's `width`.
        """
        if taught_rays.shape != (19, 2):
            raise ValueError("taught_rays must be (19, 2)")
        self.taught_rays, self.projection = taught_rays, np.zeros((10, 32))
        self.depth, self.width, self.is_planar = depth, width, is_planar
        self.rays, self.inverse_axes = np.zeros((16, 2)), np.eye(2)
        self.equations, self.jacobian = np.zeros((10, 11)), np.zeros((9, 10))
        self.system, self.ridge, self.update = np.zeros((6, 7)), np.zeros((6, 6)), np.zeros(6)
        self.inverse, self.faces = np.zeros((6, 6)), np.zeros((2, 16))
        self.weighted = np.zeros((9, 10))

    def set_projection(self, projection: object) -> None:
        if projection.shape != (10, 32):
            raise ValueError("projection must be (10, 32)")
        self.projection = projection

    def set_view(self, rays: object, inverse_axes: object, equations: object) -> None:
        """`equations` is [H | δ]: the information matrix and the estimate of the warp's update."""
        if (rays.shape, inverse_axes.shape, equations.shape) != ((16, 2), (2, 2), (10, 11)):
            raise ValueError("rays must be (16, 2), inverse_axes (2, 2) and equations (10, 11)")
        self.rays, self.inverse_axes, self.equations = rays, inverse_axes, equations

    def fit_state(self, start: tuple, mean: object, precision: cython.double) -> tuple:
        """Return the state and its χ², with a complex `mean` and `precision` on the tilt."""
        state = cython.declare(cython.double[8])
        trial = cython.declare(cython.double[8])
        prior = cython.declare(cython.double[3], [mean.real, mean.imag, precision])
        for i in range(8):
            state[i] = trial[i] = start[i]
        self._locate_nodes(state)
        cost: cython.double = self._compute_cost(state, prior)
        for _ in range(30):
            self._fill_system(state, 6, precision)
            for i in range(2):
                self.system[4 + i, 6] -= precision * (state[4 + i] - prior[i])
            solve_system(self.system, self.ridge, self.update)
            decrease: cython.double = 0
            for halving in range(12):  # Foreshortening is quadratic in the tilt, so it overshoots.
                for i in range(6):
                    trial[i] = state[i] + self.update[i] / (1 << halving)
                decrease = cost - self._compute_cost(trial, prior)
                if decrease > -1e-3:
                    break
            if not decrease > 0:
                break
            for i in range(6):
                state[i] = trial[i]
            cost -= decrease
            if decrease < 0.1:
                break
        return tuple([state[i] for i in range(8)]), cost

    def linearize_fit(
        self, values: tuple, precision: cython.double, misfit: cython.double
    ) -> tuple:
        """Return a Jacobian (6, 8), and the trace of the view's information about the normal.

        Its rows are the position and the rotations about x, y and z. Its columns are the state's
        first four entries; the tilt's two errors, in standard deviations, for a χ² of `misfit` per
        degree of freedom; and the normal. The fit follows the last four with its other entries.
        """
        state = cython.declare(cython.double[8])
        responses = cython.declare(cython.double[24])  # Of the six fitted entries, to those four.
        by_state = cython.declare(cython.double[48])
        for i in range(8):
            state[i] = values[i]
        self._locate_nodes(state)
        self._fill_residuals(state, 8)
        self._fill_system(state, 8, precision * misfit)
        invert_system(self.system, self.ridge, self.inverse)
        covariance: cython.double[:, ::1] = self.inverse
        ratio: cython.double = covariance[4, 5] / covariance[4, 4]
        for i in range(6):  # The first two columns of a Cholesky factor that starts with the tilt.
            responses[i] = covariance[i, 4] * sqrt(misfit / covariance[4, 4])
            responses[6 + i] = covariance[i, 5] - ratio * covariance[i, 4]
            responses[6 + i] *= sqrt(misfit / (covariance[5, 5] - ratio * covariance[4, 5]))
            responses[12 + i] = responses[18 + i] = 0
        for axis in range(2):
            for j in range(6):
                coupling: cython.double = self._multiply_rows(j, 6 + axis)
                for i in range(6):
                    responses[12 + 6 * axis + i] -= covariance[i, j] * coupling
        self._fill_pose_jacobian(state, by_state)
        jacobian: cython.double[:, ::1] = np.empty((6, 8))
        for row in range(6):
            for column in range(8):
                jacobian[row, column] = 0 if 4 <= column < 6 else by_state[8 * row + column]
            for column in range(4):
                for i in range(6):
                    jacobian[row, 4 + column] += by_state[8 * row + i] * responses[6 * column + i]
        return jacobian.base, self._multiply_rows(6, 6) + self._multiply_rows(7, 7)

    def compute_residuals(self, values: tuple) -> object:
        """Return the update of the view's warp that a state predicts, minus the estimated one."""
        state = cython.declare(cython.double[8])
        for i in range(8):
            state[i] = values[i]
        self._locate_nodes(state)
        self._fill_residuals(state, 8)
        return np.array(self.jacobian[8])

    def compute_pose(self, values: tuple) -> tuple:
        """Return the position in meters and the quaternion of the rotation since teaching."""
        state = cython.declare(cython.double[8])
        pose = cython.declare(cython.double[7])
        for i in range(8):
            state[i] = values[i]
        self._fill_pose(state, pose)
        return (pose[0], pose[1], pose[2]), (pose[3], pose[4], pose[5], pose[6])

    @cython.cfunc
    def _fill_pose_jacobian(self, state: cython.p_double, jacobian: cython.p_double) -> cython.bint:
        pose = cython.declare(cython.double[7])
        moved = cython.declare(cython.double[7])
        rotation = cython.declare(cython.double[4])
        self._fill_pose(state, pose)
        pose[3] = -pose[3]  # The negative inverse.
        for column in range(8):
            state[column] += _DIFFERENCE_STEP
            self._fill_pose(state, moved)
            state[column] -= _DIFFERENCE_STEP
            _multiply_quaternions(moved + 3, pose + 3, rotation)
            for i in range(3):
                jacobian[8 * i + column] = (moved[i] - pose[i]) / _DIFFERENCE_STEP
                jacobian[8 * (3 + i) + column] = -2 * rotation[1 + i] / _DIFFERENCE_STEP
        return True

    @cython.cfunc
    def _compute_cost(self, state: cython.p_double, prior: cython.p_double) -> cython.double:
        self._fill_residuals(state, 8)
        self._weigh_row(8)
        dx: cython.double = state[4] - prior[0]
        dy: cython.double = state[5] - prior[1]
        return self._multiply_rows(8, 8) + prior[2] * (dx * dx + dy * dy)

    @cython.cfunc
    def _fill_system(
        self, state: cython.p_double, count: cython.Py_ssize_t, precision: cython.double
    ) -> cython.bint:
        """Fill `system`, `ridge` and `count` rows of `jacobian`, whose last has the residuals."""
        for row in range(count):
            state[row] += _DIFFERENCE_STEP
            if row >= 6:
                self._locate_nodes(state)
            self._fill_residuals(state, row)
            state[row] -= _DIFFERENCE_STEP
            for i in range(10):
                self.jacobian[row, i] -= self.jacobian[8, i]
                self.jacobian[row, i] /= _DIFFERENCE_STEP
            self._weigh_row(row)
        for i in range(6):
            for j in range(i + 1):
                self.system[i, j] = self._multiply_rows(i, j)
            self.system[i, 6] = -self._multiply_rows(i, 8)
            self.ridge[i, i] = 1e-9 if i < 4 else precision
        return True

    @cython.cfunc
    def _multiply_rows(self, first: cython.Py_ssize_t, second: cython.Py_ssize_t) -> cython.double:
        """Return aᵀ·H·b for two rows of `jacobian`. The first must have been weighed."""
        total: cython.double = 0
        for i in range(10):
            total += self.weighted[first, i] * self.jacobian[second, i]
        return total

    @cython.cfunc
    def _weigh_row(self, row: cython.Py_ssize_t) -> cython.bint:
        for i in range(10):
            total: cython.double = 0
            for j in range(10):
                total += self.equations[i, j] * self.jacobian[row, j]
            self.weighted[row, i] = total
        return True

    @cython.cfunc
    def _locate_nodes(self, state: cython.p_double) -> cython.bint:
        """Fill `faces` with the nodes on the taught plane of `state`."""
        axes = cython.declare(cython.double[9])
        face = cython.declare(cython.double[2])
        _fill_axes(state[6], state[7], axes)
        for node in range(16):
            self._locate_on_face(node, axes, face)
            self.faces[0, node], self.faces[1, node] = face[0], face[1]
        return True

    @cython.cfunc
    def _fill_residuals(self, state: cython.p_double, row: cython.Py_ssize_t) -> cython.bint:
        """Fill a `row` of `jacobian` with the update that `state` predicts, minus the estimate."""
        axes = cython.declare(cython.double[9])
        shifts = cython.declare(cython.double[32])
        _fill_axes(state[6] + state[4], state[7] + state[5], axes)
        cosine: cython.double = exp(-state[2]) * cos(state[3])
        sine: cython.double = exp(-state[2]) * sin(state[3])
        for node in range(16):
            u: cython.double = cosine * self.faces[0, node] - sine * self.faces[1, node]
            v: cython.double = sine * self.faces[0, node] + cosine * self.faces[1, node]
            factor: cython.double = 1 / (1 + u * axes[2] + v * axes[5])
            dx: cython.double = (state[0] + u * axes[0] + v * axes[3]) * factor - self.rays[node, 0]
            dy: cython.double = (state[1] + u * axes[1] + v * axes[4]) * factor - self.rays[node, 1]
            for i in range(2):
                shifts[2 * node + i] = self.inverse_axes[i, 0] * dx + self.inverse_axes[i, 1] * dy
        for i in range(10):
            total: cython.double = -self.equations[i, 10]
            for j in range(32):
                total += self.projection[i, j] * shifts[j]
            self.jacobian[row, i] = total
        return True

    @cython.cfunc
    def _locate_on_face(
        self, index: cython.Py_ssize_t, axes: cython.p_double, face: cython.p_double
    ) -> cython.bint:
        """Fill `face` with where a taught ray meets the taught plane, along that plane's `axes`."""
        x: cython.double = self.taught_rays[index, 0]
        y: cython.double = self.taught_rays[index, 1]
        depth: cython.double = self._intersect_plane(x, y, axes)
        x, y = depth * x - self.taught_rays[16, 0], depth * y - self.taught_rays[16, 1]
        for i in range(2):
            face[i] = axes[3 * i] * x + axes[3 * i + 1] * y + axes[3 * i + 2] * (depth - 1)
        return True

    @cython.cfunc
    def _intersect_plane(
        self, x: cython.double, y: cython.double, axes: cython.p_double
    ) -> cython.double:
        """Return the depth at which the ray (x, y, 1) meets the taught plane."""
        distance: cython.double = (
            axes[6] * self.taught_rays[16, 0] + axes[7] * self.taught_rays[16, 1] + axes[8]
        )
        return distance / (axes[6] * x + axes[7] * y + axes[8])

    @cython.cfunc
    def _fill_pose(self, state: cython.p_double, pose: cython.p_double) -> cython.bint:
        """Fill `pose` with the position, and then the quaternion."""
        axes = cython.declare(cython.double[9])
        ends = cython.declare(cython.double[4])
        _fill_axes(state[6], state[7], axes)
        self._locate_on_face(17, axes, ends)
        self._locate_on_face(18, axes, ends + 2)
        dx: cython.double = ends[2] - ends[0]
        dy: cython.double = ends[3] - ends[1]
        depth: cython.double = self.depth if self.depth else self.width / sqrt(dx * dx + dy * dy)
        depth *= (
            self._intersect_plane(state[0], state[1], axes) if self.is_planar else exp(state[2])
        )
        pose[0], pose[1], pose[2] = depth * state[0], depth * state[1], depth
        # From the taught plane's axes to the optical frame's, about z, and to the current plane's.
        first = cython.declare(cython.double[4], [1, state[7], -state[6], 0])
        spin = cython.declare(cython.double[4], [cos(state[3] / 2), 0, 0, sin(state[3] / 2)])
        last = cython.declare(cython.double[4], [1, -state[7] - state[5], state[6] + state[4], 0])
        product = cython.declare(cython.double[4])
        _multiply_quaternions(spin, first, product)
        _multiply_quaternions(last, product, pose + 3)
        return True


@cython.cfunc
def _fill_axes(a: cython.double, b: cython.double, axes: cython.p_double) -> cython.bint:
    """Fill `axes` with a plane's two axes and its normal, for the stereographic normal a + ib."""
    factor: cython.double = 2 / (1 + a * a + b * b)
    axes[0], axes[1], axes[2] = 1 - factor * a * a, -factor * a * b, -factor * a
    axes[3], axes[4], axes[5] = -factor * a * b, 1 - factor * b * b, -factor * b
    axes[6], axes[7], axes[8] = factor * a, factor * b, factor - 1
    return True


@cython.cfunc
def _multiply_quaternions(
    p: cython.p_double, q: cython.p_double, product: cython.p_double
) -> cython.bint:
    """Fill `product` with p·q, normalized."""
    product[0] = p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3]
    product[1] = p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2]
    product[2] = p[0] * q[2] + p[2] * q[0] + p[3] * q[1] - p[1] * q[3]
    product[3] = p[0] * q[3] + p[3] * q[0] + p[1] * q[2] - p[2] * q[1]
    squared_norm: cython.double = 0
    for i in range(4):
        squared_norm += product[i] * product[i]
    for i in range(4):
        product[i] /= sqrt(squared_norm)
    return True
