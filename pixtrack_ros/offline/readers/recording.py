"""The interface that all readers of recordings implement."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pixtrack_ros.errors import RequestError
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.camera import Camera

DEFAULT_FRAME_RATE = 30.0


class RecordedFrame(NamedTuple):
    frame: Frame
    stamp: float
    camera: Camera | None = None
    file_name: str = ""
    """Empty unless the recording consists of image files."""


@dataclass
class Recording(ABC):
    """Each iteration streams the frames from the start."""

    path: Path
    frame_count: int
    """From the metadata. For a video, this may be an estimate."""
    files: list[Path]
    frame_rate: float = DEFAULT_FRAME_RATE
    topic: str = ""
    has_stamps: bool = True
    """False if stamps come from an assumed rate. For a video, valid only after iteration."""
    has_file_names: bool = False

    @abstractmethod
    def __iter__(self) -> Iterator[RecordedFrame]: ...

    def iter_with_camera(self) -> Iterator[RecordedFrame]:
        """Yield the same frames, with `camera` set if the recording has a calibration."""
        return iter(self)

    def describe_frame(self, frame_index: int, recorded: RecordedFrame) -> str:
        """Return the frame's file and its index in the recording, for a message."""
        path = self.path / recorded.file_name if self.path.is_dir() else self.path
        return f"{path} (frame {frame_index})"


def require_package(package: str, purpose: str) -> Any:
    """Import a dependency that pip installs, but rosdep may not."""
    try:
        return importlib.import_module(package)
    except ImportError:
        raise RequestError(
            f"{purpose} needs the Python package {package}: "
            "install it, or run pixtrack from a venv, as docs/replay.md shows"
        ) from None
