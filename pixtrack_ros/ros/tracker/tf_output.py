"""Publish the pose on /tf. `tf2_msgs` is imported only when `publish_tf` is set."""

from rclpy.node import Node
from rclpy.publisher import Publisher
from std_msgs.msg import Header

from pixtrack_ros.errors import SettingError
from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.endpoints import create_publisher
from pixtrack_ros.station.settings import NodeSettings
from pixtrack_ros.station.station import Measurement


class TfOutput:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher: Publisher | None = None

    def apply_settings(self, settings: NodeSettings) -> None:
        """Raises SettingError if `publish_tf` is set and `tf2_msgs` is not installed."""
        if settings.publish_tf and self._publisher is None:
            try:
                from tf2_msgs.msg import TFMessage
            except ImportError:
                raise SettingError("publish_tf needs the package tf2_msgs: install it") from None
            self._publisher = create_publisher(self._node, TFMessage, "/tf", 100)

    def publish_pose(self, header: Header, measurement: Measurement, settings: NodeSettings) -> str:
        """Return why a requested transform was not published. Otherwise empty."""
        if not (settings.publish_tf and (pose := measurement.pose) and self._publisher):
            return ""
        if not measurement.estimate.is_pose_sure:  # TF cannot carry a covariance.
            return "no /tf output: it needs a refined estimate with x, y and angle measured"
        if pose.is_ambiguous:
            return "no /tf output: the tilt is ambiguous, as two orientations fit the image alike"
        if (pose := pose.discard_uncertain_tilt()) is None:
            return "no /tf output: the tilt is large and uncertain; set planar if parts lie flat"
        child_frame = settings.target_frame or f"{self._node.get_fully_qualified_name()}/target"
        if header.frame_id.lstrip("/") in ("", child_frame := child_frame.lstrip("/")):
            return "no /tf output: the images need a frame_id that differs from target_frame"
        transforms = [messages.make_transform_message(header, child_frame, pose)]
        self._publisher.publish(self._publisher.msg_type(transforms=transforms))
        return ""
