"""Convert one target's estimates to poses in meters, and to differences from a goal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.errors import GeometryError
from pixtrack_ros.tracking.box import Box, get_box_center
from pixtrack_ros.tracking.estimate import Estimate
from pixtrack_ros.tracking.fit.fitter import COVARIANCE_INFLATION
from pixtrack_ros.tracking.fit.solver import apply_update
from pixtrack_ros.tracking.image.template import compute_radius
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.pose import PoseSolver
from pixtrack_ros.tracking.kernels.solver import inflate_system
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.face_view import FaceNodes, FaceView, make_projection
from pixtrack_ros.vision.lens import Lens
from pixtrack_ros.vision.metric_pose import UNMEASURED_VARIANCE, GeometrySettings, MetricPose
from pixtrack_ros.vision.plane_normal import PlaneNormal
from pixtrack_ros.vision.pose_fit import PoseFit, fit_at_tilt, fit_tilt, match_similarity
from pixtrack_ros.vision.rotation import subtract_poses, to_rotation_vector

# The error that a part's side walls cause, in pixels: per unit of anisotropy, and at most.
_WALL_ERROR_PER_ANISOTROPY, _MAX_WALL_ERROR = 4.0, 0.04
_MAX_GOAL_SHAPE_ERROR = 0.002  # Of stretch and skew. Its square is the error in scale.
_SAME_VIEW_DISTANCE = 0.05  # Radians, or of the depth.


class PoseDifference(NamedTuple):
    value: Sequence[float]
    """The translation and the rotation vector from the goal, in the optical frame."""
    variances: Sequence[float]


Result = tuple[MetricPose, PoseDifference | None]


class PerspectiveMeter:
    """It learns the taught plane's normal from the poses that it measures."""

    def __init__(
        self, box: Box, lens: Lens, settings: GeometrySettings, normal: PlaneNormal
    ) -> None:
        self.normal, self._box, self._lens, self._settings = normal, box, lens, settings
        self._size_sigma = 0.0 if settings.planar else settings.size_tolerance / 2
        self._nodes = FaceNodes(lens, box)
        self._goal_fit: tuple[object, PoseFit] | None = None
        self.distortion = self._nodes.measure_distortion()
        ends = np.add(get_box_center(box), [(0, 0), (-box[2] / 2, 0), (box[2] / 2, 0)])
        rays = np.vstack([self._nodes.taught_view.rays, lens.unproject_pixels(ends)])
        self._solver = PoseSolver(
            rays, settings.teach_distance, settings.target_width, settings.planar
        )

    def measure_pose(self, estimate: Estimate, goal: Sequence[float] | None = None) -> Result:
        """`goal` has the fields of `station.goal.Goal`. Raises GeometryError."""
        polynomial = np.empty((2, 6))
        polynomial[:, 0], polynomial[:, 1:3], polynomial[:, 3:] = (
            estimate.center,
            estimate.warp,
            estimate.bend,
        )
        view = self._nodes.make_view(
            polynomial, estimate.equations.barrel if estimate.equations else 0
        )
        fit = self._fit_pose(view, estimate)
        position, quaternion = fit.pose
        covariance = _propagate_covariance(estimate, view, fit)
        # Independent errors: the size, the tilt (2), the normal (2), and each rival, at two sigmas.
        errors = np.array([(*position, 0, 0, 0), *fit.jacobian.T[4:], *fit.rival_offsets])
        errors[0] *= self._size_sigma
        errors[3:5] *= self.normal.sigma
        errors[5:] /= 2
        difference = None
        if goal:
            value, normal_errors = self._subtract_goal(view, fit, goal)
            offset_errors = errors.copy()
            offset_errors[3:5] = normal_errors
            difference = self._make_difference(value, position[2], offset_errors, covariance)
        covariance += errors.T.dot(errors)
        has_tilt = estimate.equations is not None
        if not has_tilt:
            covariance[3, 3] = covariance[4, 4] = UNMEASURED_VARIANCE
        x, y, z = map(sum, zip(position, self._lens.origin, strict=True))
        rotation, lean = to_rotation_vector(*quaternion), (2 * fit.tilt.real, 2 * fit.tilt.imag)
        pose = MetricPose((x, y, z), rotation, covariance, True, has_tilt, fit.is_ambiguous, lean)
        return pose, difference

    def _fit_pose(self, view: FaceView, estimate: Estimate) -> PoseFit:
        solver, normal, taught = self._solver, self.normal, self._nodes.taught_view
        equations = estimate.equations
        projection = make_projection(self._box, equations.edges if equations else None)
        solver.set_projection(projection)
        if not equations:
            return fit_at_tilt(solver, view, taught, normal.value, 0j)
        sigma = equations.systematic_sigma
        # A part that keeps about its size may lie on a leaning table, and show its side walls.
        is_planar, shift = self._settings.planar, abs(view.center - taught.center)
        if may_be_flat := is_planar or abs(math.log(estimate.scale)) < 0.02 + shift:
            wall_error = min(_WALL_ERROR_PER_ANISOTROPY * estimate.anisotropy, _MAX_WALL_ERROR)
            sigma = math.hypot(sigma, wall_error)
        system = inflate_system(equations.system, equations.update, COVARIANCE_INFLATION, sigma**2)
        view = FaceView(*view[:3], system)

        def fit_view() -> PoseFit:
            if is_planar:
                return fit_at_tilt(solver, view, taught, normal.value, 0j)
            return fit_tilt(solver, view, taught, normal.value, normal.rival)

        fit = fit_view()
        if normal.needs_view(fit.state, fit.normal_information):
            normal.add_view(view, taught.rays, projection)
            normal.solve(may_be_flat, is_planar)
            fit = fit_view()
        return fit

    def _subtract_goal(
        self, view: FaceView, fit: PoseFit, goal: Sequence[float]
    ) -> tuple[tuple[float, ...], np.ndarray]:
        """Return the difference, and its errors (2, 6) from the normal.

        Both poses come from a center, scale, angle and tilt, so that the model's errors cancel.
        """
        solver, pose = self._solver, fit.pose
        if not fit.is_flat:
            pose = solver.compute_pose(match_similarity(solver, view, fit.state))
        key = tuple(goal), self.normal.value
        if not self._goal_fit or self._goal_fit[0] != key:
            self._goal_fit = key, self._fit_goal(*goal)
        goal_fit = self._goal_fit[1]
        errors = (fit.jacobian - goal_fit.jacobian).T[6:] * self.normal.sigma
        return subtract_poses(pose, goal_fit.pose), errors

    def _fit_goal(self, x: float, y: float, scale: float, angle: float, *lean: float) -> PoseFit:
        """The goal's foreshortening is not stored, so it is iterated."""
        warp, tilt = Warp(x, y, scale, angle), 0j if self._settings.planar else complex(*lean) / 2
        for _ in range(4):
            view = self._nodes.make_view(warp.to_polynomial(), self.distortion * (scale**2 - 1))
            fit = fit_at_tilt(self._solver, view, self._nodes.taught_view, self.normal.value, tilt)
            update, radius = (
                self._solver.compute_residuals(fit.state),
                compute_radius(self._box[2:]),
            )
            if math.hypot(*update[4:6]) < _MAX_GOAL_SHAPE_ERROR * radius:
                break
            updated = apply_update(warp, update, radius)
            warp = warp._replace(stretch=updated.stretch, skew=updated.skew)
        return fit

    def _make_difference(
        self, value: tuple[float, ...], depth: float, errors: np.ndarray, covariance: np.ndarray
    ) -> PoseDifference:
        size, *rows = np.square(errors).tolist()
        # As far as the depth differs from the goal's, the piece's size may differ instead.
        size_weight = min((value[2] / depth / (2 * self._size_sigma + 1e-30)) ** 2, 1.0)
        # What a wrong tilt or normal does to the other axes cancels at the goal.
        distance = math.hypot(math.hypot(*value[:3]) / depth, *value[3:])
        weight = min(distance / _SAME_VIEW_DISTANCE, 1.0) ** 2
        variances = covariance.diagonal().tolist()
        for axis, column in enumerate(zip(*rows, strict=True)):
            variances[axis] += sum(column) * (1.0 if axis in (3, 4) else weight)
            variances[axis] += size_weight * size[axis] if axis < 2 else 0.0
        return PoseDifference(value, variances)


