"""Tells the trackers about each job, so that they record a failure with their images."""

from dataclasses import asdict

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from pixtrack_ros.motion.controller import Controller
from pixtrack_ros.ros.common import job_report
from pixtrack_ros.ros.common.endpoints import create_publisher
from pixtrack_ros.ros.common.job_report import JobReport
from pixtrack_ros.station.failures.counts import OutcomeCounts
from pixtrack_ros.station.failures.record import FailureKind, Record, format_current_time
from pixtrack_ros.station.failures.recorder import Failure, FailureRecorder
from pixtrack_ros.station.settings import FailureSettings


class JobReporter:
    def __init__(self, node: Node, controller: Controller, settings: FailureSettings) -> None:
        self.counts = OutcomeCounts()
        self.recorder = FailureRecorder(settings, node.get_fully_qualified_name())
        self._node, self._controller = node, controller
        self._publishers = [
            create_publisher(node, DiagnosticArray, f"{name}/job", 10)
            for name in controller.settings.trackers
        ]

    def report_running(self) -> None:
        """Call when a job starts, and once a second. A tracker refuses a new goal meanwhile."""
        if self._controller.job:
            self._publish_report(job_report.RUNNING, self._controller.state.value, "")

    def report_result(self, name: str, failure_message: str) -> None:
        """An empty `failure_message` is a success."""
        self.counts.add_job(name, failure_message)
        state = job_report.FAILED if failure_message else job_report.SUCCEEDED
        report = self._publish_report(state, name, failure_message)
        has_tracker = any(publisher.get_subscription_count() for publisher in self._publishers)
        if failure_message and not has_tracker:
            record = Record(
                FailureKind.JOB,
                node=self._node.get_fully_qualified_name(),
                time=format_current_time(),
                joints=report.joints,
                **report.to_record_values(),
            )
            self.recorder.submit_failure(Failure(record))

    def _publish_report(self, state: str, name: str, reason: str) -> JobReport:
        controller = self._controller
        report = JobReport(
            state, name, reason, controller.joint_positions, asdict(controller.settings)
        )
        message = report.make_message(self._node)
        for publisher in self._publishers:
            publisher.publish(message)
        return report
