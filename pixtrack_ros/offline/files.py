"""Validation of output paths, before any of them is written."""

import os
from collections.abc import Iterable
from pathlib import Path

from pixtrack_ros.errors import SettingError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Raise unless each output is writable, and is neither an input nor another output."""
    descriptions = {_get_file_id(Path(path)): f"the input {path}" for path in inputs if path}
    for path in filter(None, outputs):
        if (file_id := _get_file_id(path)) in descriptions:
            raise SettingError(f"the output {path} would overwrite {descriptions[file_id]}")
        descriptions[file_id] = f"the other output {path}"
        try:
            _check_writable(path)
        except OSError as error:
            directory = path.parent
            cause = error.strerror if directory.exists() else f"there is no directory {directory}"
            raise OSError(f"cannot write {path}: {cause}") from None


def _check_writable(path: Path) -> None:
    if not path.exists():
        path.touch()
        path.resolve().unlink()
    elif not path.is_fifo():  # Closing a pipe would send end-of-file to its reader.
        path.open("a").close()


def _get_file_id(path: Path) -> object:
    """Return a key that is equal for all symbolic and hard links to one file."""
    if not path.exists():
        return os.path.realpath(path)
    status = path.stat()
    return status.st_dev, status.st_ino
