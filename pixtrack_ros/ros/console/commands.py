"""The state and the commands that the page can request. A rejected command raises PixtrackError."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from sensor_msgs.msg import RegionOfInterest
from std_msgs.msg import Header

from pixtrack_ros.errors import RequestError
from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.console import products
from pixtrack_ros.ros.console.drawing import draw_mask, parse_box
from pixtrack_ros.ros.console.images import EncodedImage, ImageCache
from pixtrack_ros.ros.console.jobs import Jobs
from pixtrack_ros.ros.console.peers import RESPONSE_TIMEOUT, ServoPeer, SimulatorPeer, TrackerPeer
from pixtrack_ros.ros.console.refusals import ForbiddenError
from pixtrack_ros.ros.console.reports import Reports
from pixtrack_ros.ros.console.wording import reword_message

Request = Mapping[str, Any]
Handler = Callable[[Request], Awaitable[str]]

_RETRIGGER_PERIOD = 2.0  # Seconds. The status is best effort, so one may be lost.


class Commands:
    def __init__(
        self,
        trackers: Mapping[str, TrackerPeer],
        servo: ServoPeer,
        simulator: SimulatorPeer,
        allow_motion: bool,
    ) -> None:
        self._trackers, self._servo, self._simulator = trackers, servo, simulator
        self._allow_motion = allow_motion
        self._jobs, self._images = Jobs(servo, trackers), ImageCache()
        self._reports: dict[str, Reports] = {}
        self._stop_ids: deque[str] = deque(maxlen=16)
        bind = self._bind_tracker
        self.handlers: dict[str, Handler] = {
            "stop": self._stop_servo,
            "calibrate": lambda _: self._start_job("calibrate"),
            "align": lambda _: self._start_job("align"),
            "trigger": lambda _: self._trigger_cameras(),
            "teach": bind(self._teach_target, needs_idle=True),
            "region": bind(self._set_region),
            "goal": bind(self._set_goal, needs_idle=True),
            "sample": bind(lambda tracker, _: self._call_on_new_image(tracker, "add_sample")),
            "negative": bind(lambda tracker, _: self._call_on_new_image(tracker, "add_negative")),
            "inspect": bind(self._inspect_piece, needs_idle=True),
            "products": bind(products.list_products),
            "product": bind(products.change_product, needs_idle=True),
            "new_product": bind(products.create_product, needs_idle=True),
            "save": bind(products.save_product),
            "save_as": bind(products.save_product_as),
            "load_piece": lambda _: simulator.call_trigger("load"),
            "load_product": lambda request: simulator.load_product(request.get("name")),
        }

    def get_state(self, selected_name: str = "") -> dict[str, Any]:
        """Only the tracker `selected_name` has its `inspection` and `failures` included."""
        now, trackers = time.monotonic(), dict(self._trackers)
        for tracker in trackers.values():
            tracker.update_piece(now)
        states = {name: tracker.get_state() for name, tracker in sorted(trackers.items())}
        if selected_name in trackers:
            reports = self._get_reports(trackers[selected_name])
            states[selected_name]["inspection"] = reports.get_inspection()
            states[selected_name]["failures"] = reports.get_failures()
        return {
            "allow_motion": self._allow_motion,
            "trackers": list(states.values()),
            "servo": self._servo.get_state(),
            "simulator": self._simulator.get_state(),
            "job": self._jobs.get_state(now),
            "stop_ids": list(self._stop_ids),
        }

    async def get_image(self, request: Request) -> EncodedImage | None:
        topic = "full_image" if request.get("kind") == "full" else "debug_image"
        return await self._images.get_image(self._get_tracker(request), topic)

    def get_failure_image(self, request: Request) -> bytes | None:
        reports = self._get_reports(self._get_tracker(request))
        return reports.get_failure_image(str(request.get("name")))

    def _bind_tracker(
        self, command: Callable[[TrackerPeer, Request], Awaitable[str]], needs_idle: bool = False
    ) -> Handler:
        """Return a handler that passes the request's tracker to `command`."""

        async def handle_request(request: Request) -> str:
            if needs_idle:
                self._jobs.check_idle()
            return await command(self._get_tracker(request), request)

        return handle_request

    async def _stop_servo(self, request: Request) -> str:
        """The state lists the request's `id`, so that a page can detect a lost stop."""
        self._stop_ids.append(str(request.get("id", ""))[:32])
        await self._jobs.stop_servo()
        return "stopped"

    async def _start_job(self, name: str) -> str:
        if not self._allow_motion:
            raise ForbiddenError("the console may not move the stage: start it with allow_motion")
        self._jobs.start_job(name)
        return "started"

    async def _teach_target(self, tracker: TrackerPeer, request: Request) -> str:
        """Returns a notice if teaching is still pending, and otherwise an empty string."""
        box = parse_box(request.get("box"), image_size := self._images.get_full_size(tracker))
        # The tracker would teach on an arbitrary later image.
        if tracker.values.get("state") == "stalled":
            raise RequestError("the camera has stalled, so there is no image to teach on")
        mask = await asyncio.to_thread(draw_mask, request, box, image_size)
        products.check_saved(tracker, request)
        attempt_count = tracker.values.get("teach_attempts")
        deadline = time.monotonic() + RESPONSE_TIMEOUT
        if mask is None:
            x, y, width, height = box
            roi = RegionOfInterest(x_offset=x, y_offset=y, width=width, height=height)
            tracker.box_publisher.publish(roi)
        else:
            tracker.mask_publisher.publish(messages.make_image_message(Header(), mask))
        while tracker.values.get("teach_attempts") == attempt_count:
            if time.monotonic() > deadline:
                return "the target will be taught on the next image"
            await asyncio.sleep(0.25 if tracker.parameters.get("triggered") else 0.02)
            if self._can_trigger(tracker):
                await self._trigger_cameras()
        if refusal := tracker.values.get("refusal"):
            raise RequestError(refusal)
        return ""

    async def _set_region(self, tracker: TrackerPeer, request: Request) -> str:
        region = ""
        if box := request.get("box"):
            region = ",".join(map(str, parse_box(box, self._images.get_full_size(tracker))))
        await tracker.set_parameter("search_region", region)
        return f"the search region is {region or 'the whole image'}"

    async def _set_goal(self, tracker: TrackerPeer, _: Request) -> str:
        await self._take_image(tracker)
        self._jobs.check_idle()  # A job may have started meanwhile.
        return await tracker.call_trigger("set_goal")

    async def _inspect_piece(self, tracker: TrackerPeer, _: Request) -> str:
        is_uncalibrated = self._servo.values.get("calibration_residual_um") == "none"
        path = tracker.parameters.get("stage_calibration")
        if is_uncalibrated and path and path == self._servo.parameters.get("calibration_file"):
            raise RequestError("an inspection takes its scale from the stage: calibrate first")
        return await self._call_on_new_image(tracker, "inspect")

    async def _call_on_new_image(self, tracker: TrackerPeer, service: str) -> str:
        await self._take_image(tracker)
        return reword_message(await tracker.call_trigger(service, 2 * RESPONSE_TIMEOUT))

    async def _take_image(self, tracker: TrackerPeer) -> None:
        """Wait until the tracker has measured a new image, if the console can trigger one."""
        if not self._can_trigger(tracker):
            return
        status = tracker.topics["status"]
        previous_status, next_trigger_time = status.read_latest()[0], time.monotonic()
        deadline = next_trigger_time + RESPONSE_TIMEOUT
        while (latest := status.read_latest()[0]) is None or latest is previous_status:
            if (now := time.monotonic()) > deadline:
                raise RequestError("the camera was triggered, but no new image arrived")
            if now >= next_trigger_time:
                next_trigger_time = now + _RETRIGGER_PERIOD
                await self._trigger_cameras()
            await asyncio.sleep(0.01)

    def _can_trigger(self, tracker: TrackerPeer) -> bool:
        return bool(tracker.parameters.get("triggered") and self._servo.camera_services)

    async def _trigger_cameras(self) -> str:
        if not self._servo.camera_services:
            raise RequestError("the servo has no camera_trigger: trigger the camera externally")
        self._jobs.check_idle()  # The servo would take the image for one that it has requested.
        for service in self._servo.camera_services:
            await self._servo.call_trigger(service)
        return "triggered"

    def _get_tracker(self, request: Request) -> TrackerPeer:
        tracker = self._trackers.get(str(request.get("tracker")))
        if not (tracker and tracker.is_running):
            raise RequestError("the selected tracker is not running")
        return tracker

    def _get_reports(self, tracker: TrackerPeer) -> Reports:
        return self._reports.setdefault(tracker.name, Reports(tracker))
