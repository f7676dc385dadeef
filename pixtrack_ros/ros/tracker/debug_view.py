"""Publish the debug image and the unannotated image, and teach a box from two clicks."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import Point
from rclpy.node import Node
from std_msgs.msg import Header

from pixtrack_ros.inspection.overlay import draw_inspection
from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.ros.tracker.image_relay import ImageRelay
from pixtrack_ros.station.annotation import make_annotation
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Measurement
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.estimate import State
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.canvas import to_image_pixel
from pixtrack_ros.vision.overlay import Overlay

_DEBUG_TOPIC, _FULL_TOPIC = "~/debug_image", "~/full_image"
_TOPICS = (_DEBUG_TOPIC, _FULL_TOPIC)
_CLICK_TIMEOUT, _REPUBLISH_PERIOD, _FULL_IMAGE_PERIOD = 30.0, 1.0, 0.5  # Seconds.
_INSPECTION_DISPLAY_TIME = 3.0  # Seconds for which it replaces a free-running camera's images.


class MeasuredImage(NamedTuple):
    header: Header
    frame: Frame
    measurement: Measurement
    inspection: Inspection | None = None


def draw_image(
    image: MeasuredImage, settings: StationSettings, overlay: Overlay, width: int, message: str = ""
) -> np.ndarray:
    if image.inspection:
        return draw_inspection(image.frame, image.inspection, width)
    annotation = make_annotation(image.measurement, settings.tracker.search_region)
    estimate = image.measurement.estimate
    return overlay.draw(image.frame, estimate, width, annotation._replace(message=message))


class DebugView:
    def __init__(self, node: Node, relay: ImageRelay, request_box: Callable[[Box], None]) -> None:
        self._logger, self._relay, self._request_box = node.get_logger(), relay, request_box
        self._overlay = Overlay()
        self._publish_times = dict.fromkeys(_TOPICS, -math.inf)
        self._pending_topics: set[str] = set()
        """The topics on which the latest image has not been published yet."""
        self._click_geometry: tuple[tuple[int, int], int] | None = None
        """The image size and `debug_width`. None unless the state is `waiting`."""
        self._first_corner, self._first_click_time = (0.0, 0.0), -math.inf
        self._inspected_image: MeasuredImage | None = None
        self._inspection_time = -math.inf
        relay.create_publishers(node, _TOPICS)
        node.create_subscription(Point, "~/debug_image_mouse_left", self._on_click, 10)

    def show_image(self, image: MeasuredImage, settings: StationSettings) -> None:
        """Call once for each frame, after its measurement has been published."""
        estimate = image.measurement.estimate
        if not settings.input.triggered:
            self._overlay.extend_trail(estimate)
        if (
            settings.input.triggered
            or time.monotonic() > self._inspection_time + _INSPECTION_DISPLAY_TIME
        ):
            self._inspected_image = None
        is_waiting = estimate.state == State.WAITING
        self._click_geometry = (image.frame.size, settings.node.debug_width) if is_waiting else None
        self._pending_topics = set(_TOPICS)
        self.publish_if_due(image, settings)

    def show_inspection(self, image: MeasuredImage, settings: StationSettings) -> None:
        self._inspected_image, self._inspection_time = image, time.monotonic()
        self._pending_topics.add(_DEBUG_TOPIC)
        self.publish_if_due(image, settings)

    def publish_if_due(self, image: MeasuredImage, settings: StationSettings) -> None:
        """Call between a triggered camera's images, for a subscriber that was busy or absent."""
        now = time.monotonic()
        periods = {_FULL_TOPIC: _FULL_IMAGE_PERIOD, _DEBUG_TOPIC: 1 / settings.node.debug_rate}
        for topic, period in periods.items():
            delay = period if topic in self._pending_topics else max(period, _REPUBLISH_PERIOD)
            if now >= self._publish_times[topic] + delay and self._relay.is_ready(topic):
                self._publish_times[topic] = now
                self._pending_topics.discard(topic)
                is_full = topic == _FULL_TOPIC
                source = image if is_full else self._inspected_image or image
                pixels = image.frame.read_all() if is_full else self._draw_overlay(source, settings)
                self._relay.publish_image(topic, source.header, pixels)

    def _draw_overlay(self, image: MeasuredImage, settings: StationSettings) -> np.ndarray:
        has_corner = self._click_geometry and self._has_first_corner
        message = "now click the opposite corner" if has_corner else ""
        return draw_image(image, settings, self._overlay, settings.node.debug_width, message)

    @property
    def _has_first_corner(self) -> bool:
        return time.monotonic() - self._first_click_time < _CLICK_TIMEOUT

    def _on_click(self, click: Point) -> None:
        if self._click_geometry is None:
            self._logger.warning("click ignored: clicks teach only while waiting, as after ~/reset")
            return
        x, y = to_image_pixel(click.x, click.y, *self._click_geometry)
        if not self._has_first_corner:
            self._first_corner, self._first_click_time = (x, y), time.monotonic()
            return
        (first_x, first_y), self._first_click_time = self._first_corner, -math.inf
        width, height = abs(x - first_x) + 1, abs(y - first_y) + 1
        self._request_box((min(x, first_x), min(y, first_y), width, height))
