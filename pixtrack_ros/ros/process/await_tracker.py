"""Exits once the replay's tracker has subscribed, so that the player loses no frame."""

import contextlib
import time

import rclpy
from rclpy.node import Node

from pixtrack_ros.ros.process.launching import REPLAY_NAMESPACE, TRACKER_NAME


def _is_tracker_subscribed(node: Node) -> bool:
    topics = (f"{REPLAY_NAMESPACE}/image{suffix}" for suffix in ("", "/compressed"))
    return any(
        subscription.node_name == TRACKER_NAME
        for topic in topics
        for subscription in node.get_subscriptions_info_by_topic(topic)
    )


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
        node = Node("_await_tracker", namespace=REPLAY_NAMESPACE)
        try:
            while not _is_tracker_subscribed(node):
                time.sleep(0.1)
        finally:
            node.destroy_node()
            rclpy.shutdown()
