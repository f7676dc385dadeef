"""The solver that stages and robots share, on exact geometry with noisy positions."""

import math

import numpy as np
import pytest

from pixtrack_ros.motion.calibration.model import Mounting
from pixtrack_ros.motion.calibration.solver import compute_rms, fit_views
from pixtrack_ros.station.observation import Observation, Pose2D
from pixtrack_ros.tracking.image.warp import Warp

MOUNTINGS = Mounting(False, 1), Mounting(True, -1)
FIELD = np.add.outer(np.linspace(-0.075, 0.075, 5), 1j * np.linspace(-0.052, 0.052, 5)).ravel()


class Scene:
    """A field of 200 mm at VGA, behind 4% of barrel distortion, under a leaning camera."""

    def __init__(self, seed, mounting=MOUNTINGS[0]):
        self.rng = rng = np.random.default_rng(seed)
        self.mounting, self.is_mirrored = mounting, seed % 3 == 0
        self._roll, self._lean = np.exp(1j * rng.uniform(0, 7)), rng.uniform(0, 0.3)
        self._principal_point = complex(*rng.normal((319.5, 239.5), 8))

    def project_point(self, point):
        x, y = point.real, point.imag
        pixel = 3200 * complex(x, y * math.cos(self._lean)) / (1 + y * math.sin(self._lean) / 0.3)
        pixel *= 1 - 0.04 * abs(pixel / 400) ** 2
        return self._principal_point + (pixel.conjugate() if self.is_mirrored else pixel)

    def observe(self, point, angle):
        """Return the observation and the warp's shape, of a part at a pose in the field."""
        pixel = self.project_point(point)
        steps = 1e-6 * np.exp(1j * angle) * np.array([1, -1j if self.is_mirrored else 1j])
        axes = np.array([self.project_point(point + step) - pixel for step in steps])
        warp = Warp.from_rows([(*axes.real * 300, 0), (*axes.imag * 300, 0)])
        observation = Observation(Pose2D(pixel, warp.angle), None, 0.01, 3e-4, 50, "", (640, 480))
        return observation, complex(warp.stretch, warp.skew)

    def calibrate(self, spread, noise):
        rng, grid = self.rng, np.linspace(-spread, spread, 4)
        points = np.add.outer(0.075 * grid, 0.052j * grid).ravel()
        angles, offset = rng.uniform(-1, 1, len(points)), 0.02 - 0.01j
        rotations = np.exp(1j * self.mounting.sense * angles)
        seen = points * self._roll
        shifts = (
            seen / rotations - offset if self.mounting.carries_camera else seen - rotations * offset
        )
        positions = np.column_stack([shifts.real, shifts.imag, angles])
        positions += rng.normal(0, (noise, noise, 10 * noise), positions.shape)
        observations, shapes = zip(
            *map(self.observe, points, self.mounting.sense * angles), strict=True
        )
        return fit_views({"camera": observations}, positions, MOUNTINGS, shapes)

    def compute_errors(self, view):
        """Return the errors of points and angles over the field, and the points' sigmas."""
        rows = []
        for point, angle in zip(FIELD, self.rng.uniform(-3, 3, len(FIELD)), strict=True):
            observation, shape = self.observe(point, angle)
            pose = view.map_to_plane(observation.pose, shape)[0]
            sigma = np.linalg.norm(view.compute_errors(observation.pose.point)[0])
            rows.append((abs(pose.point - point * self._roll), pose.angle - angle, sigma))
        errors, angles, sigmas = np.array(rows).T
        return errors, np.angle(np.exp(1j * (angles - angles[0]))), sigmas


@pytest.mark.parametrize("mounting", MOUNTINGS)
def test_samples_over_the_field_give_its_points_angles_and_a_true_error(mounting):
    for seed in range(6):
        scene = Scene(seed, mounting)
        solution = scene.calibrate(spread=1, noise=2e-5)
        view = solution.views["camera"]
        errors, angles, sigmas = scene.compute_errors(view)
        assert solution.mounting == mounting and view.is_mirrored == scene.is_mirrored
        assert errors.max() < 7e-5 and np.ptp(angles) < math.radians(0.06)
        assert np.all(errors < 4 * sigmas) and sigmas.max() < 5e-5
        assert 2e-5 < solution.held_out_error < 6e-5 < solution.rival_error


def test_samples_near_the_center_leave_the_corners_uncertain():
    for seed in range(6):
        scene = Scene(seed)
        solution = scene.calibrate(spread=0.04, noise=2e-7)
        errors, _, sigmas = scene.compute_errors(solution.views["camera"])
        assert solution.held_out_error < 1e-6 and compute_rms(errors) > 1e-4
        assert np.all(errors < 3 * sigmas) and sigmas[len(FIELD) // 2] < 1e-6
