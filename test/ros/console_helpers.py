"""A servo stub for the console's tests."""

import time

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from pixtrack_ros.ros.common import messages

STOP_FAILURE = "the stop is not confirmed: joint_states shows no rest"


class ServoStub:
    """Serves `~/enable` and publishes the servo's diagnostics, while `probe` spins."""

    def __init__(self, probe):
        self.request_count, self._failure_delay = 0, None
        self._name = f"{probe.get_namespace()}/pixtrack_servo"
        self._publisher = probe.create_publisher(DiagnosticArray, "/diagnostics", 10)
        probe.create_service(SetBool, f"{self._name}/enable", self._on_enable)
        probe.create_timer(0.2, self._publish_diagnostics)

    def fail_stops_after(self, seconds):
        self.request_count, self._failure_delay = 0, seconds

    def _on_enable(self, request, response):
        assert not request.data
        self.request_count += 1
        if self._failure_delay is None:
            return SetBool.Response(success=True, message="disabled")
        deadline = time.monotonic() + self._failure_delay
        while time.monotonic() < deadline:
            self._publish_diagnostics()
            time.sleep(0.2)
        return SetBool.Response(success=False, message=STOP_FAILURE)

    def _publish_diagnostics(self):
        values = {"state": "disabled", "calibration_residual_um": "none"}
        self._publisher.publish(
            messages.make_status_message(
                Header(), self._name, DiagnosticStatus.OK, "disabled", values
            )
        )
