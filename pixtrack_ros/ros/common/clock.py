"""The time base of stage control."""

import time

from rclpy.node import Node
from std_msgs.msg import Header

from pixtrack_ros.vision.encodings import get_stamp_seconds

_STALL_TIMEOUT = 0.5  # Steady seconds without a change on /clock.


def measure_age(node: Node, header: Header) -> float:
    """Return the seconds since the header's stamp, on the node's ROS clock."""
    return node.get_clock().now().nanoseconds * 1e-9 - get_stamp_seconds(header)


class ControlClock:
    """Monotonic seconds. Under use_sim_time they advance at the simulation's rate.

    While /clock is stalled they advance in real time, so that every timeout still expires.
    """

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._time = self._read_at = self._ticked_at = time.monotonic()
        self._ros_time = 0.0

    def get_time(self) -> float:
        steady_time = time.monotonic()
        elapsed, self._read_at = steady_time - self._read_at, steady_time
        if self._clock.ros_time_is_active:
            previous, self._ros_time = self._ros_time, self._clock.now().nanoseconds * 1e-9
            is_stalled = steady_time - self._ticked_at > _STALL_TIMEOUT
            if self._ros_time != previous:
                self._ticked_at = steady_time
            if not is_stalled:
                elapsed = max(self._ros_time - previous, 0.0) if previous else 0.0
        self._time += elapsed
        return self._time
