"""Collects what the tracker node knows about a failure, and publishes the recent records."""

import array
import math
import time
from collections.abc import Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, JointState
from std_msgs.msg import Header

from pixtrack_ros.ros.common import health, job_report, messages
from pixtrack_ros.ros.common.endpoints import LATCHED_QOS, create_publisher
from pixtrack_ros.ros.common.job_report import JobReport
from pixtrack_ros.ros.tracker.debug_view import MeasuredImage, draw_image
from pixtrack_ros.station.failures.monitor import FailureMonitor
from pixtrack_ros.station.failures.record import FailureKind, Record, format_current_time
from pixtrack_ros.station.failures.recorder import (
    RECENT_COUNT,
    Failure,
    FailureRecorder,
    RecordedImage,
    SavedFailure,
)
from pixtrack_ros.station.product_store import Product
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.estimate import State
from pixtrack_ros.vision.encodings import get_stamp_seconds
from pixtrack_ros.vision.overlay import Overlay

_OVERLAY_WIDTH = 480
_JOB_TIMEOUT = 2.5 * health.PERIOD  # After which a servo that reports nothing is taken as dead.


class _UnscheduledGroup(CallbackGroup):
    """The executor never waits on its members, so a 1 kHz topic costs no Python time."""

    def can_execute(self, entity: Any) -> bool:
        return False


class FailureLog:
    def __init__(self, node: Node, station: Station) -> None:
        self._node, self._station, self._name = node, station, node.get_fully_qualified_name()
        self._is_triggered = station.settings.input.triggered
        self._monitor = FailureMonitor()
        self._latest_image: MeasuredImage | None = None
        self._tracked_image: MeasuredImage | None = None
        self._joints: dict[str, float] = {}
        self._job_name, self._job_time = "", -math.inf
        self._list_publisher = create_publisher(node, DiagnosticArray, "~/failures", LATCHED_QOS)
        image_qos = QoSProfile(depth=RECENT_COUNT, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._image_publisher = create_publisher(
            node, CompressedImage, "~/failure_image", image_qos
        )
        self.recorder = FailureRecorder(station.settings.failures, self._name, self._publish_recent)
        node.create_subscription(DiagnosticArray, "~/job", self._on_job, 10)
        self._joint_group = _UnscheduledGroup()
        self._joint_subscription: Any = self.recorder.is_enabled and node.create_subscription(
            JointState,
            "joint_states",
            lambda _: None,
            qos_profile_sensor_data,
            callback_group=self._joint_group,
        )

    @property
    def counts(self) -> dict[str, int]:
        return self._monitor.counts.values

    @property
    def running_job(self) -> str:
        """Such as `aligning`, or empty."""
        return self._job_name if time.monotonic() - self._job_time < _JOB_TIMEOUT else ""

    def add_image(self, image: MeasuredImage) -> None:
        """Call after its measurement has been published."""
        self._latest_image, estimate = image, image.measurement.estimate
        self._monitor.set_target_id(self._station.product_store.target_id)
        if estimate.state == State.TRACKING and not self._is_triggered:
            self._tracked_image = image
        if kind := self._monitor.add_measurement(image.measurement, self._is_triggered):
            self._record_failure(kind, image, reason=estimate.reason)

    def add_inspection(self, image: MeasuredImage) -> None:
        assert image.inspection is not None
        if self._monitor.add_inspection(image.inspection):
            reason = image.inspection.format_summary()
            self._record_failure(FailureKind.INSPECTION, image, reason=reason)

    def _on_job(self, message: DiagnosticArray) -> None:
        if (report := JobReport.from_message(message)) is None:
            return
        is_running = report.state == job_report.RUNNING
        self._job_name, self._job_time = report.name * is_running, time.monotonic()
        if not is_running:
            self._monitor.counts.add_job(report.name, report.reason)
        if report.state == job_report.FAILED:
            self._record_failure(
                FailureKind.JOB, self._latest_image, report.joints, **report.to_record_values()
            )

    def _record_failure(
        self,
        kind: FailureKind,
        image: MeasuredImage | None,
        job_joints: dict[str, float] | None = None,
        **values: Any,
    ) -> None:
        if not self.recorder.is_enabled:
            return
        station, previous, images = self._station, self._tracked_image, []
        settings, product = station.settings, station.product_store.product
        if image:
            estimate = image.measurement.estimate
            if not image.inspection:  # A change of product may be what ended a job.
                product = image.measurement.product or product
            values["state"] = estimate.state.value
            values["reject_reason"] = estimate.reject_reason.name if estimate.reject_reason else ""
            is_other_image = previous and previous.frame is not image.frame
            if previous and is_other_image and _shows_target(previous, product):
                values["previous_center"] = previous.measurement.estimate.center
                images.append(
                    RecordedImage("previous", previous.frame, get_stamp_seconds(previous.header))
                )
            images.append(RecordedImage("image", image.frame, get_stamp_seconds(image.header)))
        record = Record(
            kind,
            node=self._name,
            time=format_current_time(),
            settings=settings.to_values(),
            joints=self._read_joints() | (job_joints or {}),
            camera=station.camera,
            **values,
        )
        draw_overlay = image and (lambda: draw_image(image, settings, Overlay(), _OVERLAY_WIDTH))
        self.recorder.submit_failure(Failure(record, images, product, draw_overlay or None))

    def _read_joints(self) -> dict[str, float]:
        """Return the last position of each joint in the messages that DDS has queued."""
        with (handle := self._joint_subscription.handle):
            for _ in range(qos_profile_sensor_data.depth):
                if (taken := handle.take_message(JointState, False)) is None:
                    break
                pairs = zip(taken[0].name, taken[0].position, strict=False)
                self._joints |= {name: value for name, value in pairs if math.isfinite(value)}
        return self._joints

    def _publish_recent(self, failures: Sequence[SavedFailure]) -> None:
        """The recorder's thread calls this."""
        if jpeg := failures[-1].jpeg:
            header = Header(frame_id=failures[-1].name)
            message = CompressedImage(header=header, format="jpeg", data=array.array("B", jpeg))
            self._image_publisher.publish(message)
        self._list_publisher.publish(messages.make_failure_list_message(self._name, failures))


def _shows_target(image: MeasuredImage, product: Product | None) -> bool:
    """Whether `image` was measured with the template of `product`."""
    measured = image.measurement.product
    return bool(measured and product and measured.target.pixels is product.target.pixels)
