"""A tracker's last inspection and recent failures, as the page shows them."""

from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from pixtrack_ros.ros.console.peers import TrackerPeer
from pixtrack_ros.ros.console.wording import reword_message
from pixtrack_ros.vision.encodings import get_stamp_seconds

_MAX_ROW_COUNT = 200


class Reports:
    def __init__(self, tracker: TrackerPeer) -> None:
        self._tracker = tracker
        self._message: DiagnosticArray | None = None
        self._inspection: dict[str, Any] | None = None
        self._subject: object = None
        """The product and the piece that `_inspection` applies to."""

    def get_inspection(self) -> dict[str, Any] | None:
        """Return the last inspection, unless the product or the piece has changed since."""
        tracker = self._tracker
        message, age = tracker.topics["inspection"].read_latest()
        is_triggered = bool(tracker.parameters.get("triggered"))
        subject = tracker.values.get("target_id"), None if is_triggered else tracker.piece.index
        if message is not self._message:
            self._message, self._subject = message, subject
            self._inspection = message and _format_inspection(message)
        if subject != self._subject or (
            is_triggered and message and self._has_later_image(message)
        ):
            self._inspection = None
        return self._inspection and self._inspection | {"age": age}

    def get_failures(self) -> list[dict[str, Any]]:
        message, _ = self._tracker.topics["failures"].read_latest()
        images = self._tracker.topics["failure_image"].read_all()
        image_names = {image.header.frame_id for image in images}
        return [
            _format_entry(entry) | {"has_image": entry.name in image_names}
            for entry in (message.status if message else ())
        ]

    def get_failure_image(self, name: str) -> bytes | None:
        """Return the JPEG of the record `name`, if the tracker has published it."""
        images = reversed(self._tracker.topics["failure_image"].read_all())
        return next((bytes(image.data) for image in images if image.header.frame_id == name), None)

    def _has_later_image(self, message: DiagnosticArray) -> bool:
        """Each image of a triggered camera may show another piece at the same pose."""
        status, _ = self._tracker.topics["status"].read_latest()
        return bool(status) and get_stamp_seconds(status.header) > get_stamp_seconds(message.header)


def _format_inspection(message: DiagnosticArray) -> dict[str, Any]:
    """Failed features come first, so that the row limit never hides a failure behind passes."""
    entries = sorted(message.status, key=lambda entry: entry.level == DiagnosticStatus.OK)
    return {
        "feature_count": len(entries),
        "failed_count": sum(entry.level != DiagnosticStatus.OK for entry in entries),
        "features": [_format_entry(entry) for entry in entries[:_MAX_ROW_COUNT]],
    }


def _format_entry(entry: DiagnosticStatus) -> dict[str, Any]:
    values = {pair.key: pair.value for pair in entry.values}
    return values | {"name": entry.name, "reason": reword_message(entry.message)}
