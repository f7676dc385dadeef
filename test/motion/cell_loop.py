"""The controller and the simulated cell in simulated time, with exact geometry and no images."""

import cmath
import functools
import heapq
import math
import pickle
from dataclasses import replace

import numpy as np

from pixtrack_ros.motion.controller import Controller
from pixtrack_ros.motion.settings import RATE, ServoSettings
from pixtrack_ros.motion.stamp_skew import StampSkew
from pixtrack_ros.motion.trajectory import Waypoint
from pixtrack_ros.sim.cell import DESIGNS, JOINTS, Cell
from pixtrack_ros.sim.rig import Rig
from pixtrack_ros.station.observation import Observation, Pose2D

RIG = Rig(background="plain", part_size=8)
ANGLE_NOISE_PER_PIXEL = 1 / 30
JOINT_ORIGIN = 0.2
TIGHT_DEADBANDS = {"deadband": 1.2e-6, "deadband_angle": 2e-4}


class CellLoop:
    """The attributes in the second block of `__init__` are for tests to set, to inject faults."""

    def __init__(
        self, design, seed=0, is_round=False, order=(0, 1, 2), signs=(1, 1, 1), **parameters
    ):
        """The servo's joint n is the cell's joint `order[n]`, multiplied by `signs[n]`."""
        self.trackers = [f"t{index}" for index in range(len(design.targets))]
        defaults = {"trackers": self.trackers, "joints": JOINTS, "axes": "x,y,angle"}
        self.parameters = defaults | parameters
        self.cell, self.now, self.rng = Cell(design, 0.0), 0.0, np.random.default_rng(seed)
        self.stage, self.is_round, self.goals = self.cell.stage, is_round, {}
        self.servo_to_cell = (np.eye(3)[list(order)] * np.array(signs)[:, None]).T
        self.joint_origin = np.array([JOINT_ORIGIN, JOINT_ORIGIN, 0.0])
        self.configure_stage(theta_origin=JOINT_ORIGIN)
        self._deliveries, self._delivery_count, self._tick_count = [], 0, 0
        self._position_error = 0j
        self.min_margin = math.inf
        self._clear_records()
        self.restart()

        self.muted = set()
        """Tracker names, "encoders" (the real joint states), or "joints" (every publisher)."""
        self.noise_px, self.sigma_px, self.size, self.target_errors = 0.006, None, 1.0, {}
        self.vibration_px, self.vibration_hz = 0.0, 7.0
        self.latency, self.stamp_skew, self.search_time = 0.0, 0.0, 0.05
        self.is_streaming = not self.controller.settings.camera_trigger
        self.position_noise = 0.0
        """The standard deviation of the true x and y at the end of each trajectory, m."""
        self.zeros_period = None
        """The period of a second publisher of joint states, which sends zeros."""

    def restart(self, **changes):
        self.controller = Controller(ServoSettings.from_values(self.parameters | changes))
        self._skew_estimators = {name: StampSkew() for name in self.trackers}

    def restart_with_calibration(self):
        calibration = self.controller.calibration
        self.restart()
        self.controller.calibration = calibration

    def configure_servo(self, **changes):
        self.parameters |= changes
        self.controller.settings = ServoSettings.from_values(self.parameters)

    def configure_stage(self, **changes):
        self.stage.apply_settings(replace(self.stage.settings, **changes))

    def move_camera(self, index, **changes):
        cameras = list(self.cell.design.cameras)
        cameras[index] = replace(cameras[index], **changes)
        self.cell.design = replace(self.cell.design, cameras=tuple(cameras))

    def set_goal(self):
        poses, self._goal_scales = zip(*self._project_targets(), strict=True)
        self.goals = dict(zip(self.trackers, poses, strict=True))
        self._goal_offset = self.cell.get_offset()

    def get_offset(self):
        (shift, angle), (goal_shift, goal_angle) = self.cell.get_offset(), self._goal_offset
        return shift - goal_shift, angle - goal_angle

    def get_error(self):
        """Return the true distance from the goal, in meters and degrees."""
        shift, angle = self.get_offset()
        return abs(shift), math.degrees(abs(angle))

    def send_command(self, command):
        if command.twist is not None:
            self.twists.append(command.twist)
            velocity = self.servo_to_cell @ command.twist[[0, 0, 1], [0, 1, 2]]
            self.stage.set_velocity(velocity.tolist(), self.now)
        if command.trigger_cameras:
            self.trigger_count += 1
            self._capture_images(self.search_time)
        if command.trajectory:
            is_driven = np.arange(3) < len(self.controller.settings.joints)
            reading = np.array(self.stage.read_encoders())
            to_cell = self.servo_to_cell
            waypoints = [
                Waypoint(
                    time,
                    np.where(is_driven, to_cell @ (position - self.joint_origin), reading),
                    to_cell @ velocity,
                )
                for time, position, velocity in command.trajectory.waypoints[1:]
            ]
            (self.moves if len(waypoints) > 1 else self.stops).append(waypoints)
            self.stage.follow_trajectory(waypoints, self.now)
            if self.position_noise:
                self._position_error = complex(*self.rng.normal(0, self.position_noise, 2))

    def request_stop(self):
        self.send_command(self.controller.stop("stopped by the test", self.now))

    def run_cycle(self):
        self._tick_count += 1
        self.now = now = self._tick_count / RATE
        self.stage.advance(now)
        self.path.append(tuple(self.stage.joints))
        self.setpoint_velocities.append(self.stage.setpoint_velocity)
        if not self.muted & {"joints", "encoders"} and self._tick_count % 2 == 0:
            positions = self.stage.read_encoders() @ self.servo_to_cell + self.joint_origin
            self.controller.add_joints(JOINTS[::-1], positions.tolist()[::-1], 0.0, now)
        sends_zeros = self.zeros_period and "joints" not in self.muted
        if sends_zeros and self._tick_count % round(self.zeros_period * RATE) == 1:
            self.controller.add_joints(JOINTS, [0.0] * 3, 0.0, now)
        if self.is_streaming and self._tick_count % 3 == 0:
            is_triggered = self.controller.settings.camera_trigger
            self._capture_images(self.search_time if is_triggered else 0.0)
        while self._deliveries and self._deliveries[0][0] <= now + 1e-9:
            self._deliver_observation(*heapq.heappop(self._deliveries)[2:])
        self.send_command(self.controller.update(now))

    def run_for(self, seconds):
        for _ in range(round(seconds * RATE)):
            self.run_cycle()

    def calibrate(self, **options):
        return self._run_job(self.controller.calibrate, **options)

    def align(self, **options):
        return self._run_job(self.controller.align, **options)

    def _run_job(self, start_job, on_tick=lambda seconds: None):
        """Return the finished job. Its duration is `job_duration`."""
        self._clear_records()
        started_at, job = self.now, start_job(self.now)
        while self.controller.job:
            on_tick(self.now - started_at)
            self.run_cycle()
            assert self.now - started_at < 300
        self.job_duration = self.now - started_at
        return job

    def _clear_records(self):
        self.moves, self.stops, self.twists, self.trigger_count = [], [], [], 0
        self.path, self.setpoint_velocities = [], []

    def _project_targets(self):
        """Yield each target's true pose in its image, and its magnification."""
        design, (points, angle) = self.cell.design, self.cell.get_target_poses()
        for index, (camera_index, _) in enumerate(design.targets):
            camera = design.cameras[camera_index]
            point = complex(points[index]) + self.target_errors.get(index, 0) + self._position_error
            (a, b, c), (d, e, f), (g, h, i) = _compute_homography(camera)
            pixels = []
            for step in 0, 2, 2j:  # Finite differences along the part's axes, px.
                offset = (
                    point + step * camera.meters_per_pixel * cmath.exp(1j * angle) - camera.center
                )
                x, y = offset.real, offset.imag
                pixel = complex(a * x + b * y + c, d * x + e * y + f) / (g * x + h * y + i)
                pixels.append(camera.distort_pixel(pixel))
            x_axis, y_axis = pixels[1] - pixels[0], pixels[2] - pixels[0]
            y_axis *= -1 if camera.is_mirrored else 1
            scale = math.sqrt(abs((x_axis.conjugate() * y_axis).imag))
            yield Pose2D(pixels[0], cmath.phase(x_axis - 1j * y_axis)), scale

    def observe_targets(self):
        """Return each tracker's observation, or None if it does not see its target."""
        observations = {}
        vibration = self.vibration_px * math.sin(math.tau * self.vibration_hz * self.now)
        projections = list(self._project_targets())
        for index, name in enumerate(self.trackers):
            (point, angle), scale = projections[index]
            margins = point.real - 50, point.imag - 50, 589 - point.real, 429 - point.imag
            margin = min(margins)
            self.min_margin = min(self.min_margin, margin)
            observation = None
            if name not in self.muted and margin >= 0:
                x, y, arc = self.rng.normal(0, self.noise_px, 3).tolist()
                angle = 0.0 if self.is_round else angle + arc * ANGLE_NOISE_PER_PIXEL
                observation = Observation(
                    Pose2D(point + complex(x + vibration, y + vibration / 2), angle),
                    self.goals.get(name),
                    self.sigma_px or self.noise_px,
                    3.2 if self.is_round else self.noise_px * ANGLE_NOISE_PER_PIXEL,
                    margin,
                    "camera" if len(self.cell.design.cameras) == 1 else f"camera{index}",
                    RIG.size,
                    self.size * scale / self._goal_scales[index] if self.goals else 1.0,
                    margins,
                )
            observations[name] = observation
        return observations

    def _capture_images(self, search_time):
        due_at = self.now + (search_time + self.latency)
        for name, observation in self.observe_targets().items():
            self._delivery_count += 1
            delivery = (due_at, self._delivery_count, name, observation, self.now)
            heapq.heappush(self._deliveries, delivery)

    def _deliver_observation(self, name, observation, exposed_at):
        controller, estimator = self.controller, self._skew_estimators[name]
        age = self.now - exposed_at + self.stamp_skew
        if observation is None:
            controller.add_problem(name, "nothing like the target is in view", age, self.now)
            return
        if not controller.settings.camera_trigger:
            age = estimator.correct_age(age, self.now, controller.settings.timeout)
        controller.add_observation(name, observation, age, self.now, estimator.skew)


