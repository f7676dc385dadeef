"""Choose the calibration's joint positions: far apart, and with every target in view.

The targets' margins are a cubic polynomial of the joints, fitted by Bayesian regression. Its
uncertainty keeps the first jogs short, and lets later ones approach the edges.
"""

import itertools
import math

import numpy as np

from pixtrack_ros.motion.jobs.job import MeasurementError

# Prior standard deviations by degree, in image radii. Three of them cover a camera that leans by
# 35° and 9% of distortion.
_PRIOR_SIGMAS = (10.0, 10.0, 0.1, 0.03)
_MAX_ANGLE_SCALE = 0.15  # Radians. A rotation bends the path as much as a lean does over a radius.
_PROBE_SIGMA_PX = 0.2
_SAMPLE_SIGMA_PX = 2.0  # It includes what the polynomial lacks, such as a rotated box's growth.
_SIGMA_COUNT = 3.0
_MIN_MARGIN_PX = 3.0
_BACKLASH_FRACTION = 0.5  # Of a run-up, which is chosen well above the real backlash.
_PATH_FRACTIONS = (1.0, 0.75, 0.5, 0.25)
_GRID_SIZE = 49
_ROTATION_FRACTIONS = (1.0, 0.5, 0.25, 0.125)
_TERMS = np.array(list(itertools.combinations_with_replacement(range(4), 3)))
"""Each monomial's three factors, as indices into (1, x, y, theta)."""


class JogPlanner:
    """Positions are relative to the job's start. Margins are those of all targets, in one array."""

    def __init__(
        self, gains: np.ndarray, image_radius: float, max_jogs: np.ndarray, run_ups: np.ndarray
    ) -> None:
        """`gains` are each joint's pixels per unit, and `image_radius` is half a diagonal, px."""
        self.image_radius, self._max_jogs, self._run_ups = image_radius, max_jogs, run_ups
        self._scales = np.minimum(image_radius / gains, (np.inf, np.inf, _MAX_ANGLE_SCALE))
        self._prior = image_radius * np.take(_PRIOR_SIGMAS, np.count_nonzero(_TERMS, axis=1))
        self._rows: list[np.ndarray] = []
        self._margins: list[np.ndarray] = []

    def add_probe(self, position: np.ndarray, step: np.ndarray, change: np.ndarray) -> None:
        """Take the margins' change over a `step` that was free of backlash and ended there."""
        end, start = self._compute_features(np.array([position, position - step]))
        self._rows.append((end - start) / _PROBE_SIGMA_PX)
        self._margins.append(change / _PROBE_SIGMA_PX)

    def add_sample(self, position: np.ndarray, margins: np.ndarray) -> None:
        self._rows.append(self._compute_features(position[None])[0] / _SAMPLE_SIGMA_PX)
        self._margins.append(margins / _SAMPLE_SIGMA_PX)

    def plan_home(self, start: np.ndarray) -> np.ndarray:
        """Return the job's start, or the nearest position whose run-up is in view."""
        if self._is_reachable(np.zeros((1, 3)), start)[0]:
            return np.zeros(3)
        return _find_nearest(self._find_reachable(0.0, start), 0j)

    def plan_jog(self, multiples: tuple[float, float, float], start: np.ndarray) -> np.ndarray:
        """`multiples` are from -1 to 1: across the reachable area, and of the maximum rotation."""
        u, v, rotation = multiples
        positions = self._find_reachable(rotation * self._max_jogs[2], start)
        points = positions[:, 0] + 1j * positions[:, 1]
        offsets = points - points.mean()
        # The area is about a rectangle, at any angle. Each corner is extreme along a diagonal.
        diagonal = np.angle(offsets[np.argmax(abs(offsets))]) % (math.pi / 2)
        offsets *= np.exp(1j * (math.pi / 4 - diagonal))
        point = sum(
            (1 + a * u) * (1 + b * v) / 4 * points[np.argmax(a * offsets.real + b * offsets.imag)]
            for a, b in itertools.product((-1, 1), repeat=2)
        )
        return _find_nearest(positions, point)

    def _find_reachable(self, theta: float, start: np.ndarray) -> np.ndarray:
        """Return a grid of positions, at `theta` or the largest fraction of it that has any."""
        limit = np.minimum(self._max_jogs, 2 * self._scales)[:2]
        for fraction in _ROTATION_FRACTIONS:
            coarse = _make_grid(-limit, limit, fraction * theta)
            coarse = coarse[self._is_reachable(coarse, start)]
            if len(coarse):
                spacing = 2 * limit / (_GRID_SIZE - 1)
                lower = np.maximum(coarse[:, :2].min(axis=0) - spacing, -limit)
                upper = np.minimum(coarse[:, :2].max(axis=0) + spacing, limit)
                fine = _make_grid(lower, upper, fraction * theta)
                return np.concatenate([coarse, fine[self._is_reachable(fine, start)]])
        raise MeasurementError("a target is too near the edge of its image or search_region to jog")

    def _is_reachable(self, ends: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Whether every target is in view at each end, and on the way from `start` to it."""
        rows = np.array(self._rows)
        covariance = np.linalg.inv(rows.T @ rows + np.eye(len(_TERMS)))
        coefficients = covariance @ rows.T @ np.array(self._margins)
        # Each joint may be a run-up short of its path, or its backlash past it.
        run_up_features = self._compute_features(np.diag(self._run_ups))
        changes = (run_up_features - self._compute_features(np.zeros((1, 3)))) @ coefficients
        reserves = np.maximum(changes, -_BACKLASH_FRACTION * changes).sum(axis=0)
        is_reachable = np.ones(len(ends), bool)
        for fraction in _PATH_FRACTIONS:
            # A column for each position: reductions along a short row are slow.
            features = self._compute_features(start + fraction * (ends[is_reachable] - start)).T
            limits = _MIN_MARGIN_PX + reserves * (fraction == 1)  # The start may lack the reserves.
            sigmas = np.sqrt(np.einsum("ij,ij->j", covariance @ features, features))
            margins = (coefficients.T @ features - limits[:, None]).min(axis=0)
            is_reachable[is_reachable] = margins >= _SIGMA_COUNT * sigmas
        return is_reachable

    def _compute_features(self, positions: np.ndarray) -> np.ndarray:
        factors = np.vstack([np.ones(len(positions)), (positions / self._scales).T])
        first, second, third = _TERMS.T
        features = factors[first]
        for factor in factors[second], factors[third], self._prior[:, None]:
            features *= factor
        return features.T


def _make_grid(lower: np.ndarray, upper: np.ndarray, theta: float) -> np.ndarray:
    x, y = np.meshgrid(*np.linspace(lower, upper, _GRID_SIZE).T)
    return np.column_stack([x.ravel(), y.ravel(), np.full(x.size, theta)])


def _find_nearest(positions: np.ndarray, point: complex) -> np.ndarray:
    return positions[np.argmin(abs(positions[:, 0] + 1j * positions[:, 1] - point))]
