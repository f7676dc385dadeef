"""`servo_node`: calibrates to the stage, and moves it to the goal. It is not safety-rated."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from geometry_msgs.msg import PoseStamped, TwistStamped
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.task import Future
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory

from pixtrack_ros.errors import MotionError, PixtrackError, SettingError
from pixtrack_ros.motion.controller import Controller
from pixtrack_ros.motion.correction import Correction
from pixtrack_ros.motion.jobs.job import Job, ServoState
from pixtrack_ros.motion.settings import RATE, ServoSettings
from pixtrack_ros.motion.stages.stage import Command
from pixtrack_ros.ros.common import health, messages
from pixtrack_ros.ros.common.clock import ControlClock, measure_age
from pixtrack_ros.ros.common.endpoints import create_publisher, create_steady_timer
from pixtrack_ros.ros.common.parameters import Parameters
from pixtrack_ros.ros.servo.camera_trigger import CameraTrigger
from pixtrack_ros.ros.servo.job_reporter import JobReporter
from pixtrack_ros.ros.servo.tracker_link import TrackerLink
from pixtrack_ros.station.settings import FailureSettings

START_ONLY = {
    "trackers",
    "joints",
    "camera_trigger",
    "calibration_file",
    *FailureSettings.get_specs(),
}
_SHUTDOWN_TIMEOUT = 4.0  # Seconds. `ros2 launch` sends SIGTERM after 5 s.


class ServoNode(Node):
    def __init__(self) -> None:
        super().__init__("pixtrack_servo", allow_undeclared_parameters=True)
        self._declared_parameters = Parameters(
            self, [ServoSettings, FailureSettings], self._on_change, start_only=START_ONLY
        )
        settings = self._declared_parameters[ServoSettings]
        settings.check_complete()
        self._health = health.Health(self, self._declared_parameters.ignored)
        self._controller = controller = Controller(settings)
        self._control_clock = clock = ControlClock(self)
        self._links = [
            TrackerLink(
                self,
                name,
                controller,
                clock,
                self._health,
                self._publish_correction,
                self._send_command,
            )
            for name in settings.trackers
        ]
        self._reporter = JobReporter(self, controller, self._declared_parameters[FailureSettings])
        self._camera_trigger = CameraTrigger(self, settings.camera_trigger, self._stop_stage)
        self._correction_publisher = create_publisher(self, JointState, "~/correction", 1)
        self._offset_publisher = create_publisher(self, PoseStamped, "~/offset", 1)
        if settings.joints:
            self._command_publisher = create_publisher(
                self, JointTrajectory, "joint_trajectory", 10
            )
            self.create_subscription(
                JointState, "joint_states", self._on_joints, qos_profile_sensor_data
            )
        else:
            self._command_publisher = create_publisher(self, TwistStamped, "~/twist", 1)
        self._job_waiters: list[Future] = []
        self._published_state = "", controller.state
        # Each service has its own callback group, so that timers run while it awaits a job.
        self.create_service(
            SetBool, "~/enable", self._on_enable, callback_group=ReentrantCallbackGroup()
        )
        self._create_job_service("~/calibrate", controller.calibrate)
        self._create_job_service("~/align", controller.align)
        create_steady_timer(self, 1 / RATE, self._run_cycle)
        create_steady_timer(self, health.PERIOD, self._publish_diagnostics)

    def shut_down(self) -> None:
        """Stop the stage before the node is destroyed."""
        self._stop_stage("the servo was shut down")
        deadline = time.monotonic() + _SHUTDOWN_TIMEOUT
        while self._controller.is_stopping and time.monotonic() < deadline:
            self.executor.spin_once(1 / RATE)
        self._release_job_waiters()
        for _ in range(5):  # Lets an interrupted service send its response.
            self.executor.spin_once(1 / RATE)
        self._command_publisher.wait_for_all_acked(Duration(seconds=0.5))
        self._reporter.recorder.close()

    def _stop_stage(self, reason: str) -> None:
        self._send_command(self._controller.stop(reason, self._control_clock.get_time()))

    def _on_change(self, changes: Mapping[str, Any]) -> None:
        if (state := self._controller.state) != ServoState.DISABLED:
            raise SettingError(
                f"the servo is {state.value}: disable it before changing a parameter"
            )
        self._controller.settings = ServoSettings.select_from(
            {**self._declared_parameters.given, **changes}
        )

    async def _on_enable(
        self, request: SetBool.Request, response: SetBool.Response
    ) -> SetBool.Response:
        controller = self._controller
        try:
            if request.data:
                controller.enable(self._control_clock.get_time())
            else:
                self._stop_stage("stopped by ~/enable")
                was_stopping = controller.settings.joints and controller.is_stopping
                await self._wait_for_job()
                if was_stopping and controller.fault:
                    raise MotionError(controller.fault)
            response.success, response.message = True, controller.state.value
        except PixtrackError as error:
            response.message = str(error)
        self.get_logger().info(response.message)
        return response

    def _create_job_service(self, name: str, start_job: Callable[[float], Job]) -> None:
        async def handle_request(
            _: Trigger.Request, response: Trigger.Response
        ) -> Trigger.Response:
            is_busy = self._controller.state != ServoState.DISABLED
            try:
                job = start_job(self._control_clock.get_time())
            except PixtrackError as error:
                response.message = str(error)
            else:
                self._reporter.report_running()
                await self._wait_for_job()
                response.success, response.message = bool(job.succeeded), job.message
            if is_busy:  # The refusal is no failure of the job that runs.
                return response
            self._reporter.report_result(
                name.removeprefix("~/"), "" if response.success else response.message
            )
            self._health.set_problem("job", "")  # So that a repeated failure is logged again.
            if response.success:
                self.get_logger().info(f"{name}: {response.message}")
            else:
                self._health.set_problem("job", f"{name}: {response.message}")
            return response

        self.create_service(Trigger, name, handle_request, callback_group=ReentrantCallbackGroup())

    async def _wait_for_job(self) -> None:
        if self._controller.job:
            self._job_waiters.append(future := Future(executor=self.executor))
            await future

    def _release_job_waiters(self) -> None:
        self._camera_trigger.cancel()
        while self._job_waiters:
            self._job_waiters.pop().set_result(None)

    def _on_joints(self, joints: JointState) -> None:
        stamp = joints.header.stamp
        age = measure_age(self, joints.header) if stamp.sec or stamp.nanosec else 0.0
        now = self._control_clock.get_time()
        self._controller.add_joints(joints.name, joints.position, age, now)

    def _run_cycle(self) -> None:
        # Stamp first, so that a delay in this cycle cannot make a stale twist look fresh.
        controller, header = self._controller, self._make_header()
        self._send_command(controller.update(self._control_clock.get_time()), header)
        self._camera_trigger.send_requests()
        self._health.report_problems(controller.servo.pause_reason if controller.servo else "")
        if (controller.fault, controller.state) != self._published_state:
            self._publish_diagnostics()

    def _send_command(self, command: Command, header: Header | None = None) -> None:
        if command.twist is not None:
            self._command_publisher.publish(
                messages.make_twist_message(header or self._make_header(), *command.twist)
            )
        if command.trajectory:
            joints = self._controller.settings.joints
            self._command_publisher.publish(
                messages.make_trajectory_message(joints, command.trajectory)
            )
        if command.trigger_cameras:
            self._camera_trigger.request_images()
        if not self._controller.job:
            self._release_job_waiters()

    def _publish_correction(self, header: Header, correction: Correction) -> None:
        if self._correction_publisher.get_subscription_count():
            names = self._controller.settings.joints or ("x", "y", "theta")
            message = messages.make_joint_state_message(header, names, correction.step)
            message.effort = correction.step_sigmas[: len(names)].tolist()
            self._correction_publisher.publish(message)
        if self._offset_publisher.get_subscription_count():
            stage_header = Header(stamp=header.stamp, frame_id=self._controller.settings.frame_id)
            self._offset_publisher.publish(
                messages.make_pose_message(stage_header, -correction.motion.vector)
            )

    def _make_header(self) -> Header:
        frame_id = self._controller.settings.frame_id or self._links[0].camera_frame
        return messages.make_current_header(self, frame_id)

    def _publish_diagnostics(self) -> None:
        controller, calibration = self._controller, self._controller.calibration
        if controller.fault and self._published_state == ("", ServoState.ENABLED):
            self._reporter.report_result("servo", controller.fault)
        self._reporter.report_running()
        self._published_state = controller.fault, controller.state
        self._health.set_problem("records", self._reporter.recorder.problem)
        self._health.set_problem("fault", controller.fault)
        self._health.set_problem("file", controller.file_problem)
        values = {
            "stamp_skew_s": max(link.skew for link in self._links),
            "calibration_residual_um": 1e6 * calibration.residual if calibration else "none",
            "calibration_error_um": 1e6 * calibration.error
            if calibration and calibration.error
            else "none",
            **self._reporter.counts.values,
        }
        self._health.publish(controller.state.value, values, is_error=bool(controller.fault))
