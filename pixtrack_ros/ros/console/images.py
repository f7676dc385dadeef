"""The trackers' latest images as JPEG, each encoded once for all viewers."""

import asyncio
import time
from typing import NamedTuple

import cv2
from sensor_msgs.msg import Image

from pixtrack_ros.errors import RequestError
from pixtrack_ros.ros.console.peers import TrackerPeer
from pixtrack_ros.vision.canvas import to_bgr8
from pixtrack_ros.vision.encodings import decode_image


class EncodedImage(NamedTuple):
    jpeg: bytes
    stamp: str
    """Differs for each image, so that a client can skip the one that it displays."""
    age: float
    """Seconds since the console received it."""


class _CacheEntry(NamedTuple):
    message: Image
    jpeg: asyncio.Future[bytes]
    stamp: str


class ImageCache:
    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], _CacheEntry] = {}

    async def get_image(self, tracker: TrackerPeer, topic: str) -> EncodedImage | None:
        message, age = tracker.topics[topic].read_latest()
        if message is None:
            return None
        entry = self._entries.get(key := (tracker.name, topic))
        if entry is None or entry.message is not message:
            jpeg = asyncio.ensure_future(asyncio.to_thread(_encode_jpeg, message))
            entry = self._entries[key] = _CacheEntry(message, jpeg, str(time.monotonic_ns()))
        return EncodedImage(await asyncio.shield(entry.jpeg), entry.stamp, age)

    def get_full_size(self, tracker: TrackerPeer) -> tuple[int, int]:
        """Return the size of the last full-resolution image that a page has requested."""
        if (entry := self._entries.get((tracker.name, "full_image"))) is None:
            raise RequestError("no full-resolution image has arrived yet")
        return entry.message.width, entry.message.height


def _encode_jpeg(message: Image) -> bytes:
    return cv2.imencode(".jpg", to_bgr8(decode_image(message).read_all()))[1].tobytes()
