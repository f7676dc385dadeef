"""Estimate the taught plane's normal, which one image does not give, from views of the moving face.

A normal n is the complex number ζ = (nx + i·ny) / (1 + nz): about half its angle from the optical
axis. The vector v(ζ) = (1 − ζ², i + iζ², −2ζ) is e1 + i·e2, for two orthogonal axes of equal length
in the plane. A rigid motion keeps them so, and a view's homography H thus has (H·v)ᵀ·(H·v) = 0.
That is a quartic in ζ, and the sum of the views' χ² is a Hermitian form in the powers of ζ.

A face that stays flat says more: H·v is a multiple of v, so it is orthogonal to v and to dv/dζ.
"""

import math

import numpy as np

from pixtrack_ros.tracking.kernels.polynomials import compute_costs, refine_minima
from pixtrack_ros.vision.face_view import FaceView

_PRIOR_SIGMA = 0.15  # Of ζ: a camera may lean by tens of degrees.
_CONFIDENCE_CHI_SQUARE = 11.8  # Of two parameters, for the probability of three sigmas.
# Every view has the template's errors, so their sum is less certain than independent ones' is.
_SHARED_ERROR_FACTOR = 3.0
_MIN_INFORMATION_GAIN = 0.2  # Of a new view, relative to the earlier ones' sum.
# Views are distinct if their states differ by this much. Similar views have the same errors.
_VIEW_SPACING, _MAX_VIEW_COUNT = (0.03, 0.03, 0.05, 0.1, 0.01, 0.01), 256
_AXIS_COEFFICIENTS = np.array([(1, 0, -1), (1j, 0, 1j), (0, -2, 0)])  # Of v, by powers of ζ.
_DERIVATIVE_COEFFICIENTS = np.array([(0, -2, 0), (0, 2j, 0), (-2, 0, 0)])  # Of dv/dζ.
_TYPICAL_LEAN = 0.02  # Of ζ: the scale of a Cauchy prior, which chooses between equal solutions.
_DIRECTIONS = np.exp(1j * np.linspace(0, math.tau, 12, endpoint=False))
_STARTS = np.outer((0.02, 0.1, 0.35), _DIRECTIONS[::2]).ravel()
_PROBES = np.outer(np.geomspace(1e-5, 0.6, 48), _DIRECTIONS).ravel()


class PlaneNormal:
    def __init__(self, saved: tuple[float, float, float] | None = None) -> None:
        """`saved` is an earlier `to_tuple`. Its sigma is widened, since its views may recur."""
        x, y, sigma = saved or (0, 0, _PRIOR_SIGMA)
        self.value, self.sigma = value, sigma = complex(x, y), min(1.4 * sigma, _PRIOR_SIGMA)
        """ζ, and its standard deviation. Other solutions that fit as well are within three."""
        self.rival: complex | None = None
        """Such a solution, if it is a separate one."""
        self.is_frozen = False
        """Whether it takes no more views."""
        self._view_keys: set[tuple[int, ...]] = set()
        self._view_count, self._information, self._may_be_flat = 0, 0.0, True
        prior = np.array([-value, 1, 0, 0, 0]) / sigma
        self._free_form = self._flat_form = np.outer(prior.conj(), prior)

    def to_tuple(self) -> tuple[float, float, float]:
        return self.value.real, self.value.imag, self.sigma

    def needs_view(self, state: tuple[float, ...], information: float) -> bool:
        """Whether a view at this pose `state` is worth adding. If so, it counts as added."""
        min_information = max(_MIN_INFORMATION_GAIN * self._information, 1 / _PRIOR_SIGMA**2)
        if self.is_frozen or (information < min_information and self.rival is None):
            return False
        key = tuple(round(value / step) for value, step in zip(state, _VIEW_SPACING, strict=False))
        if key in self._view_keys or len(self._view_keys) >= _MAX_VIEW_COUNT:
            return False
        self._view_keys.add(key)
        self._information += information
        return True

    def add_view(self, view: FaceView, taught_rays: np.ndarray, projection: np.ndarray) -> None:
        homography, covariance, to_face = _fit_homography(view, taught_rays, projection)
        face_axis = to_face @ _AXIS_COEFFICIENTS
        axis, powers = homography @ face_axis, self.value ** np.arange(3)
        factors = np.array([axis, _AXIS_COEFFICIENTS, _DERIVATIVE_COEFFICIENTS])
        quartics = np.array([sum(map(np.convolve, factor, axis)) for factor in factors])
        gradients = np.multiply.outer(factors @ powers, face_axis @ powers).reshape(3, 9)[:, :8]
        gradients[0] *= 2
        noise = gradients @ covariance @ gradients.conj().T * (_SHARED_ERROR_FACTOR / 2)
        self._free_form = self._free_form + np.outer(quartics[0].conj(), quartics[0] / noise[0, 0])
        self._flat_form = self._flat_form + quartics[1:].conj().T @ np.linalg.solve(
            noise[1:, 1:], quartics[1:]
        )
        self._view_count += 1

    def solve(self, may_be_flat: bool, is_planar: bool) -> None:
        """The face `may_be_flat` in its last view, and with `is_planar` it is known to be."""
        self._may_be_flat &= may_be_flat
        count = self._view_count
        function = bound = _CostFunction(
            self._flat_form if is_planar else self._free_form,
            self.value,
            (4 if is_planar else 2) * count,
        )
        if self._may_be_flat and not is_planar:
            flat = _CostFunction(self._flat_form, self.value, 4 * count)
            # It has 2 more degrees of freedom in each view.
            if flat.min_cost - bound.min_cost < (2 * count + _CONFIDENCE_CHI_SQUARE) * bound.misfit:
                function = flat
        # Most cameras face their plane, so a lean counts only as far as it is significant.
        significance = max(float(function.compute_ratios(np.zeros(1, complex))[0]), 1.0)
        self.value = function.best * (1 - 1 / significance**2)
        normals = np.append(bound.minima, bound.best + _PROBES)
        distances = abs(normals - self.value) * (bound.compute_ratios(normals) < 1)
        self.sigma = max(float(distances.max()) / 3, 1e-6)
        rival = max(bound.plausible_minima, key=lambda normal: abs(normal - self.value))
        self.rival = rival if abs(rival - self.value) > self.sigma else None


