"""`tracker_node`: subscribes to a camera, and publishes the target's box, pose and offset."""

import importlib
import math
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, RegionOfInterest
from std_msgs.msg import Header
from std_srvs.srv import Trigger

from pixtrack_ros.errors import PixtrackError, RequestError, SettingError
from pixtrack_ros.motion.calibration.plane_map import load_optics
from pixtrack_ros.ros.common import health, messages
from pixtrack_ros.ros.common.endpoints import create_steady_timer
from pixtrack_ros.ros.common.parameters import Parameters
from pixtrack_ros.ros.tracker.camera_link import CameraLink
from pixtrack_ros.ros.tracker.debug_view import DebugView, MeasuredImage
from pixtrack_ros.ros.tracker.failure_log import FailureLog
from pixtrack_ros.ros.tracker.image_relay import ImageRelay
from pixtrack_ros.ros.tracker.outputs import STALLED_STATE, Outputs
from pixtrack_ros.ros.tracker.tf_output import TfOutput
from pixtrack_ros.station.frame_log import FrameLog
from pixtrack_ros.station.freeze import FROZEN_MESSAGE
from pixtrack_ros.station.selection import ProductSelection
from pixtrack_ros.station.settings import (
    SETTING_GROUPS,
    FailureSettings,
    InputSettings,
    StationSettings,
)
from pixtrack_ros.station.station import Measurement, Station
from pixtrack_ros.tracking.estimate import State
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.tracking.timeline import TimeStep
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.encodings import decode_compressed, decode_image, get_stamp_seconds
from pixtrack_ros.vision.target_file import list_targets

_DYNAMIC = {
    "target_file",
    "save_as",
    "min_score",
    "min_coverage",
    "shape_tolerance",
    "search_region",
    "scale_range",
    "angle_range",
}
START_ONLY = {
    *TrackerSettings.get_specs(),
    *InputSettings.get_specs(),
    *FailureSettings.get_specs(),
    "reliability",
} - _DYNAMIC
_POLL_PERIOD = 0.1  # Seconds.


