"""The servo's subscriptions to one tracker: its offset in meters, and its status in pixels."""

from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from std_msgs.msg import Header, String

from pixtrack_ros.motion.controller import Controller
from pixtrack_ros.motion.correction import Correction
from pixtrack_ros.motion.stages.stage import Command
from pixtrack_ros.motion.stamp_skew import StampSkew
from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.clock import ControlClock, measure_age
from pixtrack_ros.ros.common.endpoints import LATCHED_QOS, LATEST_ONLY_QOS, pass_sequence_number
from pixtrack_ros.ros.common.health import Health
from pixtrack_ros.station.observation import Observation
from pixtrack_ros.station.publishers import PublisherCheck


class _TopicMonitor:
    """One topic's stamp skew, and whether a single tracker publishes it."""

    def __init__(self, node: Node, topic: str) -> None:
        self._node, self.topic = node, node.resolve_topic_name(topic)
        self.stamp_skew, self._publisher_check = StampSkew(), PublisherCheck()

    @property
    def problem(self) -> str:
        text = f"two trackers publish on {self.topic}: stop one, or give it another namespace"
        return text if self._publisher_check.is_shared else ""

    def accept_message(self, sequence_number: int | None, now: float) -> bool:
        """Return False for a message that may come from a second tracker."""
        publisher_count = self._node.count_publishers(self.topic)
        return self._publisher_check.accept_message(publisher_count, sequence_number, now)


class TrackerLink:
    def __init__(
        self,
        node: Node,
        name: str,
        controller: Controller,
        clock: ControlClock,
        health: Health,
        on_correction: Callable[[Header, Correction], None],
        send_command: Callable[[Command], None],
    ) -> None:
        self.camera_frame = ""
        self._node, self._name, self._controller = node, name, controller
        self._clock, self._health = clock, health
        self._on_correction, self._send_command = on_correction, send_command
        self._offset_monitor = _TopicMonitor(node, f"{name}/offset")
        self._status_monitor = _TopicMonitor(node, f"{name}/status")
        node.create_subscription(String, f"{name}/target_id", self._on_target_id, LATCHED_QOS)
        # No further image follows a triggered one, so its status must not be lost.
        qos = 10 if controller.settings.camera_trigger else LATEST_ONLY_QOS
        node.create_subscription(
            DiagnosticArray, f"{name}/status", pass_sequence_number(self._on_status), qos
        )
        if not controller.settings.joints:
            node.create_subscription(
                PoseStamped,
                f"{name}/offset",
                pass_sequence_number(self._on_offset),
                LATEST_ONLY_QOS,
            )

    @property
    def skew(self) -> float:
        return max(self._offset_monitor.stamp_skew.skew, self._status_monitor.stamp_skew.skew)

    def _on_target_id(self, target_id: String) -> None:
        self._check_identity("target", target_id.data)

    def _on_offset(self, offset: PoseStamped, sequence_number: int | None) -> None:
        controller, monitor, now = self._controller, self._offset_monitor, self._clock.get_time()
        is_accepted = monitor.accept_message(sequence_number, now)
        self._health.report_problems(monitor.problem)
        if is_accepted:
            self._set_camera_frame(offset.header.frame_id)
            age = measure_age(self._node, offset.header)
            age = monitor.stamp_skew.correct_age(age, now, controller.settings.timeout)
        if controller.servo is None or controller.calibration:
            return
        if is_accepted:
            pose = messages.read_pose(offset.pose)
            controller.servo.add_offset(pose, age, now, monitor.stamp_skew.skew)
        elif monitor.problem:
            controller.servo.pause(monitor.problem)

    def _on_status(self, status: DiagnosticArray, sequence_number: int | None) -> None:
        controller, monitor, now = self._controller, self._status_monitor, self._clock.get_time()
        state, values = messages.read_status(status)
        age = measure_age(self._node, status.header)
        if (observation := Observation.from_values(values)) is None:
            problem = values.get("reason") or f"{state}, but not refined"
            return controller.add_problem(self._name, problem, age, now)
        if not monitor.accept_message(sequence_number, now):
            if monitor.problem:
                controller.add_problem(self._name, monitor.problem, age, now)
            return None
        if not controller.settings.camera_trigger:  # If triggered, age is the search time.
            age = monitor.stamp_skew.correct_age(age, now, controller.settings.timeout)
        if values.get("repeated") == "true":
            return controller.add_repeat(self._name)
        self._set_camera_frame(status.header.frame_id)
        observation = observation._replace(camera=f"{self.camera_frame} {observation.camera}")
        skew = monitor.stamp_skew.skew
        if correction := controller.add_observation(self._name, observation, age, now, skew):
            self._on_correction(status.header, correction)
        return None

    def _set_camera_frame(self, frame_id: str) -> None:
        self.camera_frame = frame_id
        self._check_identity("camera's frame_id", repr(frame_id))

    def _check_identity(self, subject: str, identity: str) -> None:
        now = self._clock.get_time()
        self._send_command(self._controller.check_identity(self._name, subject, identity, now))
