"""Proxies of the trackers, the servo and the simulator, which use only public ROS interfaces."""

import asyncio
import math
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CompressedImage, Image, RegionOfInterest
from std_msgs.msg import Bool
from std_srvs.srv import SetBool, Trigger

from pixtrack_ros.errors import RequestError
from pixtrack_ros.ros.common import health, messages
from pixtrack_ros.ros.common.endpoints import LATCHED_QOS, LATEST_ONLY_QOS, create_publisher
from pixtrack_ros.ros.common.service_call import ServiceCall
from pixtrack_ros.ros.console.pieces import PieceMonitor
from pixtrack_ros.ros.console.refusals import UnreachableError
from pixtrack_ros.ros.console.subscriptions import LazySubscription
from pixtrack_ros.ros.console.wording import reword_message
from pixtrack_ros.sim.parts import SHAPES
from pixtrack_ros.station.observation import Observation
from pixtrack_ros.vision.metric_pose import GeometrySettings

RESPONSE_TIMEOUT = 5.0
"""Seconds."""

_DISCOVERY_TIMEOUT = 1.0  # Seconds.
_POLL_PERIOD = 0.005  # Seconds.
_VALUE_FIELDS = {1: "bool_value", 2: "integer_value", 3: "double_value", 4: "string_value"}
# Large images need reliable QoS. The relay sends them, so tracking is not blocked.
_RELIABLE_QOS = QoSProfile(depth=1)
_FAILURE_IMAGE_QOS = QoSProfile(depth=8, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Peer:
    _DESCRIPTION = ""
    _TOPICS: dict[str, tuple[Any, QoSProfile]] = {}
    _SERVICES: dict[str, Any] = {}
    _PARAMETERS: tuple[str, ...] = ()

    def __init__(self, node: Node, name: str) -> None:
        self.name, self._node = name, node
        self.parameters: dict[str, Any] = {}
        self.values: dict[str, str] = {}
        """The values of its latest entry on /diagnostics."""
        self.topics = {
            topic: LazySubscription(node, f"{name}/{topic}", message_type, qos)
            for topic, (message_type, qos) in self._TOPICS.items()
        }
        self._services = {"get_parameters": GetParameters, **self._SERVICES}
        self._clients = {
            service: node.create_client(service_type, f"{name}/{service}")
            for service, service_type in self._services.items()
        }
        self._diagnostic, self._diagnostic_at = DiagnosticStatus(), -math.inf
        self._parameter_call: ServiceCall | None = None
        self._parameters_requested_at = -math.inf

    @property
    def is_running(self) -> bool:
        return time.monotonic() - self._diagnostic_at < 2.5 * health.PERIOD

    def store_diagnostic(self, entry: DiagnosticStatus, values: dict[str, str]) -> None:
        self._diagnostic, self.values = entry, values
        self._diagnostic_at = time.monotonic()

    def update(self, now: float) -> None:
        """Manage the subscriptions and poll the parameters. Call from the node's thread."""
        for subscription in self.topics.values():
            subscription.update(now)
        self._poll_parameters()
        if now - self._parameters_requested_at > health.PERIOD:
            if self._parameter_call:
                self._parameter_call.cancel()
            request = GetParameters.Request(names=self._PARAMETERS)
            self._parameter_call = ServiceCall(self._clients["get_parameters"], request)
            self._parameters_requested_at = now
            self._poll_parameters()

    def get_state(self) -> dict[str, Any]:
        offset, age = self.topics["offset"].read_latest() if self._has_offset else (None, 0.0)
        vector = messages.read_pose(offset.pose).tolist() if offset else [math.nan]
        return {
            "name": self.name,
            "running": self.is_running,
            "healthy": self._diagnostic.level == DiagnosticStatus.OK,
            "diagnosis": reword_message(self._diagnostic.message),
            "values": self.values,
            "parameters": self.parameters,
            "offset": {"value": vector, "age": age} if math.isfinite(sum(vector)) else None,
        }

    async def call_service(
        self, service: str, timeout: float = RESPONSE_TIMEOUT, **fields: Any
    ) -> Any:
        """Raises UnreachableError after `timeout` seconds, or earlier if the node stops running."""
        client, started_at = self._clients[service], time.monotonic()
        call = ServiceCall(client, client.srv_type.Request(**fields), _DISCOVERY_TIMEOUT, timeout)
        try:
            while (response := call.poll()) is None:
                if time.monotonic() - started_at > RESPONSE_TIMEOUT and not self.is_running:
                    raise RequestError(f"{self.name} is not running")
                await asyncio.sleep(_POLL_PERIOD)
        except RequestError:
            responder = self._DESCRIPTION if service in self._services else "the camera"
            raise UnreachableError(f"{responder} does not respond") from None
        finally:
            call.cancel()
        return response

    async def call_trigger(
        self, service: str, timeout: float = RESPONSE_TIMEOUT, **fields: Any
    ) -> str:
        """Call a Trigger or SetBool. Return its message, or raise it as a RequestError."""
        response = await self.call_service(service, timeout, **fields)
        if not response.success:
            raise RequestError(response.message)
        return str(response.message)

    async def set_parameter(self, name: str, value: str) -> None:
        """Raises RequestError with the node's reason for a rejection."""
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        (result,) = (await self.call_service("set_parameters", parameters=parameters)).results
        if not result.successful:
            raise RequestError(result.reason)
        self._parameters_requested_at = -math.inf

    async def read_string_parameter(self, name: str) -> str:
        values = (await self.call_service("get_parameters", names=[name])).values
        return str(values[0].string_value) if values else ""

    @property
    def _has_offset(self) -> bool:
        return True

    def _poll_parameters(self) -> None:
        if self._parameter_call and (response := self._parameter_call.poll()) is not None:
            self._parameter_call = None
            self.parameters = {
                name: getattr(value, _VALUE_FIELDS[value.type])
                for name, value in zip(self._PARAMETERS, response.values, strict=False)
                if value.type in _VALUE_FIELDS
            }


class ServoPeer(Peer):
    _DESCRIPTION = "the servo"
    _TOPICS = {"offset": (PoseStamped, LATEST_ONLY_QOS)}
    _SERVICES = {"enable": SetBool, "calibrate": Trigger, "align": Trigger}
    _PARAMETERS = ("trackers", "camera_trigger", "deadband", "deadband_angle", "calibration_file")

    def __init__(self, node: Node, name: str) -> None:
        super().__init__(node, name)
        self.active_at = -math.inf
        """When it last reported a state other than `disabled`."""

    @property
    def activity(self) -> str:
        """Its state, or an empty string if it is disabled or not running."""
        state = self.values.get("state", "")
        return state if self.is_running and state != "disabled" else ""

    @property
    def is_off_goal(self) -> bool:
        """Whether its offset exceeds twice a deadband, or is unknown."""
        if (offset := self.topics["offset"].read_latest()[0]) is None:
            return True
        x, y, *_, angle = abs(messages.read_pose(offset.pose))
        return not (
            max(x, y) <= 2 * self.parameters.get("deadband", 0)
            and angle <= 2 * self.parameters.get("deadband_angle", 0)
        )

    def store_diagnostic(self, entry: DiagnosticStatus, values: dict[str, str]) -> None:
        super().store_diagnostic(entry, values)
        if self.activity:
            self.active_at = time.monotonic()

    @property
    def camera_services(self) -> list[str]:
        return self.resolve_names("camera_trigger")

    def resolve_names(self, parameter: str) -> list[str]:
        """Return the names that `parameter` lists, resolved in the servo's namespace."""
        namespace = self.name.rpartition("/")[0]
        names = filter(None, self.parameters.get(parameter, "").split(","))
        return [name if name.startswith("/") else f"{namespace}/{name}" for name in names]

    def update(self, now: float) -> None:
        super().update(now)
        for name in set(self.camera_services) - self._clients.keys():
            self._clients[name] = self._node.create_client(Trigger, name)


class SimulatorPeer(Peer):
    """The simulated cell. It publishes no diagnostics, so its service shows that it runs."""

    _DESCRIPTION = "the simulated cell"
    _SERVICES = {"set_parameters": SetParameters, "load": Trigger}
    _PARAMETERS = ("product",)
    _PRODUCTS = (*SHAPES, "none")

    @property
    def is_running(self) -> bool:
        return bool(self._clients["load"].service_is_ready())

    def get_state(self) -> dict[str, Any]:
        is_running = "product" in self.parameters and self.is_running
        return {"running": is_running, "products": self._PRODUCTS, "parameters": self.parameters}

    async def load_product(self, name: Any) -> str:
        if name not in self._PRODUCTS:
            raise RequestError("the simulated cell has no product of that name")
        await self.set_parameter("product", name)
        return f"loaded {name}"


class TrackerPeer(Peer):
    _DESCRIPTION = "the tracker"
    _TOPICS = {
        "status": (DiagnosticArray, LATEST_ONLY_QOS),
        "offset": (PoseStamped, LATEST_ONLY_QOS),
        "aligned": (Bool, LATEST_ONLY_QOS),
        "debug_image": (Image, _RELIABLE_QOS),
        "full_image": (Image, _RELIABLE_QOS),
        "inspection": (DiagnosticArray, _RELIABLE_QOS),
        "failures": (DiagnosticArray, LATCHED_QOS),
        "failure_image": (CompressedImage, _FAILURE_IMAGE_QOS),
    }
    _SERVICES = {
        "set_parameters": SetParameters,
        **dict.fromkeys(("set_goal", "save_target", "list_targets", "reset"), Trigger),
        **dict.fromkeys(("add_sample", "add_negative", "inspect"), Trigger),
    }
    _PARAMETERS = (
        *("target_file", "search_region", "triggered", "stall_time", "debug_rate"),
        "stage_calibration",
        *("tolerance_x", "tolerance_y", "tolerance_angle", *GeometrySettings.LENGTHS),
    )

    def __init__(self, node: Node, name: str) -> None:
        super().__init__(node, name)
        self.box_publisher = create_publisher(node, RegionOfInterest, f"{name}/set_target", 1)
        self.mask_publisher = create_publisher(node, Image, f"{name}/set_mask", 1)
        self.piece = PieceMonitor()

    @property
    def product_key(self) -> tuple[str | None, str | None]:
        """Changes with the target or the goal."""
        return self.values.get("target_id"), self.values.get("goal")

    def update_piece(self, now: float) -> None:
        """Call from the server's thread."""
        status, age = self.topics["status"].read_latest()
        is_triggered = bool(self.parameters.get("triggered"))
        is_current = is_triggered or age < self.parameters.get("stall_time", 0)
        values = messages.read_status(status)[1] if status and is_current else {}
        observation = Observation.from_values(values) if self.is_running else None
        self.piece.update(observation, now, is_triggered)

    def store_diagnostic(self, entry: DiagnosticStatus, values: dict[str, str]) -> None:
        """A triggered camera's last result does not apply after a product change or a restart."""
        if self.parameters.get("triggered"):
            status, age = self.topics["status"].read_latest()
            is_new_target, is_taught = (
                values.get(key) != self.values.get(key) for key in ("target_id", "teach_attempts")
            )
            is_other_state = status and messages.read_status(status)[0] != values.get("state")
            if (is_new_target and not is_taught) or (is_other_state and age > health.PERIOD):
                for topic in "status", "offset", "aligned":
                    self.topics[topic].clear()
        super().store_diagnostic(entry, values)

    def update(self, now: float) -> None:
        if self.parameters.get("triggered"):
            # This keeps the results subscribed: a new page may get no later one than the last.
            self.get_state()
        super().update(now)

    def get_state(self) -> dict[str, Any]:
        status, age = self.topics["status"].read_latest()
        aligned = self.topics["aligned"].read_latest()[0] if self._has_offset else None
        state, values = messages.read_status(status or DiagnosticArray())
        values["reason"] = reword_message(values.get("reason", ""))
        return super().get_state() | {
            "status": {"state": state, "values": values, "age": age},
            "aligned": bool(aligned and aligned.data),
            "piece_index": self.piece.index,
            "notice": reword_message(self.values.get("notice", "")),
        }

    @property
    def _has_offset(self) -> bool:
        """A tracker without a metric scale logs a warning if its offset has a subscriber."""
        return any(self.parameters.get(name) for name in GeometrySettings.LENGTHS)
