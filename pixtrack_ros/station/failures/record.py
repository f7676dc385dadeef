"""A failure record on disk: a directory with `record.json`, images and the target file."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path
from typing import Any

import cv2

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.encodings import decode_image_file

FORMAT_VERSION = 1
HEADER_NAME, TARGET_NAME, OVERLAY_NAME = "record.json", "target.npz", "overlay.jpg"
STAGE_CALIBRATION_NAME = "stage.yaml"
_IMAGE_SUFFIX = ".tiff"
_MAX_HEADER_BYTES = 2**23


class FailureKind(str, Enum):
    REJECTED = "rejected"
    LOST = "lost"
    INSPECTION = "inspection"
    JOB = "job"


@dataclass(frozen=True)
class Record:
    """The content of `record.json`. docs/failures.md describes each field."""

    kind: FailureKind
    reason: str
    node: str
    time: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    joints: Mapping[str, float] = field(default_factory=dict)
    job: Mapping[str, Any] = field(default_factory=dict)
    camera: Camera | None = None
    state: str = ""
    reject_reason: str = ""
    stamps: Mapping[str, float] = field(default_factory=dict)
    """By the image's name, oldest first."""
    previous_center: tuple[float, float] | None = None

    def encode_header(self) -> bytes:
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        values["camera"] = self.camera and asdict(self.camera)
        return json.dumps({"version": FORMAT_VERSION, **values}).encode()


def format_current_time() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="microseconds")


def encode_image(name: str, frame: Frame) -> tuple[str, bytes]:
    """Return a file name and its content. A PNG takes 20 times as long, which slows tracking."""
    content = cv2.imencode(_IMAGE_SUFFIX, frame.read_all(), [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1]
    return name + _IMAGE_SUFFIX, content.tobytes()


def is_record(path: Path) -> bool:
    return (path / HEADER_NAME).is_file() and (path / TARGET_NAME).is_file()


def get_image_path(directory: Path, name: str) -> Path:
    return directory / (name + _IMAGE_SUFFIX)


def load_image(directory: Path, name: str) -> Frame:
    """Raises OSError or PixtrackError."""
    return Frame.from_array(decode_image_file(get_image_path(directory, name).read_bytes()))


def load_record(directory: Path) -> Record:
    """Raises OSError or FileFormatError."""
    if not (path := directory / HEADER_NAME).is_file():
        raise FileFormatError(f"{directory} is no failure record: it has no {HEADER_NAME}")
    with open(path, "rb") as file:
        content = file.read(_MAX_HEADER_BYTES)
    try:
        values = json.loads(content)
        if (version := values.pop("version")) == FORMAT_VERSION:
            if camera := values["camera"]:
                values["camera"] = Camera(**{key: _to_tuple(item) for key, item in camera.items()})
            values["stamps"] = {name: float(stamp) for name, stamp in values["stamps"].items()}
            mappings = {key: dict(values[key]) for key in ("settings", "joints", "job")}
            return Record(**values | mappings | {"kind": FailureKind(values["kind"])})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FileFormatError(f"{path} is damaged ({error!r})") from None
    raise FileFormatError(
        f"{path} has format version {version}, and this release reads {FORMAT_VERSION}: "
        "use a newer pixtrack"
    )


def _to_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
