"""The URL's token, which a private file keeps so that an open page survives a restart."""

import contextlib
import os
import re
import secrets
import stat
import tempfile
from pathlib import Path

from pixtrack_ros.settings.ros_home import get_ros_home

_TOKEN_BYTES = 24
_TOKEN_PATTERN = re.compile(rb"[\w-]{32}")


def generate_token() -> str:
    return secrets.token_urlsafe(_TOKEN_BYTES)


def get_token_path(port: int) -> Path:
    return get_ros_home() / "pixtrack" / f"console_token_{os.getuid()}_{port}"


def load_token(path: Path) -> str:
    """Return the stored token, or store a new one unless `path` is private. Raises OSError."""
    if token := _read_private_token(path):
        return token
    token = generate_token()
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary_path = tempfile.mkstemp(dir=path.parent)  # Its mode is 0600.
    try:
        with open(descriptor, "w") as file:
            file.write(token)
        os.replace(temporary_path, path)
    finally:
        Path(temporary_path).unlink(missing_ok=True)
    return token


def _read_private_token(path: Path) -> str:
    """Return an empty string for an invalid file, or one that another user can read or write."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with contextlib.suppress(OSError), open(os.open(path, flags), "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid == os.getuid() and status.st_mode == stat.S_IFREG | 0o600:
            content = file.read(64).strip()
            return content.decode() if _TOKEN_PATTERN.fullmatch(content) else ""
    return ""
