"""Selects the reader for a path: bag, video or image files."""

from pathlib import Path

from pixtrack_ros.errors import FileFormatError, SettingError
from pixtrack_ros.offline.readers.bags import BAG_SUFFIXES, BagRecording
from pixtrack_ros.offline.readers.images import IMAGE_SUFFIXES, ImageRecording
from pixtrack_ros.offline.readers.recording import Recording
from pixtrack_ros.offline.readers.videos import VideoRecording
from pixtrack_ros.station.failures.record import get_image_path, is_record


def open_source(path: str | Path, topic: str | None = None, fps: float | None = None) -> Recording:
    """Raises OSError or PixtrackError, either here or during iteration."""
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.is_file() and path.stat().st_size == 0:
        raise FileFormatError(f"{path} is empty")
    if is_record(path):
        return ImageRecording(path, [get_image_path(path, "image")], fps)
    if is_bag(path):
        if fps:
            raise SettingError(f"--fps does not apply to {path}: a bag has its own stamps")
        return BagRecording(path, list_files(path, BAG_SUFFIXES), topic)
    if topic:
        raise SettingError(f"--topic {topic} does not apply to {path}, which is not a bag")
    if image_files := list_files(path, IMAGE_SUFFIXES):
        return ImageRecording(path, image_files, fps)
    if path.is_dir():
        raise FileFormatError(f"the directory {path} contains neither images nor a bag")
    return VideoRecording(path, fps)


def is_bag(path: Path) -> bool:
    return bool(list_files(path, BAG_SUFFIXES)) and (
        not list_files(path, IMAGE_SUFFIXES) or (path / "metadata.yaml").exists()
    )


def list_files(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the visible files with one of `suffixes`: those in `path`, or `path` itself."""
    return sorted(
        file
        for file in (path.iterdir() if path.is_dir() else [path])
        if file.suffix.lower() in suffixes and not file.name.startswith(".") and not file.is_dir()
    )
