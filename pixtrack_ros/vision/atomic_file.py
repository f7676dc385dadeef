"""Replace a file atomically, so that no crash, power cut or second writer loses its content."""

import contextlib
import fcntl
import hashlib
import os
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

Identity = frozenset[bytes]
"""The data that a save must not lose. A file with an equal set or a superset is a revision."""


def replace_with_backup(
    path: Path, content: bytes, identify: Callable[[bytes], Identity | None]
) -> Path | None:
    """Write `content`, and keep the old file as `.bak`, or as `.damaged` if it is damaged.

    `identify` returns None for damaged content. An old file of which `content` is not a revision
    is archived in the directory `<path>.replaced`.
    Returns the old file's path in that directory, if it was archived. Raises OSError.
    """
    try:
        with lock_directory(path):
            archived = _back_up(path, content, identify) if path.exists() else None
            _replace_file(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    return archived


def write_file(path: Path, content: bytes) -> None:
    """Replace the file, without a backup. Raises OSError."""
    with lock_directory(path):
        _replace_file(path, content)


@contextlib.contextmanager
def lock_directory(path: Path) -> Iterator[None]:
    """Exclude other writers of `path`. The file cannot hold the lock: its inode is replaced."""
    with _open_directory(Path(os.path.realpath(path)).parent) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _back_up(
    path: Path, new_content: bytes, identify: Callable[[bytes], Identity | None]
) -> Path | None:
    old_content = path.read_bytes()
    old_identity, new_identity = identify(old_content), identify(new_content) or frozenset()
    backup_path = path.with_name(path.name + (".damaged" if old_identity is None else ".bak"))
    if backup_path.exists():
        backup_content = backup_path.read_bytes()
        backup_identity = identify(backup_content) or frozenset([backup_content])
        kept_identities = old_identity or frozenset([old_content]), new_identity
        if not any(backup_identity <= identity for identity in kept_identities):
            _archive_content(path, backup_content, backup_identity)
    archived = None
    if old_identity is not None and not old_identity <= new_identity:
        archived = _archive_content(path, old_content, old_identity)
    _replace_file(backup_path, old_content)
    return archived


def _archive_content(path: Path, content: bytes, identity: Identity) -> Path:
    """The name derives from `identity`, so that the archive has one file per item."""
    directory = path.with_name(path.name + ".replaced")
    directory.mkdir(exist_ok=True)
    digest = hashlib.sha256(b"".join(sorted(identity)))
    archived = directory / (digest.hexdigest()[:16] + path.suffix)
    _replace_file(archived, content)
    return archived


def _replace_file(path: Path, content: bytes) -> None:
    """Requires the lock, under which any existing temporary file is from a killed writer."""
    prefix = f".pixtrack-{zlib.crc32(os.fsencode(path.name)):08x}-"  # The name may be too long.
    for stale_path in path.parent.glob(f"{prefix}*"):
        stale_path.unlink(missing_ok=True)
    temporary_path = path.with_name(prefix + uuid.uuid4().hex)
    try:
        with open(temporary_path, "xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)
    # A copy must be durable before its original is replaced. Some file systems reject this call.
    with _open_directory(path.parent) as descriptor, contextlib.suppress(OSError):
        os.fsync(descriptor)


@contextlib.contextmanager
def _open_directory(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
