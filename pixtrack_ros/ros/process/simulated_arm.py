"""The simulated arm with a tracker and the robot node, as processes: for the demo and tests."""

import subprocess
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray, PoseStamped
from std_srvs.srv import SetBool

from pixtrack_ros.errors import RequestError
from pixtrack_ros.motion.robot.tool import ToolPose
from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.process.harness import Probe, start_node, stop_node
from pixtrack_ros.sim.arm import BASE_FRAME, FIRST_PART, Arm


class SimulatedArm(Probe):
    def __init__(self, namespace: str) -> None:
        super().__init__(namespace)
        self._processes: list[subprocess.Popen[bytes]] = []
        self.pick_poses = self.record_messages(PoseArray, "pixtrack_robot/pick_poses")
        self._tool_poses = self.record_messages(PoseStamped, "tool_pose", 1)
        self._statuses = self.record_messages(DiagnosticArray, "pixtrack/status", 1)
        self._target_publisher = self.create_publisher(PoseStamped, "sim_arm/target_pose", 10)

    def start(self, mounting: str, **robot_parameters: Any) -> None:
        """Start all nodes, and wait until the tracker has been taught the first part."""
        box = list(Arm(mounting).compute_box(FIRST_PART))
        for executable, parameters in (
            ("sim_arm_node", {"mounting": mounting}),
            ("tracker_node", {"initial_box": box, "scale_range": "0.9,1.1"}),
            ("robot_node", robot_parameters),
        ):
            self._processes.append(
                start_node(executable, self.get_namespace(), parameters, ["--log-level", "error"])
            )
        self.wait_until(
            "the tracker",
            lambda: self._statuses and messages.read_status(self._statuses[0])[0] == "tracking",
        )

    def move_tool(self, tool: ToolPose) -> None:
        vector = np.concatenate([tool.position, tool.rotation.as_rotvec()])
        header = messages.make_current_header(self, BASE_FRAME)
        self.wait_until("the arm", self._target_publisher.get_subscription_count)
        self._target_publisher.publish(messages.make_pose_message(header, vector))
        self.wait_until("the move", lambda: self._is_tool_at(tool.position))

    def set_gripper(self, is_closed: bool) -> str:
        response = self.call(SetBool, "sim_arm/grip", data=is_closed)
        if not response.success:
            raise RequestError(response.message)
        return str(response.message)

    def call_robot(self, service: str) -> str:
        """Return the answer of one of the robot node's services, or raise RequestError."""
        response = self.run_job(f"pixtrack_robot/{service}")
        if not response.success:
            raise RequestError(f"~/{service} failed: {response.message}")
        return str(response.message)

    def destroy_node(self) -> None:
        for process in self._processes:
            stop_node(process)
        super().destroy_node()

    def _is_tool_at(self, position: np.ndarray) -> bool:
        return any(
            np.allclose(messages.read_pose(message.pose)[:3], position, atol=2e-4)
            for message in self._tool_poses
        )
