"""Fit each camera's view of a plane to a target's poses at known positions of a stage or a robot.

The unknowns are the view, the target's point P on what moves, and its angle there. Perspective and
distortion have priors, so they are fitted as far as the samples show them, and are otherwise left
in the uncertainty. The noise of points and of angles is estimated from the residuals.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pixtrack_ros.motion.calibration.model import Mounting
from pixtrack_ros.motion.calibration.view import UPDATE_SIZE, View
from pixtrack_ros.motion.measurement_buffer import LEVER_ARM_PX
from pixtrack_ros.station.observation import Observation

# The priors' sigmas, over an update. The affine part is free, the camera may lean by tens of
# degrees, and a lens may distort by 5% about a center that is a few percent off.
_PRIOR_SIGMAS = np.array([1e3] * 6 + [0.3] * 2 + [0.003] * 2 + [0.05, 0.008])
_MIN_NOISE_PX = 0.001
_ITERATION_COUNT = 10


class Solution(NamedTuple):
    mounting: Mounting
    views: dict[str, View]
    residuals: dict[str, np.ndarray]
    """Meters, for each sample. An angle counts at `LEVER_ARM_PX`."""
    held_out_error: float
    """Meters, RMS: how well the other samples predict each one."""
    rival_error: float = math.inf
    """The same for the second-best mounting."""

    @property
    def residual(self) -> float:
        return compute_rms(np.concatenate(list(self.residuals.values())))


def fit_views(
    series: Mapping[str, Sequence[Observation]],
    positions: np.ndarray,
    mountings: Sequence[Mounting],
    shapes: Sequence[complex] | None = None,
) -> Solution:
    """Return the best of `mountings`. `positions` is (n, 3), and `shapes` as for `map_to_plane`."""
    solutions, shapes = [], [0j] * len(positions) if shapes is None else shapes
    for mounting in mountings:
        fits = [_fit_view(samples, positions, mounting, shapes) for samples in series.values()]
        views, residuals, errors = zip(*fits, strict=True)
        named = dict(zip(series, views, strict=True)), dict(zip(series, residuals, strict=True))
        solutions.append(Solution(mounting, *named, compute_rms(np.concatenate(errors))))
    best, *rivals = sorted(solutions, key=lambda solution: solution.residual)
    return best._replace(rival_error=rivals[0].held_out_error) if rivals else best


def compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _fit_view(
    samples: Sequence[Observation],
    positions: np.ndarray,
    mounting: Mounting,
    shapes: Sequence[complex],
) -> tuple[View, np.ndarray, np.ndarray]:
    """Return the view, and each sample's residual and held-out error."""
    pixels = np.array([sample.pose.point for sample in samples])
    rotations = mounting.sense * positions[:, 2]
    has_angle = np.array([sample.has_angle for sample in samples], float)
    view, point, unit = _fit_affine_view(samples[0], pixels, positions, mounting)
    # The last three unknowns are P, in pixels, and the angle. Without a rotation, P is held at 0.
    point_sigma = 1e6 if np.ptp(rotations) > 1e-4 else 1e-6
    prior = np.append(_PRIOR_SIGMAS, (point_sigma, point_sigma, 1e3)) ** -1.0
    noise = np.full(3, 0.1)  # Pixels, of x, y and the angle's arc.
    for iteration in range(_ITERATION_COUNT + 1):
        poses = [
            view.map_to_plane(sample.pose, shape)[0]
            for sample, shape in zip(samples, shapes, strict=True)
        ]
        points, angles = map(np.array, zip(*poses, strict=True))
        shifts = (mounting.transform_point(point, positions) - points) / unit
        phasors = np.exp(1j * (rotations - angles))
        arcs = LEVER_ARM_PX * has_angle * np.angle(phasors * np.conj(has_angle @ phasors))
        residuals = np.column_stack([shifts.real, shifts.imag, arcs])

        by_point, by_angle = view.compute_sensitivities(pixels)
        by_point = np.column_stack([by_point / unit, -np.exp(1j * rotations)[:, None] * (1, 1j, 0)])
        by_angle = np.column_stack([by_angle, np.tile((0, 0, 1), (len(samples), 1))])
        by_angle *= LEVER_ARM_PX * has_angle[:, None]
        design = np.stack([by_point.real, by_point.imag, by_angle], axis=1) / noise[:, None]
        stacked = np.vstack([design.reshape(-1, len(prior)), np.diag(prior)])
        orthogonal, triangle = np.linalg.qr(stacked)
        blocks = orthogonal[: residuals.size].reshape(design.shape)
        leverage = blocks @ blocks.swapaxes(1, 2)
        if iteration == _ITERATION_COUNT:
            break
        current = np.concatenate([np.zeros(6), view.perspective, view.distortion, np.zeros(3)])
        right_side = np.append(residuals / noise, -prior * current)
        update = np.linalg.solve(triangle, orthogonal.T @ right_side)
        # A wrong mounting can ask for any perspective.
        update /= max(2 * abs(update[6:UPDATE_SIZE]).max(), 1.0)
        view, point = (
            view.apply_update(update[:UPDATE_SIZE]),
            point + unit * complex(*update[-3:-1]),
        )
        remaining = np.square(residuals - design @ update * noise).sum(axis=0)
        freedom = (len(samples), len(samples), has_angle.sum()) - np.einsum("nii->i", leverage)
        variances = (
            remaining[:2].sum() / max(freedom[:2].sum(), 1),
            remaining[2] / max(freedom[2], 1),
        )
        noise = np.sqrt(np.repeat(variances, (2, 1))) + _MIN_NOISE_PX

    # Leaving a sample out divides its residual by 1 − leverage.
    held_out = np.linalg.solve((1 + 1e-9) * np.eye(3) - leverage, (residuals / noise)[..., None])
    covariance_root = np.asarray(np.linalg.qr(np.linalg.inv(triangle)[:UPDATE_SIZE].T, mode="r")).T
    fitted, predicted = unit * np.linalg.norm([residuals, held_out[..., 0] * noise], axis=2)
    return replace(view, uncertainty=covariance_root), fitted, predicted


def _fit_affine_view(
    sample: Observation, pixels: np.ndarray, positions: np.ndarray, mounting: Mounting
) -> tuple[View, complex, float]:
    """Return it, P, and the meters per pixel. A·pixel + b − R(θ)·P is where the pivot is seen."""
    offsets, rotations = pixels - pixels.mean(), mounting.sense * positions[:, 2]
    terms = [offsets.real, offsets.imag, np.ones(len(pixels))]
    if np.ptp(rotations) > 1e-4:
        terms.append(-np.exp(1j * rotations))
    pivots = mounting.transform_point(0j, positions)
    by_u, by_v, mean, point = np.append(
        np.linalg.lstsq(np.array(terms).T, pivots, rcond=None)[0], 0
    )[:4]
    row = np.array([by_u, by_v, mean - by_u * pixels.real.mean() - by_v * pixels.imag.mean()])
    view = View(sample.camera, np.array([row.real, row.imag, (0, 0, 1)]), sample.image_size)
    return view, complex(point), math.sqrt(abs((by_u.conjugate() * by_v).imag)) or 1e-9
