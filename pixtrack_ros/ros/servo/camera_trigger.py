"""Request an image from each triggered camera."""

from collections.abc import Callable, Sequence

from rclpy.node import Node
from std_srvs.srv import Trigger

from pixtrack_ros.ros.common.service_call import ServiceCall


class CameraTrigger:
    def __init__(self, node: Node, services: Sequence[str], fail: Callable[[str], None]) -> None:
        """`fail` receives the reason when a camera rejects a request."""
        self._clients = [node.create_client(Trigger, name) for name in services]
        self._fail = fail
        self._pending_calls: list[ServiceCall] = []

    def request_images(self) -> None:
        """The calls have no timeout: the job has its own, for the resulting measurement."""
        self.cancel()
        self._pending_calls = [ServiceCall(client, Trigger.Request()) for client in self._clients]

    def cancel(self) -> None:
        while self._pending_calls:
            self._pending_calls.pop().cancel()

    def send_requests(self) -> None:
        """Call in every control cycle, to send the requests and check their responses."""
        for call in list(self._pending_calls):
            if (response := call.poll()) is None:
                continue
            self._pending_calls.remove(call)
            if not response.success:
                self.cancel()
                self._fail(f"{call.service_name} captured no image: {response.message}")
                break
