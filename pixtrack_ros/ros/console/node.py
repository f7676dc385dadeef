"""`console_node`: discovers the trackers and the servo, and serves their page."""

import time
from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from pixtrack_ros.errors import SettingError
from pixtrack_ros.ros.common.endpoints import create_steady_timer
from pixtrack_ros.ros.common.parameters import Parameters
from pixtrack_ros.ros.console.commands import Commands
from pixtrack_ros.ros.console.peers import ServoPeer, SimulatorPeer, TrackerPeer
from pixtrack_ros.ros.console.server import Server
from pixtrack_ros.ros.console.token_file import generate_token, get_token_path, load_token
from pixtrack_ros.settings.schema import Settings, setting

_MAX_TRACKER_COUNT = 16


@dataclass(frozen=True)
class ConsoleSettings(Settings):
    host: str = setting("127.0.0.1", "The address to listen on. The page is not encrypted.")
    port: int = setting(8642, "The port to listen on; 0 for any free one.", limits=(0, 65535))
    allow_motion: bool = setting(False, "Let the page calibrate and align. It can always stop.")
    servo: str = setting("pixtrack_servo", "The servo node's name.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.host.strip():
            raise SettingError("host is empty: give 127.0.0.1, or 0.0.0.0 for every network")


class ConsoleNode(Node):
    """Only the node's thread manages subscriptions. The server's reads, calls and publishes."""

    def __init__(self) -> None:
        super().__init__("pixtrack_console", allow_undeclared_parameters=True)
        parameters = Parameters(self, [ConsoleSettings], start_only=ConsoleSettings.get_specs())
        settings = parameters[ConsoleSettings]
        self._trackers: dict[str, TrackerPeer] = {}
        try:
            servo_name = self.resolve_topic_name(settings.servo)
        except RuntimeError:  # rclpy's RCLError.
            raise SettingError(f"servo must be a valid node name, not {settings.servo!r}") from None
        self._servo = ServoPeer(self, servo_name)
        self._simulator = SimulatorPeer(self, self.resolve_topic_name("sim_cell"))
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        create_steady_timer(self, 0.1, self._update_peers)
        commands = Commands(self._trackers, self._servo, self._simulator, settings.allow_motion)
        self._server = Server(
            commands, settings.host, settings.port, self._load_token(settings.port)
        )
        print(f"The console is at {self._server.address}", flush=True)

    def shut_down(self) -> None:
        self._server.close()

    def _load_token(self, port: int) -> str:
        """With `port` 0 the URL changes at each start, so its token is not stored."""
        try:
            return load_token(get_token_path(port)) if port else generate_token()
        except OSError as error:
            self.get_logger().warning(f"open pages will not survive a restart: {error}")
            return generate_token()

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for entry in message.status:
            name, values = entry.name, {pair.key: pair.value for pair in entry.values}
            if name not in self._trackers and "target_id" in values and self._should_add(name):
                self._trackers[name] = TrackerPeer(self, name)
            if peer := self._servo if name == self._servo.name else self._trackers.get(name):
                peer.store_diagnostic(entry, values)

    def _should_add(self, name: str) -> bool:
        """Whether `name` is a tracker in or below this namespace, or one that the servo uses."""
        is_in_namespace = name.startswith(self.get_namespace().rstrip("/") + "/")
        is_used_by_servo = name in self._servo.resolve_names("trackers")
        exists = f"{name}/target_id" in dict(self.get_topic_names_and_types())
        has_capacity = len(self._trackers) < _MAX_TRACKER_COUNT
        return (is_in_namespace or is_used_by_servo) and exists and has_capacity

    def _update_peers(self) -> None:
        for peer in (self._servo, self._simulator, *self._trackers.values()):
            peer.update(time.monotonic())
