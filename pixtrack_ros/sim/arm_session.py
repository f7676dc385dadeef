"""The robot node's logic on the simulated arm, without ROS: for tests and benchmarks."""

import math

import numpy as np

from pixtrack_ros.motion.robot.acquisition import Capture
from pixtrack_ros.motion.robot.picker import Picker
from pixtrack_ros.motion.robot.settings import RobotSettings
from pixtrack_ros.motion.robot.tool import ToolPose
from pixtrack_ros.sim.arm import (
    FIRST_PART,
    IMAGE_SIZE,
    VIEW_POSE,
    Arm,
    TrayPart,
    measure_pose_error,
    plan_samples,
)
from pixtrack_ros.station.snapshot import Instance, Snapshot, make_snapshot
from pixtrack_ros.tracking.tracker import Tracker

_SYMMETRY_ORDERS = {"bracket": 1, "flange": 4, "washer": 0}
_SIGMAS = np.array([0.02, 0.02, 2e-4, 3e-4])  # Of x, y, scale and angle.


class ArmSession:
    """A `Picker` on an `Arm`. Unless `is_rendered`, instances are exact geometry plus noise."""

    def __init__(
        self,
        arm: Arm,
        is_rendered: bool = False,
        settings: RobotSettings | None = None,
        seed: int = 0,
    ) -> None:
        self.arm, self.picker = arm, Picker(settings or RobotSettings())
        self._rng, self._tracker = np.random.default_rng(seed), Tracker() if is_rendered else None
        self._taught_jacobian = self._compute_jacobian(FIRST_PART)
        if self._tracker:
            self._tracker.init(arm.render_image(), arm.compute_box(FIRST_PART))

    def capture_image(self) -> Capture:
        arm, tracker = self.arm, self._tracker
        if tracker:
            snapshot = make_snapshot(tracker, tracker.find(arm.render_image()))
        else:
            instances = tuple(map(self._make_instance, arm.parts))
            snapshot = Snapshot(instances, arm.shape, _SYMMETRY_ORDERS[arm.shape], IMAGE_SIZE)
        return Capture(snapshot, arm.read_tool())

    def add_samples(self, tools: list[ToolPose]) -> None:
        arm = self.arm
        for tool in tools:
            arm.move_tool(tool)
            arm.parts = [TrayPart.from_grasp(tool) if arm.mounting == "fixed" else FIRST_PART]
            self.picker.add_sample(self.capture_image())

    def calibrate(self, extent: float = 1.0) -> str:
        """Calibrate over `extent` of the image, and show the grasp. Return the first answer."""
        self.add_samples(plan_samples(self.arm, extent))
        answer = self.picker.calibrate()
        self.show_grasp()
        return answer

    def show_grasp(self) -> None:
        self.locate_parts([FIRST_PART])
        self.arm.move_tool(FIRST_PART.grasp)
        self.picker.set_grasp(self.arm.read_tool())

    def locate_parts(
        self, parts: list[TrayPart], tool: ToolPose = VIEW_POSE
    ) -> tuple[list[ToolPose], str]:
        self.arm.parts = parts
        self.arm.move_tool(tool)
        return self.picker.locate(self.capture_image())

    def measure_pick_errors(self, parts: list[TrayPart]) -> np.ndarray:
        """Return each pick pose's error from the nearest equivalent true grasp, in mm and °."""
        order, errors = _SYMMETRY_ORDERS[self.arm.shape], []
        for pose in self.locate_parts(parts)[0]:
            implied = TrayPart.from_grasp(pose)
            part = min(parts, key=lambda part: abs(part.point - implied.point))
            offset = math.remainder(part.angle - implied.angle, math.tau / order) if order else 0
            errors.append(
                measure_pose_error(pose, part._replace(angle=implied.angle + offset).grasp)
            )
        return np.reshape(errors, (-1, 2))

    def _compute_jacobian(self, part: TrayPart) -> np.ndarray:
        pixels = self.arm.project_offsets(part, np.vstack([np.eye(2), -np.eye(2)]))
        return (pixels[:2] - pixels[2:]).T / 2

    def _make_instance(self, part: TrayPart) -> Instance:
        dx, dy, scale, angle = self._rng.normal(0, _SIGMAS)
        center = self.arm.project_offsets(part, np.zeros((1, 2)))[0] + (dx, dy)
        noise = np.array([(1 + scale, -angle), (angle, 1 + scale)])
        warp = noise @ self._compute_jacobian(part) @ np.linalg.inv(self._taught_jacobian)
        axes = ("x", "y", "scale", "angle")[: 4 if _SYMMETRY_ORDERS[self.arm.shape] else 3]
        return Instance(center, center, warp, np.diag(_SIGMAS**2), axes)
