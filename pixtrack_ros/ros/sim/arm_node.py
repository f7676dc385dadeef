"""`sim_arm_node`: an arm with a gripper over a tray, and a fixed or wrist camera."""

from dataclasses import dataclass

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger

from pixtrack_ros.errors import RequestError
from pixtrack_ros.motion.robot.calibration import MOUNTINGS
from pixtrack_ros.motion.robot.tool import ToolPose
from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.endpoints import create_publisher, create_steady_timer
from pixtrack_ros.ros.common.parameters import Parameters
from pixtrack_ros.settings.schema import Settings, setting
from pixtrack_ros.sim.arm import BASE_FRAME, PLATES, Arm

_RATE = 15.0  # Hz.


@dataclass(frozen=True)
class ArmSettings(Settings):
    mounting: str = setting("fixed", "Where the camera is.", choices=tuple(MOUNTINGS))
    part: str = setting("bracket", "The parts' shape.", choices=tuple(PLATES))


class SimArmNode(Node):
    def __init__(self) -> None:
        super().__init__("sim_arm", allow_undeclared_parameters=True)
        settings = Parameters(self, [ArmSettings], start_only=ArmSettings.get_specs())[ArmSettings]
        self._arm = Arm(settings.mounting, settings.part)
        self._image_publisher = create_publisher(self, Image, "image", 5)
        self._tool_publisher = create_publisher(self, PoseStamped, "tool_pose", 10)
        self.create_subscription(PoseStamped, "~/target_pose", self._on_target_pose, 10)
        self.create_service(SetBool, "~/grip", self._on_grip)
        self.create_service(Trigger, "~/load", self._on_load)
        create_steady_timer(self, 1 / _RATE, self._publish_frame)

    def _on_target_pose(self, message: PoseStamped) -> None:
        if not np.isfinite(vector := messages.read_pose(message.pose)).all():
            self.get_logger().warning("target_pose needs a finite position and a unit quaternion")
            return
        self._arm.move_tool(ToolPose(vector[:3], Rotation.from_rotvec(vector[3:]), BASE_FRAME))

    def _on_grip(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._arm.open_gripper()
        try:
            if request.data:
                errors = self._arm.close_gripper()
                response.message = "gripped {:.3f} mm and {:.3f}° from the grasp".format(*errors)
            response.success = True
        except RequestError as error:
            response.message = str(error)
        return response

    def _on_load(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._arm.load_tray()
        response.success, response.message = True, f"{len(self._arm.parts)} parts are loaded"
        return response

    def _publish_frame(self) -> None:
        header, tool = messages.make_current_header(self, BASE_FRAME), self._arm.read_tool()
        vector = np.concatenate([tool.position, tool.rotation.as_rotvec()])
        self._tool_publisher.publish(messages.make_pose_message(header, vector))
        header = Header(stamp=header.stamp, frame_id="camera")
        self._image_publisher.publish(messages.make_image_message(header, self._arm.render_image()))
