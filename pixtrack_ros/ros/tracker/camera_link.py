"""Subscribe to a camera with a compatible QoS, and diagnose the connection."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription, SubscriptionEventCallbacks
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from pixtrack_ros.ros.common.endpoints import pass_sequence_number
from pixtrack_ros.station.frame_ids import FrameIdCheck
from pixtrack_ros.station.frame_log import FrameLog
from pixtrack_ros.station.publishers import PublisherCheck
from pixtrack_ros.station.settings import InputSettings, NodeSettings
from pixtrack_ros.tracking.timeline import TimeStep
from pixtrack_ros.vision.encodings import get_stamp_seconds

_IMAGE_TYPES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}


class CameraLink:
    def __init__(
        self,
        node: Node,
        input_settings: InputSettings,
        settings: NodeSettings,
        on_image: Callable[[Any, str], TimeStep],
        on_info: Callable[[CameraInfo], None],
    ) -> None:
        """`on_image` also receives the reason to skip the image, which is usually empty."""
        self.frame_log = FrameLog(time.monotonic(), is_periodic=not input_settings.triggered)
        self._publisher_check, self._frame_id_check = PublisherCheck(), FrameIdCheck()
        self._node, self._on_image, self._on_info = node, on_image, on_info
        self._keeps_all_images = input_settings.every_frame or input_settings.triggered
        self._reliability = settings.reliability
        self._last_image_time = time.monotonic()
        self._subscriptions: dict[str, tuple[dict[str, Any], Subscription]] = {}

        is_compressed = input_settings.image_transport == "compressed"
        self._image_type = CompressedImage if is_compressed else Image
        topic = node.resolve_topic_name(input_settings.image_topic)
        base_topic = topic.removesuffix("/compressed")
        self.image_topic = f"{base_topic}/compressed" if is_compressed else topic
        self.info_topic = node.resolve_topic_name("camera_info")
        if self.info_topic == node.resolve_topic_name("camera_info", only_expand=True):
            self.info_topic = f"{base_topic.rpartition('/')[0]}/camera_info"  # Not remapped.
        self.update_subscriptions()

    @property
    def idle_time(self) -> float:
        """Seconds of steady time since the last image, or since startup."""
        return time.monotonic() - self._last_image_time

    @property
    def has_camera(self) -> bool:
        return bool(self._node.count_publishers(self.image_topic))

    @property
    def has_several_cameras(self) -> bool:
        return self._publisher_check.is_shared or self._frame_id_check.is_alternating

    def update_subscriptions(self) -> None:
        """Resubscribe if a publisher's QoS requires it. Call several times per second."""
        policies = {"reliability": self._select_image_reliability(), "depth": 1}
        if self._keeps_all_images:
            policies["history"] = HistoryPolicy.KEEP_ALL
        self._update_subscription(
            self._image_type, self.image_topic, pass_sequence_number(self._receive_image), policies
        )

        offered_qos = self._get_offered_qos(self.info_topic)
        policies = {"reliability": _select_reliability(offered_qos), "depth": 1}
        if offered_qos and all(
            qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offered_qos
        ):
            policies["durability"] = DurabilityPolicy.TRANSIENT_LOCAL  # A latched topic.
        self._update_subscription(CameraInfo, self.info_topic, self._on_info, policies)

    def explain_missing_images(self) -> str:
        topic = self.image_topic
        offered_reliability = _select_reliability(self._get_offered_qos(topic))
        if self._reliability == "reliable" and offered_reliability == ReliabilityPolicy.BEST_EFFORT:
            return f"no images on {topic}: the camera is best effort, so set reliability to auto"
        if self.frame_log.received_count:
            return (
                f"images on {topic} have stalled: check the camera, its driver and the network, "
                "raise stall_time for a slow camera, or set triggered. Across hosts, the driver "
                "needs reliable QoS and config/fastdds_network.xml"
            )
        image_topics = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if _IMAGE_TYPES.intersection(types)
            and not name.endswith(("/debug_image", "/full_image"))
            and self._node.count_publishers(name)
        ]
        return (
            f"no images on {topic}: start the camera, remap `image`, or check image_transport "
            f"and ROS_DOMAIN_ID. Image topics that exist: {', '.join(image_topics) or 'none'}"
        )

    def _receive_image(self, image: Any, sequence_number: int | None) -> None:
        start_time = time.monotonic()
        problem = self._check_source(image.header.frame_id, sequence_number, start_time)
        time_step = self._on_image(image, problem)
        self._last_image_time = time.monotonic()
        if not problem:
            self.frame_log.add_frame(
                get_stamp_seconds(image.header),
                time_step,
                sequence_number,
                self._last_image_time - start_time,
            )

    def _check_source(self, frame_id: str, sequence_number: int | None, now: float) -> str:
        """Return why the image may be from another camera. Empty if it can be trusted."""
        topic = self.image_topic
        is_publisher_ok = self._publisher_check.accept_message(
            self._node.count_publishers(topic), sequence_number, now
        )
        is_frame_id_ok = self._frame_id_check.accept_image(frame_id, now)
        if self._publisher_check.is_shared:
            return f"two cameras publish on {topic}: stop one, or give it another topic"
        if self._frame_id_check.is_alternating:
            return (
                f"the images on {topic} alternate between frame_ids, as from two cameras: "
                "give each camera its own topic"
            )
        if not is_publisher_ok:
            return f"this image is the first of a new publisher on {topic}"
        return "" if is_frame_id_ok else f"this image is the first with a new frame_id on {topic}"

    def _select_image_reliability(self) -> ReliabilityPolicy:
        if self._reliability == "auto":
            return _select_reliability(self._get_offered_qos(self.image_topic))
        return ReliabilityPolicy[self._reliability.upper()]

    def _get_offered_qos(self, topic: str) -> list[QoSProfile]:
        return [info.qos_profile for info in self._node.get_publishers_info_by_topic(topic)]

    def _update_subscription(
        self, message_type: Any, topic: str, callback: Callable[..., None], policies: dict[str, Any]
    ) -> None:
        if topic in self._subscriptions:
            current_policies, subscription = self._subscriptions[topic]
            if current_policies == policies:
                return
            self._node.destroy_subscription(subscription)
        # The next call corrects a QoS mismatch, so rclpy's warning about it would mislead.
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        subscription = self._node.create_subscription(
            message_type, topic, callback, QoSProfile(**policies), event_callbacks=events
        )
        self._subscriptions[topic] = (policies, subscription)


def _select_reliability(offered_qos: list[QoSProfile]) -> ReliabilityPolicy:
    """Prefer reliable, which loses no first frame, unless a publisher is best effort."""
    if any(qos.reliability == ReliabilityPolicy.BEST_EFFORT for qos in offered_qos):
        return ReliabilityPolicy.BEST_EFFORT
    return ReliabilityPolicy.RELIABLE
