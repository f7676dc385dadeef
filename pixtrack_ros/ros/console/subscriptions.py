"""Subscriptions that exist only while a page reads them."""

import math
import time
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile

_IDLE_TIMEOUT = 2.0  # Seconds for which a topic stays subscribed after the last read.
_MAX_AGE = 1e9  # Seconds. JSON has no infinity.


class LazySubscription:
    """A topic's latest messages, as many as the depth of `qos`."""

    def __init__(self, node: Node, topic: str, message_type: Any, qos: QoSProfile) -> None:
        self._node, self._topic, self._message_type, self._qos = node, topic, message_type, qos
        self._subscription: Any = None
        # One immutable value, since the server's thread reads it: messages and last arrival time.
        self._received: tuple[tuple[Any, ...], float] = (), -math.inf
        self._read_at = -math.inf

    def read_latest(self) -> tuple[Any, float]:
        """Return the message or None, and the seconds since it arrived."""
        (received, received_at), self._read_at = self._received, time.monotonic()
        return received[-1] if received else None, min(self._read_at - received_at, _MAX_AGE)

    def read_all(self) -> tuple[Any, ...]:
        """Return the messages, oldest first."""
        self._read_at = time.monotonic()
        return self._received[0]

    def clear(self) -> None:
        self._received = (), -math.inf

    def update(self, now: float) -> None:
        """Call from the node's thread."""
        is_in_use = now - self._read_at < _IDLE_TIMEOUT
        if is_in_use and self._subscription is None:
            self._subscription = self._node.create_subscription(
                self._message_type, self._topic, self._on_message, self._qos
            )
        elif self._subscription and not is_in_use:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None
            self.clear()

    def _on_message(self, message: Any) -> None:
        self._received = (*self._received[0], message)[-self._qos.depth :], time.monotonic()