class TrackerNode(Node):
    def __init__(self, relay: ImageRelay) -> None:
        super().__init__("pixtrack", allow_undeclared_parameters=True)
        self._parameter_server = parameters = Parameters(
            self, SETTING_GROUPS, self._on_parameter_change, ["initial_box"], START_ONLY
        )
        given = parameters[InputSettings]
        launch_file = "" if given.every_frame else given.target_file  # A replay must be repeatable.
        self._selection = ProductSelection(self.get_fully_qualified_name(), launch_file)
        if self._selection.file != launch_file:  # These values belong to the launch file's product.
            cleared_values = dict.fromkeys(["goal", "search_region", "initial_box"])
            parameters.sync_values(cleared_values | {"target_file": self._selection.file})
        settings = StationSettings.from_values(parameters.given)
        self._station = station = Station(settings, self._log_info)
        self._selection.initial_product = station.product_store.product
        parameters.sync_values({"search_region": station.product_store.search_region})
        if settings.inspection.tolerance:  # Or the first inspection would stall the tracking.
            importlib.import_module("pixtrack_ros.inspection.inspector")
        self._tf_output = TfOutput(self)
        self._tf_output.apply_settings(settings.node)
        self._latest_image: MeasuredImage | None = None
        """The last image that could be decoded, for the services and the debug view."""
        self._is_image_current = False
        """False after a stall or an unusable image."""
        self._state, self._pose_status = str(State.WAITING), "no target yet"
        self._stall_report_time = self._image_arrival_time = -math.inf
        self._frame_statistics = FrameLog(0.0).summarize_frames(1.0)[0]  # All zero.
        self._published_product_values = self._get_product_values()
        self._health, self._outputs = health.Health(self, parameters.ignored), Outputs(self)
        self._publish_product()
        self._health.set_problem("notice", self._selection.notice)
        self._failure_log = FailureLog(self, station)
        self._debug_view = DebugView(self, relay, station.teacher.request_box)
        self.create_subscription(RegionOfInterest, "~/set_target", self._on_set_target, 10)
        self.create_subscription(Image, "~/set_mask", self._on_set_mask, 1)
        self._create_trigger_service("~/reset", self._reset_target)
        self._create_trigger_service("~/save_target", self._save_target)
        self._create_trigger_service("~/set_goal", self._teach_goal)
        self._create_trigger_service("~/add_sample", self._add_sample)
        self._create_trigger_service("~/add_negative", self._add_negative)
        self._create_trigger_service("~/find", self._find_instances)
        self._create_trigger_service("~/inspect", self._inspect_piece)
        self._create_trigger_service("~/list_targets", self._list_targets)
        self._camera_link = link = CameraLink(
            self, settings.input, settings.node, self._on_image, self._on_camera_info
        )
        create_steady_timer(self, _POLL_PERIOD, self._poll_camera)
        create_steady_timer(self, health.PERIOD, self._update_diagnostics)
        self._log_info(f"listening on {link.image_topic} and {link.info_topic}")

    def shut_down(self) -> None:
        self._store_selection()
        self._failure_log.recorder.close()

    def _on_image(self, image: Image | CompressedImage, source_problem: str) -> TimeStep:
        settings, header = self._station.settings, image.header
        self._image_arrival_time = time.monotonic()
        frame, measurement = self._measure_image(image, source_problem)
        self._publish_product()
        if measurement.is_frozen:
            self._report_stall(header, FROZEN_MESSAGE)
            return measurement.time_step
        self._outputs.publish_measurement(header, measurement)
        tf_problem = self._tf_output.publish_pose(header, measurement, settings.node)
        self._health.report_problems(tf_problem)
        self._report_measurement(measurement, settings)
        self._is_image_current = frame is not None
        if frame:
            self._latest_image = MeasuredImage(header, frame, measurement)
            self._debug_view.show_image(self._latest_image, settings)
            self._failure_log.add_image(self._latest_image)
        return measurement.time_step

    def _measure_image(
        self, image: Image | CompressedImage, source_problem: str
    ) -> tuple[Frame | None, Measurement]:
        stamp, frame, link = get_stamp_seconds(image.header), None, self._camera_link
        topic_conflict = self._outputs.explain_topic_conflict()
        self._health.report_problems(
            topic_conflict, source_problem if link.has_several_cameras else ""
        )
        if skip_reason := source_problem or topic_conflict:
            return None, self._station.skip_frame(stamp, skip_reason)
        decode = decode_image if isinstance(image, Image) else decode_compressed
        try:
            frame = decode(image, link.image_topic)
            return frame, self._station.measure(frame, stamp)
        except PixtrackError as error:
            self._health.report_problems(str(error))
            return frame, self._station.skip_frame(stamp, str(error))
        except Exception as error:  # A bug that one image triggers must not stop the cell.
            self._health.report_problems(problem := self._log_bug(error))
            return None, self._station.skip_frame(stamp, problem)

    def _publish_product(self) -> None:
        store = self._station.product_store
        self._outputs.publish_target_id(store.target_id)
        if store.goal is None and self._parameter_server.given.get("goal"):
            # Otherwise, setting the same goal again would be ignored as an unchanged value.
            self._parameter_server.sync_values({"goal": None})

    def _report_measurement(self, measurement: Measurement, settings: StationSettings) -> None:
        self._state, self._stall_report_time = str(measurement.estimate.state), -math.inf
        self._health.set_problem("camera", "")
        self._health.set_problem("target", self._station.teacher.problem)
        if measurement.estimate.state == State.TRACKING:
            self._pose_status = "published" if measurement.pose else measurement.problem
        needs_offset = self._station.product_store.goal and self._outputs.has_offset_subscribers
        # A missing pose is no problem for a user who needs only pixels.
        if settings.geometry.known_lengths or settings.node.publish_tf or needs_offset:
            self._health.report_problems(measurement.problem)

    def _on_camera_info(self, info: CameraInfo) -> None:
        self._station.set_camera(Camera.from_info(info))

    def _on_set_target(self, roi: RegionOfInterest) -> None:
        self._station.teacher.request_box((roi.x_offset, roi.y_offset, roi.width, roi.height))

    def _on_set_mask(self, image: Image) -> None:
        self._station.teacher.request_mask(lambda: decode_image(image).read_all().copy())

    def _reset_target(self) -> str:
        self._station.reset()
        self._publish_product()
        return "cleared the target and the goal"

    def _save_target(self) -> str:
        path, goal = self._station.settings.input.target_file, self._station.product_store.goal
        self._station.save_product(path)
        self._selection.notice = ""
        return f"saved {path}, {'with its' if goal else 'without a'} goal"

    def _teach_goal(self) -> str:
        if job := self._failure_log.running_job:
            raise RequestError(f"the servo is {job}: set the goal once it has finished")
        return self._station.teach_goal(self._get_image_age()).format_response()

    def _add_sample(self) -> str:
        return self._station.add_sample(self._get_current_frame(), self._get_image_age())

    def _add_negative(self) -> str:
        return self._station.add_negative(self._get_current_frame(), self._get_image_age())

    def _get_image_age(self) -> float:
        return time.monotonic() - self._image_arrival_time

    def _get_current_frame(self) -> Frame | None:
        return self._latest_image.frame if self._latest_image and self._is_image_current else None

    def _find_instances(self) -> str:
        instances = self._station.find_instances(self._get_current_frame())
        image = self._latest_image
        assert image is not None, "find_instances refuses a missing frame"
        matches = [(estimate, pose) for estimate, pose in instances if estimate.is_pose_sure]
        count = self._outputs.publish_matches(image.header, matches)
        snapshot = self._station.make_snapshot([estimate for estimate, _ in instances])
        self._outputs.publish_instances(image.header, snapshot._replace(age=self._get_image_age()))
        unit = "meters" if self._station.settings.geometry.known_lengths else "pixels"
        response = f"{count} found, in {unit}"
        if omitted_count := len(instances) - count:
            response += f"; {omitted_count} more left out, whose pose is not measured"
        return response

    def _inspect_piece(self) -> str:
        """A failed piece is a refusal, so that a caller that reads only `success` is safe."""
        station, image, frame = self._station, self._latest_image, self._get_current_frame()
        if image is None or frame is None:
            raise RequestError("there is no current image to inspect")
        name = self.get_fully_qualified_name()
        optics = load_optics(station.settings, station.camera, frame.size, name)
        inspection = station.inspect_piece(frame, optics, self._get_image_age())
        self._outputs.publish_inspection(image.header, inspection)
        image = image._replace(inspection=inspection)
        self._debug_view.show_inspection(image, station.settings)
        self._failure_log.add_inspection(image)
        if not inspection.passed:
            raise RequestError(inspection.format_summary())
        return inspection.format_summary()

    def _list_targets(self) -> str:
        if not (path := self._station.settings.input.target_file):
            raise RequestError("there is no directory to list: set the parameter target_file")
        return "\n".join(list_targets(path))

    def _create_trigger_service(self, name: str, handler: Callable[[], str]) -> None:
        def handle_request(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            try:
                response.message, response.success = handler(), True
            except (PixtrackError, OSError) as error:
                response.message = str(error)
            except Exception as error:  # A bug that one request triggers must not stop the cell.
                response.message = self._log_bug(error)
            self._log_info(f"{name}{'' if response.success else ' refused'}: {response.message}")
            return response

        self.create_service(Trigger, name, handle_request)

    def _on_parameter_change(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the parameters that a product change has replaced. Raises PixtrackError."""
        station = self._station
        if path := changes.get("save_as"):
            return self._save_as(path, changes)
        settings = StationSettings.from_values({**self._parameter_server.given, **changes})
        self._tf_output.apply_settings(settings.node)
        is_product_changed = self._change_product(changes.get("target_file", ""))
        station.apply_settings(settings)
        if "search_region" in changes:
            station.set_search_region(changes["search_region"])
        if "goal" in changes:
            station.set_goal(changes["goal"])
        if not is_product_changed:
            return {}
        return {"search_region": station.product_store.search_region, "goal": changes.get("goal")}

    def _save_as(self, path: str, changes: Mapping[str, Any]) -> dict[str, Any]:
        if len(changes) > 1:
            raise SettingError("set save_as on its own, without other parameters")
        try:
            self._station.save_product(path)
        except OSError as error:
            raise RequestError(f"cannot save {path}: {error.strerror}") from None
        self._selection.notice = ""
        values = {"target_file": path, "save_as": ""}
        self._station.apply_settings(
            StationSettings.from_values(self._parameter_server.given | values)
        )
        return values

    def _change_product(self, path: str) -> bool:
        """Return whether a file was loaded. Raises PixtrackError."""
        if not path:
            return False
        try:
            self._station.change_product(path)
        except FileNotFoundError:
            self._log_info(f"{path} does not exist yet, so the current target stays in use")
            return False
        self._selection.notice = ""
        self._outputs.publish_target_id(self._station.product_store.target_id)
        return True

    def _poll_camera(self) -> None:
        link = self._camera_link
        link.update_subscriptions()
        self._store_selection()
        if self.get_parameter("save_as").value:  # Or a dump, once loaded, would save again.
            self._parameter_server.sync_values({"save_as": ""})
        # The console waits for these values, so do not delay them until the next period.
        if self._get_product_values() != self._published_product_values:
            self._publish_diagnostics()
        settings, now = self._station.settings, time.monotonic()
        if settings.input.triggered:
            if self._latest_image:
                self._debug_view.publish_if_due(self._latest_image, settings)
            if link.idle_time > health.PERIOD and not link.has_camera:
                self._health.report_problems(link.explain_missing_images())
        elif (
            link.idle_time > settings.node.stall_time
            and now - self._stall_report_time > health.PERIOD - _POLL_PERIOD / 2
        ):
            self._report_stall(messages.make_current_header(self), link.explain_missing_images())

    def _store_selection(self) -> None:
        path = self._parameter_server[InputSettings].target_file
        try:
            self._selection.store_selection(path, self._station.product_store)
        except OSError as error:
            self._health.report_problems(
                f"a restart would go back to the launch file's product: {error}"
            )

    def _report_stall(self, header: Header, reason: str) -> None:
        self._state, self._stall_report_time = STALLED_STATE, time.monotonic()
        self._is_image_current = False
        self._station.clear_history()
        self._outputs.publish_stall(header, reason, self._station.product_store.file)
        self._health.set_problem("camera", reason)

    def _update_diagnostics(self) -> None:
        frame_log = self._camera_link.frame_log
        self._frame_statistics, problems = frame_log.summarize_frames(time.monotonic())
        self._health.report_problems(*problems)
        self._publish_diagnostics()

    def _publish_diagnostics(self) -> None:
        self._health.set_problem("target", self._station.teacher.problem)
        self._health.set_problem("notice", self._selection.notice)
        self._health.set_problem("records", self._failure_log.recorder.problem)
        self._published_product_values = product_values = self._get_product_values()
        values = {
            **self._frame_statistics,
            "pose": self._pose_status,
            **product_values,
            **self._failure_log.counts,
        }
        self._health.publish(self._state, values, self._state == STALLED_STATE)

    def _get_product_values(self) -> dict[str, Any]:
        store = self._station.product_store
        return {
            "goal": store.goal or "none",
            "target": "; ".join(self._station.target_notes) or "nothing to note",
            "target_id": store.target_id,
            "target_file": store.file,
            "saved": store.is_saved,
            "teach_attempts": self._station.teacher.attempt_count,
            "refusal": store.refusal,
            "samples": len(store.target.samples) if store.target else 0,
            "negatives": len(store.target.negatives) if store.target else 0,
            "notice": self._selection.notice,
        }

    def _log_bug(self, error: Exception) -> str:
        """Log the traceback, and return a message for the operator."""
        self.get_logger().error(traceback.format_exc(), throttle_duration_sec=60)
        return f"internal error in pixtrack, please report it with the log: {error!r}"

    def _log_info(self, text: str) -> None:
        self.get_logger().info(text)
