"""Start nodes as processes and connect to them over DDS, for the demo, tests and benchmarks."""

import json
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.task import Future
from std_srvs.srv import Trigger

from pixtrack_ros.errors import RequestError

DEFAULT_TIMEOUT = 30.0
T = TypeVar("T")


def build_node_command(
    executable: str, namespace: str, parameters: Mapping[str, Any], ros_args: Sequence[str] = ()
) -> list[str]:
    """Call the entry point directly, because the executable's path depends on the installer."""
    script = f"from pixtrack_ros.ros.process.executables import *; raise SystemExit({executable}())"
    command = [sys.executable, "-c", script, "--ros-args", "-r", f"__ns:={namespace}", *ros_args]
    for name, value in parameters.items():
        command += ["-p", f"{name}:={json.dumps(value)}"]
    return command


def start_node(
    executable: str,
    namespace: str,
    parameters: Mapping[str, Any],
    ros_args: Sequence[str] = (),
    **popen_options: Any,
) -> subprocess.Popen[bytes]:
    command = build_node_command(executable, namespace, parameters, ros_args)
    return subprocess.Popen(command, **popen_options)


def start_console(
    namespace: str, parameters: Mapping[str, Any]
) -> tuple[subprocess.Popen[bytes], str]:
    """Start the console on a free port. Return its process and its URL."""
    ros_args = ["--log-level", "error"]
    process = start_node(
        "console_node", namespace, {"port": 0, **parameters}, ros_args, stdout=subprocess.PIPE
    )
    assert process.stdout is not None
    with process.stdout as output:
        if not (words := output.readline().decode().split()):
            raise RequestError(f"the console exited with status {process.wait()}")
    return process, words[-1]


def stop_node(process: subprocess.Popen[bytes]) -> int:
    """Send SIGINT, and return the exit status."""
    process.send_signal(signal.SIGINT)
    try:
        return process.wait(DEFAULT_TIMEOUT)
    finally:
        process.kill()


class Probe(Node):
    """A node that is spun only while its caller waits."""

    def __init__(self, namespace: str) -> None:
        super().__init__("probe", namespace=namespace, use_global_arguments=False)
        self._probe_executor = SingleThreadedExecutor()
        self._probe_executor.add_node(self)
        self._clients_by_name: dict[str, Any] = {}

    def record_messages(
        self, message_type: Any, topic: str, max_count: int | None = None, qos: Any = None
    ) -> deque[Any]:
        """Return a deque that collects the topic's messages, or the last `max_count` of them."""
        received: deque[Any] = deque(maxlen=max_count)
        self.create_subscription(
            message_type, topic, lambda message: received.append(message), qos or max_count or 1000
        )
        return received

    def wait_until(
        self, description: str, condition: Callable[[], T], timeout: float = DEFAULT_TIMEOUT
    ) -> T:
        """Spin until `condition` returns a truthy value and return it, or raise TimeoutError."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"timed out after {timeout:g} s waiting for {description}")
            self.spin_once(0.01)
        return result

    def spin_once(self, timeout: float) -> None:
        self._probe_executor.spin_once(timeout_sec=timeout)

    def spin_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.wait_until(
            "time to pass", lambda: time.monotonic() > deadline, seconds + DEFAULT_TIMEOUT
        )

    def call(self, service_type: Any, name: str, **request: Any) -> Any:
        """Call a service that responds at once and is idempotent: a timeout causes one retry."""
        future = self.call_async(service_type, name, **request)
        try:
            self.wait_until(f"a response from {name}", future.done, DEFAULT_TIMEOUT / 6)
        except TimeoutError:  # A server drops its response to an undiscovered client.
            future = self.call_async(service_type, name, **request)
            self.wait_until(f"a response from {name}", future.done)
        return future.result()

    def set_parameter(self, name: str, value: Any, node: str = "pixtrack") -> SetParametersResult:
        parameter = Parameter(name, value=value).to_parameter_msg()
        return self.call(SetParameters, f"{node}/set_parameters", parameters=[parameter]).results[0]

    def run_job(self, name: str) -> Trigger.Response:
        """Call a service that responds when its job has ended."""
        future = self.call_async(Trigger, name)
        self.wait_until(f"a response from {name}", future.done, 4 * DEFAULT_TIMEOUT)
        return future.result()

    def call_async(self, service_type: Any, name: str, **request: Any) -> Future:
        if name not in self._clients_by_name:
            self._clients_by_name[name] = self.create_client(service_type, name)
        client = self._clients_by_name[name]
        self.wait_until(f"the service {name}", client.service_is_ready)
        return client.call_async(service_type.Request(**request))

    def destroy_node(self) -> None:
        self._probe_executor.shutdown()
        super().destroy_node()
