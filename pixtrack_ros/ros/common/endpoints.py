"""QoS profiles, and helpers for timers, publishers and subscriptions."""

from collections.abc import Callable
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.publisher import Publisher, PublisherEventCallbacks
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LATEST_ONLY_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
"""For topics where only the latest message matters: a lost message must not delay the next."""


def create_steady_timer(node: Node, period: float, callback: Callable[[], None]) -> None:
    """Create a timer that keeps running when simulated time stops."""
    node.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def create_publisher(node: Node, message_type: Any, topic: str, qos: int | QoSProfile) -> Publisher:
    """Omit the default QoS event handler, which the executor would poll on every spin."""
    events = PublisherEventCallbacks(use_default_callbacks=False)
    return node.create_publisher(message_type, topic, qos, event_callbacks=events)


def pass_sequence_number(callback: Callable[[Any, int | None], None]) -> Callable[..., None]:
    """Wrap a subscription callback to also receive the publication sequence number, or None."""
    if hasattr(Subscription, "CallbackType"):
        return lambda message, info: callback(message, info["publication_sequence_number"])
    return lambda message: callback(message, None)  # Humble provides no message info.
