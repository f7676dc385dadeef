"""Weighted least squares on tiles of gray values. `fit/area.py` defines the terms."""

import cython
import numpy as np

# A tile's weight is 1/residual up to this multiple of its noise floor, and ∝ 1/residual² above it.
_OUTLIER_RATIO = cython.declare(cython.double, 4.0)


@cython.final
@cython.cclass
class AreaSolver:
    """Holds one area model's arrays and work buffers. A tile has 64 points."""

    arguments: tuple
    points: cython.float[:, ::1]
    basis: cython.float[:, :, ::1]
    hessians: cython.double[:, :, ::1]
    statistics: cython.double[:, ::1]
    inverse_unit: cython.float
    min_variance: cython.double
    values: cython.float[:, ::1]
    projections: cython.double[:, ::1]
    block_gradients: cython.double[:, ::1]
    system: cython.double[:, ::1]
    ridge: cython.double[:, ::1]
    update: cython.double[::1]
    weights: cython.double[::1]

    def __init__(
        self,
        points: object,
        basis: object,
        statistics: object,
        gray_unit: float,
        min_variance: float,
    ) -> None:
        """`points` is (2, tiles, 64).

        A tile's basis (15, 64) holds a unit constant vector, the unit pattern, and the 13 columns
        of the design. Its statistics are its contrast, noise and noise floor.
        """
        self.arguments = points, basis, statistics, gray_unit, min_variance
        self.min_variance, count = min_variance, len(basis)
        shapes = points.shape, basis.shape, statistics.shape
        if shapes != ((2, count, 64), (count, 15, 64), (count, 3)):
            raise ValueError("points, basis and statistics must describe the same tiles")
        self.points, self.basis = points.reshape(2, -1), np.ascontiguousarray(basis, np.float32)
        self.hessians = np.ascontiguousarray(basis[:, 2:] @ basis[:, 2:].swapaxes(1, 2))
        self.statistics, self.inverse_unit = statistics, 1 / gray_unit
        self.values, self.projections = np.zeros((count, 64), np.float32), np.zeros((count, 15))
        self.block_gradients, self.weights = np.zeros((13, count)), np.zeros(count)
        self.system, self.ridge, self.update = np.zeros((13, 14)), np.zeros((13, 13)), np.zeros(13)

    def __reduce__(self) -> tuple:
        return AreaSolver, self.arguments

    def fit_tiles(
        self, image: BlurredImage, warp: object, point_counts: cython.double[::1]
    ) -> object:
        """Return the warp parameters' system and `AreaFit.residual_px`, or None without a tile."""
        if point_counts.shape[0] != self.values.shape[0]:
            raise ValueError("point_counts must have an entry for each tile")
        image.fill_points(warp, self.points, cython.address(self.values[0, 0]))
        self._project_tiles()
        self.update[:] = 0
        self.block_gradients[:, :] = 0
        for _ in range(2):
            excess_cost: cython.double = self._accumulate_tiles(point_counts)
            xy_trace: cython.double = self.system[0, 0] + self.system[1, 1]
            if not xy_trace > 0:
                return None
            for i in range(13):
                self.system[i, i] += 1e-5 * xy_trace + 1e-9
            solve_system(self.system, self.ridge, self.update)
            self._compute_remaining_gradients()
        for i in range(13):
            for tile in range(self.weights.shape[0]):
                self.block_gradients[i, tile] *= self.weights[tile]
        system = marginalize_and_scale(self.system, self.block_gradients, self.min_variance, 1)
        return system, sqrt(max(excess_cost, 0.0) / xy_trace)

    @cython.cfunc
    def _accumulate_tiles(self, point_counts: cython.double[::1]) -> cython.double:
        """Weigh the tiles by their cost after `update`, and fill `system`.

        Return the weighted sum of the costs in excess of the noise.
        """
        system: cython.double[:, ::1] = self.system
        hessians: cython.double[:, :, ::1] = self.hessians
        system[:, :] = 0
        self.weights[:] = 0
        excess_cost: cython.double = 0
        for tile in range(point_counts.shape[0]):
            if not self.projections[tile, 1] * point_counts[tile] > 0:
                continue
            inverse_gain: cython.double = self.statistics[tile, 0] / self.projections[tile, 1]
            noise: cython.double = self.statistics[tile, 1] * inverse_gain * inverse_gain
            floor: cython.double = self.statistics[tile, 2]
            cost: cython.double = self.projections[tile, 0] * inverse_gain * inverse_gain
            for i in range(13):  # The update δ lowers it by (g before + g after)·δ.
                gradient: cython.double = self.projections[tile, 2 + i] * inverse_gain
                cost -= (gradient + self.block_gradients[i, tile]) * self.update[i]
            cost = max(cost, 0.0) + floor
            weight: cython.double = point_counts[tile] / cost
            weight *= min(_OUTLIER_RATIO * floor / cost, 1.0)
            self.weights[tile] = weight
            excess_cost += weight * (cost - floor - noise)
            for i in range(13):
                for j in range(13):
                    system[i, j] += weight * hessians[tile, i, j]
                system[i, 13] += weight * inverse_gain * self.projections[tile, 2 + i]
        return excess_cost

    @cython.cfunc
    def _compute_remaining_gradients(self) -> cython.bint:
        """Fill `block_gradients` with each used tile's gradient after `update`."""
        hessians: cython.double[:, :, ::1] = self.hessians
        update: cython.double[::1] = self.update
        for tile in range(self.weights.shape[0]):
            if self.weights[tile] > 0:
                inverse_gain: cython.double = self.statistics[tile, 0] / self.projections[tile, 1]
                for i in range(13):
                    gradient: cython.double = self.projections[tile, 2 + i] * inverse_gain
                    for j in range(13):
                        gradient -= hessians[tile, i, j] * update[j]
                    self.block_gradients[i, tile] = gradient
        return True

    @cython.cfunc
    def _project_tiles(self) -> cython.bint:
        """Project each tile on its basis. Column 0 is the squared residual of gain and bias."""
        values: cython.float[:, ::1] = self.values
        basis: cython.float[:, :, ::1] = self.basis
        projections: cython.double[:, ::1] = self.projections
        inverse_unit: cython.float = self.inverse_unit
        residuals = cython.declare(cython.float[64])
        for tile in range(values.shape[0]):
            for i in range(64):
                residuals[i] = values[tile, i] * (basis[tile, 0, i] > 0) * inverse_unit
            for row in range(15):
                total: cython.float = 0
                for i in range(64):
                    total += residuals[i] * basis[tile, row, i]
                projections[tile, row] = total
                if row < 2:
                    for i in range(64):
                        residuals[i] -= total * basis[tile, row, i]
            total = 0
            for i in range(64):
                total += residuals[i] * residuals[i]
            projections[tile, 0] = total
        return True
