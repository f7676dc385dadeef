"""Fit a flat face's pose through the lens, and choose between the tilts that fit.

A state has 8 entries: the center's ray (2), the logarithm of its depth over the taught depth, the
spin about the normal, the tilt (2) and the taught normal (2). `plane_normal.py` defines a normal;
the tilt is the current one minus the taught one. A fit holds the taught normal constant.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.kernels.pose import PoseSolver
from pixtrack_ros.vision.face_view import SIMILARITY_EQUATIONS, FaceView
from pixtrack_ros.vision.rotation import Pose, subtract_poses

State = tuple[float, ...]

_FREE_PRECISION, _FIXED_PRECISION = 10.0, 1e18  # Of the prior on an unknown and a known tilt.
_SIGNIFICANT_CHI_SQUARE = 16.0  # A tilt that fits worse than the best by less is not ruled out.
_DEGREES_OF_FREEDOM = 4  # The warp's ten parameters, minus the pose's six.


class PoseFit(NamedTuple):
    state: State
    pose: Pose
    jacobian: np.ndarray
    """(6, 8), as `PoseSolver.linearize_fit` defines it."""
    normal_information: float
    rival_offsets: tuple[tuple[float, ...], ...] = ()
    """From `pose` to each other one that fits about as well."""
    is_ambiguous: bool = False
    is_flat: bool = True
    """Whether no significant tilt was fitted. The center, scale and angle are then the warp's."""

    @property
    def tilt(self) -> complex:
        return complex(*self.state[4:6])


def match_similarity(solver: PoseSolver, view: FaceView, start: State) -> State:
    """Return the state with the tilt of `start`, and the center, scale and angle of `view`."""
    solver.set_view(view.rays, view.inverse_axes, SIMILARITY_EQUATIONS)
    state = solver.fit_state(start, complex(*start[4:6]), _FIXED_PRECISION)[0]
    return *state[:4], *start[4:]  # The prior holds the tilt only to within rounding.


def fit_at_tilt(
    solver: PoseSolver, view: FaceView, taught: FaceView, normal: complex, tilt: complex
) -> PoseFit:
    """As `match_similarity`, for this `tilt`."""
    start = _decompose_view(view, taught, normal)
    state = match_similarity(solver, view, (*start[:4], tilt.real, tilt.imag, *start[6:]))
    jacobian, information = solver.linearize_fit(state, _FIXED_PRECISION, 1.0)
    return PoseFit(state, solver.compute_pose(state), jacobian, information)


def fit_tilt(
    solver: PoseSolver,
    view: FaceView,
    taught: FaceView,
    normal: complex,
    rival_normal: complex | None,
) -> PoseFit:
    solver.set_view(view.rays, view.inverse_axes, view.equations)
    (cost, best), (other_cost, other) = _fit_both_tilts(solver, view, taught, normal)
    misfit = max(cost / _DEGREES_OF_FREEDOM, 1.0)
    max_cost = cost + _SIGNIFICANT_CHI_SQUARE * misfit
    jacobian, information = solver.linearize_fit(best, _FREE_PRECISION, misfit)
    rivals = [other] * (other_cost < max_cost)
    if rival_normal is not None:
        rivals.append(_fit_both_tilts(solver, view, taught, rival_normal)[0][1])
    # Noise alone would read as a tilt, and the tilt's error would spread to the other axes.
    state, flat_cost = solver.fit_state((*best[:4], 0, 0, *best[6:]), 0j, _FIXED_PRECISION)
    if is_flat := flat_cost < max_cost:
        state = match_similarity(solver, view, (*state[:4], 0.0, 0.0, *state[6:]))
        rivals.append(best)
    else:
        state = best
    pose = solver.compute_pose(state)
    offsets = tuple(subtract_poses(solver.compute_pose(rival), pose) for rival in rivals)
    is_ambiguous = False
    if offsets and not is_flat:
        tilt_sigma = math.hypot(*jacobian[3:, 4:6].ravel().tolist())
        is_ambiguous = any(math.hypot(*offset[3:]) > 3 * tilt_sigma for offset in offsets)
    return PoseFit(state, pose, jacobian, information, offsets, is_ambiguous, is_flat)


def _fit_both_tilts(
    solver: PoseSolver, view: FaceView, taught: FaceView, normal: complex
) -> list[tuple[float, State]]:
    """Return two pairs of χ² and state, the better one first. They may be equal."""
    first, cost = solver.fit_state(_decompose_view(view, taught, normal), 0j, _FREE_PRECISION)
    second, second_cost = solver.fit_state(_reflect_state(first), 0j, _FREE_PRECISION)
    return sorted([(cost, first), (second_cost, second)])


def _decompose_view(view: FaceView, taught: FaceView, normal: complex) -> State:
    """Return one of the two states that the view's affine part allows.

    The face's axes e1 + i·e2 appear as the complex 2-vector w. Over the depth they are
    f = (w, 0) + β·(ray, 1), where fᵀ·f = 0 is a quadratic in β.
    """
    wx = 1 - normal**2 + 2 * normal * taught.center.real
    wy = 1j + 1j * normal**2 + 2 * normal * taught.center.imag
    wx, wy = ((a * wx + b * wy) / (1 + abs(normal) ** 2) for a, b in taught.inverse_axes.tolist())
    (a, b), (c, d) = view.inverse_axes.tolist()
    wx, wy = (d * wx - b * wy) / (a * d - b * c), (a * wy - c * wx) / (a * d - b * c)
    x, y = view.center.real, view.center.imag
    square, product = 1 + x * x + y * y, wx * x + wy * y
    beta = (cmath.sqrt(product**2 - square * (wx * wx + wy * wy)) - product) / square
    amplitude = (wx - 1j * wy + beta * complex(x, -y)) / 2  # f = amplitude · v(current).
    current = -beta / (2 * amplitude)
    logarithm, tilt = -cmath.log(amplitude * (1 + abs(current) ** 2)), current - normal
    return x, y, logarithm.real, logarithm.imag, tilt.real, tilt.imag, normal.real, normal.imag


def _reflect_state(state: State) -> State:
    """Reflect the normal about the center's ray. Only perspective tells the two apart."""
    ray, normal = complex(*state[:2]), complex(*state[6:])
    ray /= 1 + math.hypot(1, abs(ray))
    current = normal + complex(*state[4:6])
    relative = (current - ray) / (1 + ray.conjugate() * current)
    tilt = (ray - relative) / (1 + ray.conjugate() * relative) - normal
    return *state[:4], tilt.real, tilt.imag, *state[6:]
