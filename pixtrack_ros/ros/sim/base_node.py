"""The logic that both simulator nodes share: parameters, clock, twist input, timer and images."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import TwistStamped
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.clock import ControlClock
from pixtrack_ros.ros.common.endpoints import create_publisher, create_steady_timer
from pixtrack_ros.ros.common.parameters import Parameters
from pixtrack_ros.settings.schema import Settings
from pixtrack_ros.sim.joint_stage import JointStage
from pixtrack_ros.sim.rig import RATE


class SimNode(Node):
    """A subclass builds its stage, calls `_start_simulation`, and implements `_publish_frame`."""

    def __init__(
        self, name: str, groups: Sequence[type[Settings]], start_only: Collection[str]
    ) -> None:
        super().__init__(name, allow_undeclared_parameters=True)
        self._settings = Parameters(self, groups, self._apply_changes, start_only=start_only)
        self._control_clock = ControlClock(self)

    def _start_simulation(
        self, stage: JointStage, image_topics: Sequence[str], truth_type: Any, rate: float = RATE
    ) -> None:
        self._stage = stage
        self._image_publishers = [create_publisher(self, Image, topic, 5) for topic in image_topics]
        self._truth_publisher = create_publisher(self, truth_type, "~/truth", 100)
        self.create_subscription(TwistStamped, "pixtrack_servo/twist", self._on_twist, 1)
        create_steady_timer(self, 1 / rate, self._step_simulation)

    def _step_simulation(self, is_triggered: bool = False) -> None:
        header = messages.make_current_header(self)
        self._stage.advance(self._control_clock.get_time())
        self._publish_frame(header, is_triggered)

    def _publish_frame(self, header: Header, is_triggered: bool) -> None:
        """Publish the state at `header.stamp`, to which the stage has been advanced."""
        raise NotImplementedError

    def _publish_image(self, camera_index: int, header: Header, image: np.ndarray) -> None:
        self._image_publishers[camera_index].publish(messages.make_image_message(header, image))

    def _apply_changes(self, changes: Mapping[str, Any]) -> None:
        """Apply changed parameters, none of which is in `start_only`."""

    def _on_twist(self, message: TwistStamped) -> None:
        linear, angular = message.twist.linear, message.twist.angular
        velocity = (linear.x, linear.y, angular.z, linear.z, angular.x, angular.y)
        self._stage.set_velocity(velocity, self._control_clock.get_time())
