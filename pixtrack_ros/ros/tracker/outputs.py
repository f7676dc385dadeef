"""The tracker node's topics. A message is built only if its topic has a subscriber."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import (
    PointStamped,
    PolygonStamped,
    PoseArray,
    PoseStamped,
    PoseWithCovarianceStamped,
    Vector3Stamped,
)
from rclpy.node import Node
from std_msgs.msg import Bool, Header, String

from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.endpoints import LATCHED_QOS, create_publisher
from pixtrack_ros.station.snapshot import Snapshot
from pixtrack_ros.station.station import Measurement
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.vision.metric_pose import MetricPose

STALLED_STATE = "stalled"
_QUEUE_DEPTH = 100
_MESSAGE_TYPES = {
    "center": PointStamped,
    "bbox": PolygonStamped,
    "scale": Vector3Stamped,
    "pose": PoseWithCovarianceStamped,
    "offset": PoseStamped,
    "aligned": Bool,
    "status": DiagnosticArray,
    "matches": PoseArray,
    "instances": DiagnosticArray,
    "inspection": DiagnosticArray,
}


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node, self._name = node, node.get_fully_qualified_name()
        self._target_id = ""
        self._target_id_publisher = create_publisher(node, String, "~/target_id", LATCHED_QOS)
        self._publishers = {
            topic: create_publisher(node, message_type, f"~/{topic}", _QUEUE_DEPTH)
            for topic, message_type in _MESSAGE_TYPES.items()
        }

    @property
    def has_offset_subscribers(self) -> bool:
        return any(
            self._publishers[topic].get_subscription_count() for topic in ("offset", "aligned")
        )

    def explain_topic_conflict(self) -> str:
        """Return a message if a second tracker publishes on these topics. Otherwise empty."""
        topic = self._publishers["offset"].topic_name
        if self._node.count_publishers(topic) <= 1:
            return ""
        return f"two trackers publish on {topic}: stop one, or give it another namespace"

    def publish_target_id(self, target_id: str) -> None:
        """Call before a new target's first measurement, so that a servo stops in time."""
        if target_id != self._target_id:
            self._target_id = target_id
            self._target_id_publisher.publish(String(data=target_id))

    def publish_measurement(self, header: Header, measurement: Measurement) -> None:
        estimate = measurement.estimate
        if measurement.offset:
            self._publish_message(
                "offset", messages.make_pose_message, header, measurement.offset.value
            )
        if estimate.state == State.TRACKING:
            self._publish_message("center", messages.make_point_message, header, estimate.center)
            self._publish_message("bbox", messages.make_polygon_message, header, estimate.box)
            self._publish_message("scale", messages.make_vector_message, header, estimate.scale_xy)
        if measurement.pose:
            self._publish_message(
                "pose", messages.make_covariance_pose_message, header, measurement.pose
            )
        self._publish_message("aligned", lambda: Bool(data=measurement.aligned))
        self._publish_message("status", self._make_status_message, header, measurement)

    def publish_matches(
        self, header: Header, matches: list[tuple[Estimate, MetricPose | None]]
    ) -> int:
        """Return the published count, which excludes poses that depend on an unmeasured tilt."""
        poses: list[tuple[Sequence[float], Sequence[float]]] = []
        for estimate, pose in matches:
            if pose is None:
                poses.append((estimate.center, (0, 0, estimate.angle)))
            elif pose := pose.discard_uncertain_tilt():
                poses.append((pose.position, pose.rotation))
        self._publish_message("matches", messages.make_pose_array_message, header, poses)
        return len(poses)

    def publish_instances(self, header: Header, snapshot: Snapshot) -> None:
        self._publish_message(
            "instances", messages.make_snapshot_message, header, self._name, snapshot
        )

    def publish_inspection(self, header: Header, inspection: Inspection) -> None:
        self._publish_message(
            "inspection", messages.make_inspection_message, header, self._name, inspection
        )

    def publish_stall(self, header: Header, reason: str, target_file: str) -> None:
        level = DiagnosticStatus.STALE
        values = {
            "refined": False,
            "measured": "",
            "tilt": "",
            "repeated": False,  # Even for a frozen camera, or the servo would ignore the reason.
            "reason": reason,
            "target_file": target_file,
        }
        self._publish_message("aligned", lambda: Bool(data=False))
        self._publish_message(
            "status", messages.make_status_message, header, self._name, level, STALLED_STATE, values
        )

    def _publish_message(
        self, topic: str, make_message: Callable[..., Any], *arguments: Any
    ) -> None:
        if (publisher := self._publishers[topic]).get_subscription_count():
            publisher.publish(make_message(*arguments))

    def _make_status_message(self, header: Header, measurement: Measurement) -> DiagnosticArray:
        estimate, observation = measurement.estimate, measurement.observation
        product = measurement.product
        level = DiagnosticStatus.OK if estimate.state == State.TRACKING else DiagnosticStatus.WARN
        values = {
            "score": float(estimate.score),
            "coverage": float(estimate.coverage),
            "refined": bool(estimate.refined),
            "angle": float(estimate.angle),
            "sigma": math.sqrt(max(estimate.covariance[0, 0], estimate.covariance[1, 1])),
            "measured": ",".join(estimate.measured_axes),
            "tilt": measurement.pose.tilt_status if measurement.pose else "",
            "repeated": measurement.is_repeated,
            "reason": estimate.reason,
            "target_file": product.file if product else "",
            **(observation.to_values() if observation else {}),
        }
        return messages.make_status_message(header, self._name, level, str(estimate.state), values)