class _CostFunction:
    """The χ² of the normal, and its local minima."""

    def __init__(self, form: np.ndarray, start: complex, degrees_of_freedom: int) -> None:
        eigenvalues, eigenvectors = np.linalg.eigh(form)
        self._factor = factor = np.ascontiguousarray(
            eigenvectors.conj() * np.sqrt(eigenvalues.clip(0))
        )
        minima = np.append(_STARTS, start)
        refine_minima(factor, minima)
        self.minima, costs = minima, self._compute_costs(minima)
        self.min_cost = float(costs.min())
        self.misfit = max(_SHARED_ERROR_FACTOR * self.min_cost / degrees_of_freedom, 1.0)
        """Views that disagree, as those of a part with side walls do, have larger errors."""
        penalties = 3 * np.log1p(abs(minima / _TYPICAL_LEAN) ** 2)
        scores = costs / self.misfit + penalties / _SHARED_ERROR_FACTOR
        self.best = complex(minima[scores.argmin()])
        is_plausible = scores < scores.min() + _CONFIDENCE_CHI_SQUARE / _SHARED_ERROR_FACTOR
        self.plausible_minima = minima[is_plausible].tolist()

    def compute_ratios(self, normals: np.ndarray) -> np.ndarray:
        """Return values that are under 1 within the confidence region."""
        excess = self._compute_costs(normals) - self.min_cost
        return excess / (self.misfit * _CONFIDENCE_CHI_SQUARE)

    def _compute_costs(self, normals: np.ndarray) -> np.ndarray:
        return compute_costs(self._factor, normals)


def _fit_homography(
    view: FaceView, taught_rays: np.ndarray, projection: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the homography, the covariance of its first 8 entries, and the map that precedes it.

    That map centers and scales the taught rays.
    """
    center, spread = taught_rays.mean(axis=0), float(taught_rays.std(axis=0).mean())
    to_face = np.array([(1, 0, -center[0]), (0, 1, -center[1]), (0, 0, spread)]) / spread
    points = np.column_stack([(taught_rays - center) / spread, np.ones(len(taught_rays))])
    # The linear equations H₁₂·p − ray·(H₃·p − 1) = ray, for the shifts in template pixels.
    design = np.zeros((len(points), 2, 8))
    design[:, 0, :3] = design[:, 1, 3:6] = points
    design[:, :, 6:] = -view.rays[:, :, None] * points[:, None, :2]
    jacobian = projection @ (view.inverse_axes @ design).reshape(-1, 8)
    updates = projection @ (view.rays @ view.inverse_axes.T).ravel() + view.equations[:, -1]
    weighted = jacobian.T @ view.equations[:, :-1]
    covariance = np.linalg.inv(weighted @ jacobian)
    return np.append(covariance @ weighted @ updates, 1).reshape(3, 3), covariance, to_face
