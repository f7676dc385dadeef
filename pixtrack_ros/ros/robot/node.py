"""`robot_node`: calibrates to a robot, and publishes pick poses. It never commands motion."""

import math
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray, PoseStamped
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.task import Future
from std_srvs.srv import Trigger

from pixtrack_ros.errors import PixtrackError, RequestError
from pixtrack_ros.motion.robot.acquisition import Capture, ImageAcquisition, RestAcquisition
from pixtrack_ros.motion.robot.picker import Picker
from pixtrack_ros.motion.robot.settings import RobotSettings
from pixtrack_ros.motion.robot.tool import Reading, ToolHistory, ToolPose
from pixtrack_ros.ros.common import health, messages
from pixtrack_ros.ros.common.endpoints import create_publisher, create_steady_timer
from pixtrack_ros.ros.common.parameters import Parameters
from pixtrack_ros.ros.common.service_call import ServiceCall
from pixtrack_ros.vision.encodings import get_stamp_seconds

START_ONLY = {"tracker", "calibration_file"}
_POLL_PERIOD, _FIND_INTERVAL = 0.02, 0.1  # Seconds.
_FIND_TIMEOUT = 2.0  # Seconds. A server drops its response to an undiscovered client.
_TOOL_QOS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)


class RobotNode(Node):
    def __init__(self) -> None:
        super().__init__("pixtrack_robot", allow_undeclared_parameters=True)
        self._declared_parameters = Parameters(
            self, [RobotSettings], self._on_change, start_only=START_ONLY
        )
        settings = self._declared_parameters[RobotSettings]
        self._health = health.Health(self, self._declared_parameters.ignored)
        self._picker, self._history = Picker(settings), ToolHistory()
        self._acquisition: ImageAcquisition | None = None
        self._poll_waiter: Future | None = None
        self._active_service, self._used_stamp, self._has_published = "", math.nan, False
        self._snapshot_times: dict[float, Any] = {}
        self._pick_publisher = create_publisher(self, PoseArray, "~/pick_poses", 10)
        self._find_client = self.create_client(Trigger, f"{settings.tracker}/find")
        self.create_subscription(PoseStamped, "tool_pose", self._on_tool_pose, _TOOL_QOS)
        self.create_subscription(
            DiagnosticArray, f"{settings.tracker}/instances", self._on_instances, 1
        )
        self._create_trigger_service("~/add_sample", self._add_sample)
        self._create_trigger_service("~/clear_samples", self._clear_samples)
        self._create_trigger_service("~/calibrate", self._calibrate)
        self._create_trigger_service("~/locate", self._locate)
        self._create_trigger_service("~/set_grasp", self._set_grasp)
        create_steady_timer(self, _POLL_PERIOD, self._resume_service)
        create_steady_timer(self, health.PERIOD, self._publish_diagnostics)
        self._publish_diagnostics()

    async def _add_sample(self) -> str:
        return self._picker.add_sample(await self._acquire_capture(needs_tool=True))

    async def _clear_samples(self) -> str:
        return self._picker.clear_samples()

    async def _calibrate(self) -> str:
        return self._picker.calibrate()

    async def _locate(self) -> str:
        calibration = self._picker.start_locating()
        capture = await self._acquire_capture(needs_tool=calibration.mounting == "wrist")
        poses, message = self._picker.locate(capture)
        self._publish_picks(poses, self._snapshot_times[capture.snapshot.stamp])
        return message

    async def _set_grasp(self) -> str:
        self._picker.require_located_part()
        acquisition = RestAcquisition(self._history, self._picker.settings, time.monotonic())
        while (tool := acquisition.poll(time.monotonic())) is None:
            await self._wait_for_poll()
        return self._picker.set_grasp(tool)

    async def _acquire_capture(self, needs_tool: bool) -> Capture:
        """Call the tracker's ~/find until its image is usable. Raises RequestError."""
        self._snapshot_times.clear()
        self._acquisition = acquisition = ImageAcquisition(
            self._history, self._picker.settings, time.monotonic(), needs_tool, self._used_stamp
        )
        call, next_call_time = None, 0.0
        try:
            while (capture := acquisition.poll(now := time.monotonic())) is None:
                if call is None and now > next_call_time and acquisition.needs_image(now):
                    call = ServiceCall(self._find_client, Trigger.Request(), 0.0, _FIND_TIMEOUT)
                if call and self._poll_find(call, acquisition):
                    call, next_call_time = None, now + _FIND_INTERVAL
                await self._wait_for_poll()
        finally:
            self._acquisition = None
            if call:
                call.cancel()
        self._used_stamp = capture.snapshot.stamp
        return capture

    def _poll_find(self, call: ServiceCall, acquisition: ImageAcquisition) -> bool:
        """Return whether the call has ended."""
        try:
            if (response := call.poll()) is None:
                return False
            if not response.success:
                acquisition.image_problem = f"{call.service_name} failed: {response.message}"
        except RequestError as error:
            acquisition.image_problem = str(error)
        return True

    async def _wait_for_poll(self) -> None:
        self._poll_waiter = Future(executor=self.executor)
        await self._poll_waiter

    def _resume_service(self) -> None:
        waiter, self._poll_waiter = self._poll_waiter, None
        if waiter is not None:
            waiter.set_result(None)

    def _create_trigger_service(self, name: str, handler: Callable[[], Awaitable[str]]) -> None:
        async def handle_request(
            _: Trigger.Request, response: Trigger.Response
        ) -> Trigger.Response:
            try:
                response.message, response.success = await self._run_service(name, handler), True
            except PixtrackError as error:
                response.message = str(error)
            except Exception as error:  # A bug must not leave the robot's program waiting.
                self.get_logger().error(traceback.format_exc())
                response.message = f"internal error, please report it with the log: {error!r}"
            if name == "~/locate" and not response.success:
                self._publish_picks([], self.get_clock().now().to_msg())
            outcome = name if response.success else f"{name} refused"
            self.get_logger().info(f"{outcome}: {response.message}")
            return response

        # A separate callback group lets timers and subscriptions run while a service waits.
        self.create_service(Trigger, name, handle_request, callback_group=ReentrantCallbackGroup())

    async def _run_service(self, name: str, handler: Callable[[], Awaitable[str]]) -> str:
        if self._active_service:
            raise RequestError(f"{self._active_service} is still running: wait for its answer")
        self._active_service = name
        try:
            return await handler()
        finally:
            self._active_service = ""

    def _publish_picks(self, tools: list[ToolPose], stamp: Any) -> None:
        """Once there has been a grasp, every ~/locate replaces the previous result."""
        self._has_published = self._has_published or bool(self._picker.grasps)
        if self._has_published and (calibration := self._picker.calibration):
            header = messages.make_current_header(self, calibration.base_frame)
            header.stamp = stamp
            poses = [(tool.position, tool.rotation.as_rotvec()) for tool in tools]
            self._pick_publisher.publish(messages.make_pose_array_message(header, poses))

    def _on_tool_pose(self, message: PoseStamped) -> None:
        header, point, quaternion = message.header, message.pose.position, message.pose.orientation
        self._history.add_reading(
            Reading(
                get_stamp_seconds(header),
                time.monotonic(),
                (point.x, point.y, point.z),
                (quaternion.x, quaternion.y, quaternion.z, quaternion.w),
                header.frame_id,
            )
        )
        self._health.report_problems(self._history.problem)

    def _on_instances(self, message: DiagnosticArray) -> None:
        if acquisition := self._acquisition:
            try:
                snapshot = messages.read_snapshot(message)
            except RequestError as error:
                acquisition.image_problem = str(error)
                return
            self._snapshot_times[snapshot.stamp] = message.header.stamp  # Exact to a nanosecond.
            acquisition.add_snapshot(snapshot, time.monotonic())

    def _on_change(self, changes: Mapping[str, Any]) -> None:
        values = {**self._declared_parameters.given, **changes}
        self._picker.settings = RobotSettings.from_values(values)

    def _publish_diagnostics(self) -> None:
        picker, calibration = self._picker, self._picker.calibration
        self._health.set_problem("file", picker.file_problem)
        values = {
            "mounting": calibration.mounting if calibration else "none",
            "held_out_error_mm": 1000 * calibration.held_out_error if calibration else "none",
            "samples": len(picker.samples),
            "grasps": len(picker.grasps),
        }
        state = "calibrated" if calibration else "uncalibrated"
        self._health.publish(state, values, is_error=False)