def _propagate_covariance(estimate: Estimate, view: FaceView, fit: PoseFit) -> np.ndarray:
    """Return the pose's covariance at a known tilt, from that of the center, scale and angle."""
    (a, b), (c, d) = estimate.warp.dot(view.inverse_axes).tolist()
    to_state = np.zeros((4, 4))
    to_state[:2, :2] = np.array([(d, -b), (-c, a)]) / (a * d - b * c)
    to_state[2, 2], to_state[3, 3] = -1 / estimate.scale, 1
    jacobian = fit.jacobian[:, :4].dot(to_state)
    return jacobian.dot(estimate.noise_covariance).dot(jacobian.T)


class TelecentricMeter:
    """It measures neither depth nor tilt."""

    distortion = 0.0

    def __init__(self, image_size: tuple[int, int], meters_per_pixel: float) -> None:
        self._center, self._meters_per_pixel = get_box_center((0, 0, *image_size)), meters_per_pixel
        self._jacobian = np.zeros((6, 4))
        self._jacobian[(0, 1, 5), (0, 1, 3)] = meters_per_pixel, meters_per_pixel, 1

    def measure_pose(self, estimate: Estimate, goal: Sequence[float] | None = None) -> Result:
        covariance = self._jacobian @ estimate.noise_covariance @ self._jacobian.T
        covariance[2, 2] = covariance[3, 3] = covariance[4, 4] = UNMEASURED_VARIANCE
        covariance[5, 5] += estimate.anisotropy**2  # A shear contains a rotation.
        pose = MetricPose(self._locate(estimate, self._center), (0, 0, estimate.angle), covariance)
        if not goal:
            return pose, None
        angle = math.remainder(estimate.angle - goal[3], math.tau)
        value = *self._locate(estimate, goal), 0, 0, angle
        return pose, PoseDifference(value, covariance.diagonal().tolist())

    def _locate(self, estimate: Estimate, origin: Sequence[float]) -> tuple[float, float, float]:
        (x, y), factor = estimate.center, self._meters_per_pixel
        return (x - origin[0]) * factor, (y - origin[1]) * factor, 0.0


PoseMeter = PerspectiveMeter | TelecentricMeter


def make_pose_meter(
    box: Box,
    image_size: tuple[int, int],
    camera: Camera | None,
    settings: GeometrySettings,
    saved_normal: tuple[float, float, float] | None = None,
) -> PoseMeter:
    """Raises GeometryError if `camera` and `settings` do not determine a pose."""
    if settings.meters_per_pixel:
        return TelecentricMeter(image_size, settings.meters_per_pixel)
    if not settings.known_lengths:
        raise GeometryError(
            "the metric scale is unknown: set target_width, teach_distance or meters_per_pixel"
        )
    if camera is None:
        raise GeometryError(
            "there is no calibration: have the camera publish camera_info, or set meters_per_pixel"
        )
    lens = camera.get_lens(image_size, settings.rectified)
    return PerspectiveMeter(box, lens, settings, PlaneNormal(saved_normal))
