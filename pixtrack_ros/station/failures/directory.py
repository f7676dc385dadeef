"""A directory of records within a size limit. Several nodes may share it."""

import errno
import os
import re
import shutil
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from pixtrack_ros.vision.atomic_file import lock_directory

# Only directories with such a name are counted and deleted.
_NAME_PATTERN = re.compile(r"\d{8}T\d{6}\.\d{6}Z_(rejected|lost|inspection|job)_\w+")
_PARTIAL_NAME = ".pixtrack-partial"
_BLOCK_SIZE = 4096
# The free space that is left for target and calibration files.
_MAX_RESERVE_BYTES, _RESERVE_FRACTION = 10**8, 0.05


def make_record_name(time: datetime, kind: str, node: str) -> str:
    """The names sort by `time`, which is in UTC."""
    return f"{time:%Y%m%dT%H%M%S.%fZ}_{kind}_{to_file_name(node)}"


def to_file_name(node: str) -> str:
    return re.sub(r"\W", "_", node.strip("/"))[:100]


class RecordDirectory:
    """Its methods raise OSError."""

    def __init__(self, path: Path, max_bytes: float) -> None:
        self.path, self._max_bytes = path, max_bytes
        self._sizes: dict[str, int] = {}
        """A record never changes, so each is measured once."""

    def list_names(self) -> list[str]:
        """Oldest first."""
        names = os.listdir(self.path) if self.path.exists() else []
        return sorted(
            name for name in names if name in self._sizes or _NAME_PATTERN.fullmatch(name)
        )

    def add_record(self, name: str, files: Mapping[str, bytes]) -> None:
        """Delete the oldest records first, so that the limit holds at all times."""
        size = _compute_disk_size([len(content) for content in files.values()])
        if size > self._max_bytes:
            raise OSError(errno.EFBIG, f"a record of {size / 1e6:.1f} MB exceeds max_failure_mb")
        self.path.mkdir(parents=True, exist_ok=True)
        partial_path = self.path / _PARTIAL_NAME
        with lock_directory(partial_path):
            shutil.rmtree(partial_path, ignore_errors=True)  # A killed writer's.
            self._delete_oldest(self._max_bytes - size)
            usage = shutil.disk_usage(self.path)
            if usage.free - size < min(_MAX_RESERVE_BYTES, _RESERVE_FRACTION * usage.total):
                raise OSError(errno.ENOSPC, "the disk is full")
            try:
                partial_path.mkdir()
                for file_name, content in files.items():
                    (partial_path / file_name).write_bytes(content)
                partial_path.rename(self.path / name)
            finally:
                shutil.rmtree(partial_path, ignore_errors=True)
        self._sizes[name] = size

    def _delete_oldest(self, max_bytes: float) -> None:
        self._sizes = {
            name: self._sizes.get(name) or self._measure_record(name) for name in self.list_names()
        }
        total = sum(self._sizes.values())
        for name, size in self._sizes.items():
            if total <= max_bytes:
                break
            shutil.rmtree(self.path / name)
            total -= size

    def _measure_record(self, name: str) -> int:
        return _compute_disk_size([path.lstat().st_size for path in (self.path / name).iterdir()])


def _compute_disk_size(file_sizes: list[int]) -> int:
    """Whole blocks for each file, one for the record's directory, and one for its parent's."""
    return _BLOCK_SIZE * (2 + sum(-(-size // _BLOCK_SIZE) for size in file_sizes))
