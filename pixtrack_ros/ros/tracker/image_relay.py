"""Publish images from a child process, so that a slow subscriber cannot block tracking.

Publishing blocks until the whole image is sent, which takes seconds on a slow link. A thread
would not help, because rclpy holds the GIL meanwhile.
"""

import contextlib
import mmap
import multiprocessing
import os
import traceback
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection

import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.endpoints import create_publisher

_SUBSCRIBER_POLL_PERIOD = 0.02  # Seconds.
_MAX_IMAGE_BYTES = 2**27  # Only the pages in use are resident.


class ImageRelay:
    """The child requests one image at a time, and exits when the pipe closes, as on a crash."""

    def __init__(self) -> None:
        """Forks, so construct it before `rclpy.init` starts any thread."""
        self._memory = mmap.mmap(-1, _MAX_IMAGE_BYTES)
        self._pipe, child_pipe = multiprocessing.Pipe()
        if os.fork() == 0:
            self._pipe.close()
            _run_relay(child_pipe, self._memory)
        child_pipe.close()
        self._ready_topics: list[str] = []

    def create_publishers(self, node: Node, topics: Sequence[str]) -> None:
        self._logger = node.get_logger()
        name = f"{node.get_name()}_debug"
        resolved_topics = {topic: node.resolve_topic_name(topic) for topic in topics}
        self._pipe.send((name, node.get_namespace(), resolved_topics))

    def is_ready(self, topic: str) -> bool:
        """Whether `topic` has a subscriber, and the previous image has been published."""
        if not (self._ready_topics or self._pipe.closed) and self._pipe.poll():
            with self._handle_child_exit():
                self._ready_topics = self._pipe.recv()
        return topic in self._ready_topics

    def publish_image(self, topic: str, header: Header, pixels: np.ndarray) -> None:
        """Call only if `is_ready(topic)`."""
        if pixels.nbytes <= _MAX_IMAGE_BYTES:
            self._ready_topics = []
            np.ndarray(pixels.shape, pixels.dtype, self._memory)[:] = pixels
            with self._handle_child_exit():
                self._pipe.send((topic, header, pixels.shape, pixels.dtype))

    @contextlib.contextmanager
    def _handle_child_exit(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            self._pipe.close()
            self._logger.warning("the debug image process has exited: restart the node")


def _run_relay(pipe: Connection, memory: mmap.mmap) -> None:
    try:
        name, namespace, topics = pipe.recv()
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        options = {"use_global_arguments": False, "start_parameter_services": False}
        node = Node(name, namespace=namespace, enable_rosout=False, **options)
        try:
            _relay_images(
                pipe,
                memory,
                {topic: create_publisher(node, Image, topics[topic], 1) for topic in topics},
            )
        finally:
            node.destroy_node()
            rclpy.shutdown()
    except (EOFError, ConnectionError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def _list_subscribed_topics(publishers: dict[str, Publisher]) -> list[str]:
    return [topic for topic, publisher in publishers.items() if publisher.get_subscription_count()]


def _relay_images(pipe: Connection, memory: mmap.mmap, publishers: dict[str, Publisher]) -> None:
    while True:
        while not (ready_topics := _list_subscribed_topics(publishers)):
            if pipe.poll(_SUBSCRIBER_POLL_PERIOD):  # With no request pending, this is EOF.
                return
        pipe.send(ready_topics)
        topic, header, shape, dtype = pipe.recv()
        publishers[topic].publish(
            messages.make_image_message(header, np.ndarray(shape, dtype, memory))
        )