@functools.lru_cache(maxsize=16)
def _compute_homography(camera):
    """From the part's plane, relative to `camera.center`, to undistorted pixels: a DLT."""
    rows = []
    for point in 200 * camera.meters_per_pixel * np.array([1, 1j, -1, -1j]):
        x, y = point.real, point.imag
        u, v = replace(camera, distortion=0.0).project_point(camera.center + point, RIG)
        rows += [(x, y, 1, 0, 0, 0, -u * x, -u * y, u), (0, 0, 0, x, y, 1, -v * x, -v * y, v)]
    system = np.array(rows)
    return np.append(np.linalg.solve(system[:, :8], system[:, 8]), 1).reshape(3, 3).tolist()


@functools.cache
def _serialize_calibrated_loop(design_name, is_round, joints, axes):
    loop = CellLoop(DESIGNS[design_name], is_round=is_round, joints=joints, axes=axes)
    assert (job := loop.calibrate()).succeeded, job.message
    loop.set_goal()
    return pickle.dumps(loop)  # Unpickling is several times faster than copy.deepcopy.


def make_calibrated_loop(
    design_name="crooked",
    shift=0.0025,
    angle=0.07,
    is_round=False,
    joints=JOINTS,
    axes="x,y,angle",
    **parameters,
):
    """Return a copy of a cached loop with a calibration and a goal, and the part off the goal."""
    loop = pickle.loads(_serialize_calibrated_loop(design_name, is_round, joints, axes))
    loop.configure_servo(**parameters)
    loop.cell.load_part(shift, angle)
    return loop
