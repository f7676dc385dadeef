"""ROS 1 and ROS 2 bags, read directly, so that no frame is dropped and ROS is not needed."""

import contextlib
import errno
import importlib
import itertools
import posixpath
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pixtrack_ros.errors import FileFormatError, ImageError, SettingError
from pixtrack_ros.offline.readers.recording import (
    DEFAULT_FRAME_RATE,
    RecordedFrame,
    Recording,
    require_package,
)
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.encodings import decode_compressed, decode_image, get_stamp_seconds

BAG_SUFFIXES = (".bag", ".mcap", ".db3", ".zstd")
IMAGE_TYPE = "sensor_msgs/msg/Image"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
_DECODERS = {IMAGE_TYPE: decode_image, "sensor_msgs/msg/CompressedImage": decode_compressed}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # An uncompressed CDR message starts with a zero byte.
_MIN_FRAME_RATE, _MAX_FRAME_RATE = 1, 600  # For the debug video.


class BagRecording(Recording):
    """One image topic of a bag."""

    def __init__(self, path: Path, files: list[Path], topic: str | None) -> None:
        require_package("rosbags", "a bag")
        metadata_file = path / "metadata.yaml"
        if path.is_dir() and not metadata_file.exists():
            raise FileFormatError(
                f"the directory {path} has no metadata.yaml: give one bag file in it, or, if "
                "the recording was interrupted, run `ros2 bag reindex` on it"
            )
        super().__init__(path, 0, [*files, metadata_file])
        self._is_ros1 = path.suffix == ".bag" and path.is_file()
        self._temporary_directory: tempfile.TemporaryDirectory[str] | None = None
        frame_counts: Counter[str] = Counter()
        with self._open_reader() as reader:
            duration = reader.duration / 1e9
            for connection in reader.connections:
                if connection.msgtype in _DECODERS and connection.msgcount:
                    frame_counts[connection.topic] += connection.msgcount
        self.topic = self._select_topic(frame_counts, topic)
        self.frame_count = frame_counts[self.topic]
        rate = (self.frame_count - 1) / duration if duration > 0 else 0
        is_playable = _MIN_FRAME_RATE <= rate <= _MAX_FRAME_RATE
        self.frame_rate = round(rate, 2) if is_playable else DEFAULT_FRAME_RATE

    def __iter__(self) -> Iterator[RecordedFrame]:
        return self._iter_frames(info_topic=None)

    def iter_with_camera(self) -> Iterator[RecordedFrame]:
        namespace = posixpath.dirname(self.topic.removesuffix("/compressed"))
        return self._iter_frames(posixpath.join(namespace, "camera_info"))

    def _select_topic(self, frame_counts: Counter[str], topic: str | None) -> str:
        if not frame_counts:
            raise FileFormatError(f"the bag {self.path} contains no images")
        matches = [
            name for name in frame_counts if not topic or name.strip("/") == topic.strip("/")
        ]
        if len(matches) == 1:
            return matches[0]
        problem = f"no images on {topic}" if topic else "several image topics"
        choices = ", ".join(
            f"{name} ({frame_counts[name]} frames)" for name in sorted(frame_counts)
        )
        raise SettingError(f"the bag {self.path} has {problem}; choose with --topic from {choices}")

    def _iter_frames(self, info_topic: str | None) -> Iterator[RecordedFrame]:
        camera, read_count = None, 0
        for message_type, message in self._iter_messages(info_topic):
            if message_type == CAMERA_INFO_TYPE:
                camera = Camera.from_info(message)
                continue
            try:
                frame = _DECODERS[message_type](message, self.topic)
            except ImageError as error:
                raise FileFormatError(f"{self.path}, frame {read_count}: {error}") from None
            yield RecordedFrame(frame, get_stamp_seconds(message.header), camera)
            read_count += 1
        if read_count < self.frame_count:
            raise FileFormatError(
                f"{self.path} is truncated: it has {read_count} of {self.frame_count} frames"
            )

    def _iter_messages(self, info_topic: str | None) -> Iterator[tuple[str, Any]]:
        from rosbags.typesys import Stores, get_typestore

        # The three types are the same in all distributions, so the bag's definitions are unused.
        if self._is_ros1:
            deserialize = get_typestore(Stores.ROS1_NOETIC).deserialize_ros1
        else:
            deserialize = get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr
        with self._open_reader() as reader:
            image_connections, info_connections = [], []
            for connection in reader.connections:
                if connection.topic == self.topic and connection.msgtype in _DECODERS:
                    image_connections.append(connection)
                elif connection.topic == info_topic and connection.msgtype == CAMERA_INFO_TYPE:
                    info_connections.append(connection)
            messages = reader.messages(image_connections + info_connections)
            if info_connections:  # The first calibration also applies to the images before it.
                first_info = itertools.islice(reader.messages(info_connections), 1)
                messages = itertools.chain(first_info, messages)
            for connection, _, data in messages:
                # Only metadata.yaml declares per-message compression, and a single file has none.
                if not self._is_ros1 and data[:4] == _ZSTD_MAGIC:
                    data = _import_zstd().decompress(data)
                yield connection.msgtype, deserialize(data, connection.msgtype)

    @contextlib.contextmanager
    def _open_reader(self) -> Iterator[Any]:
        from rosbags import rosbag1, rosbag2

        reader_class = rosbag1.Reader if self._is_ros1 else rosbag2.Reader
        try:
            with reader_class(self._prepare_storage()) as reader:
                yield reader
        except Exception as error:  # Each storage format and codec has its own exception types.
            if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.ENOSPC):
                raise
            raise FileFormatError(
                f"the bag {self.path} is truncated or damaged ({str(error).strip('.')}); "
                "`ros2 bag reindex`, `mcap recover` or `rosbag reindex` may repair it"
            ) from None

    def _prepare_storage(self) -> Path:
        """Return the path to open. rosbags decompresses a file only as part of a directory."""
        if self.path.suffix != ".zstd" or self.path.is_dir():
            return self.path
        if self._temporary_directory is None:
            self._temporary_directory = tempfile.TemporaryDirectory()
            with (
                _import_zstd().open(self.path) as compressed,
                open(Path(self._temporary_directory.name, self.path.stem), "wb") as decompressed,
            ):
                shutil.copyfileobj(compressed, decompressed)
        return Path(self._temporary_directory.name, self.path.stem)


def _import_zstd() -> Any:
    """Return the module that rosbags itself depends on."""
    package = "compression" if sys.version_info >= (3, 14) else "backports"
    return importlib.import_module(f"{package}.zstd")
