"""Writes failure records on a thread of its own, so that no measurement waits for the disk."""

import contextlib
import functools
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.errors import PixtrackError
from pixtrack_ros.settings.ros_home import get_ros_home
from pixtrack_ros.station.failures import record as record_format
from pixtrack_ros.station.failures.directory import RecordDirectory, make_record_name, to_file_name
from pixtrack_ros.station.failures.record import Record
from pixtrack_ros.station.product_store import Product
from pixtrack_ros.station.settings import FailureSettings
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.target_file import encode_target

RECENT_COUNT = 8
_MAX_PENDING_COUNT = 8
_CLOSE_TIMEOUT = 2.0  # Seconds. A hung disk must not keep the node from exiting.


class RecordedImage(NamedTuple):
    name: str
    frame: Frame
    stamp: float


class Failure(NamedTuple):
    """What a record is made from. Nothing in it may be modified later."""

    record: Record
    images: Sequence[RecordedImage] = ()
    product: Product | None = None
    draw_overlay: Callable[[], np.ndarray] | None = None


class SavedFailure(NamedTuple):
    name: str
    record: Record
    jpeg: bytes


class FailureRecorder:
    def __init__(
        self,
        settings: FailureSettings,
        node: str,
        on_saved: Callable[[Sequence[SavedFailure]], None] | None = None,
    ) -> None:
        """The thread calls `on_saved` with the node's recent records, newest last.

        It does so for each one that it saves, or finds on disk at the start.
        """
        path = Path(
            os.path.expanduser(settings.failure_directory) or get_ros_home() / "pixtrack/failures"
        )
        self.is_enabled = settings.max_failure_mb > 0
        self.problem = ""
        """Why the last failure was not recorded."""
        self._directory = RecordDirectory(path, 1e6 * settings.max_failure_mb)
        self._node, self._on_saved = node, on_saved
        self._recent: deque[SavedFailure] = deque(maxlen=RECENT_COUNT)
        self._queue: queue.Queue[Failure | None] = queue.Queue(_MAX_PENDING_COUNT)
        self._thread = threading.Thread(target=self._run, daemon=True)
        if self.is_enabled:
            self._thread.start()

    def submit_failure(self, failure: Failure) -> None:
        """Returns at once."""
        if self.is_enabled:
            try:
                self._queue.put_nowait(failure)
            except queue.Full:
                self.problem = f"failures come faster than {self._directory.path} takes them"

    def close(self) -> None:
        """Write the pending records."""
        if self.is_enabled:
            with contextlib.suppress(queue.Full):
                self._queue.put(None, timeout=_CLOSE_TIMEOUT)
            self._thread.join(_CLOSE_TIMEOUT)

    def _run(self) -> None:
        with contextlib.suppress(OSError):  # The first write reports it.
            self._load_recent()
        while failure := self._queue.get():
            try:
                self._save_failure(failure)
                self.problem = ""
            except Exception as error:  # Even after a bug, the next failure must be recorded.
                cause = error.strerror if isinstance(error, OSError) else repr(error)
                self.problem = f"failures are not recorded in {self._directory.path}: {cause}"
            del failure  # Its images may be large.

    def _save_failure(self, failure: Failure) -> None:
        record, images, product, draw_overlay = failure
        record = replace(record, stamps={image.name: image.stamp for image in images})
        files = dict(record_format.encode_image(image.name, image.frame) for image in images)
        files[record_format.HEADER_NAME] = record.encode_header()
        if product:
            files[record_format.TARGET_NAME] = _encode_product(product)
        if draw_overlay:
            files[record_format.OVERLAY_NAME] = cv2.imencode(".jpg", draw_overlay())[1].tobytes()
        if stage_path := record.settings.get("stage_calibration"):
            with contextlib.suppress(OSError):
                content = Path(os.path.expanduser(stage_path)).read_bytes()
                files[record_format.STAGE_CALIBRATION_NAME] = content
        name = make_record_name(datetime.fromisoformat(record.time), record.kind.value, self._node)
        self._directory.add_record(name, files)
        self._announce(SavedFailure(name, record, files.get(record_format.OVERLAY_NAME, b"")))

    def _load_recent(self) -> None:
        names = [
            name
            for name in self._directory.list_names()
            if name.split("_", 2)[2] == to_file_name(self._node)
        ]
        for name in names[-RECENT_COUNT:] if self._on_saved else []:
            with contextlib.suppress(OSError, PixtrackError):
                path = self._directory.path / name
                record = record_format.load_record(path)
                jpeg = (path / record_format.OVERLAY_NAME).read_bytes() if record.stamps else b""
                self._announce(SavedFailure(name, record, jpeg))

    def _announce(self, saved: SavedFailure) -> None:
        self._recent.append(saved)
        if self._on_saved:
            self._on_saved(self._recent)


@functools.lru_cache(maxsize=1)
def _encode_product(product: Product) -> bytes:
    target = replace(product.target, search_region=product.search_region)
    return encode_target(target, product.goal and product.goal._asdict())
