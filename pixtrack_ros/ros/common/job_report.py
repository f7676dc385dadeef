"""The servo's report of a job, which it publishes on each tracker's `~/job`."""

import json
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node

from pixtrack_ros.ros.common import messages

RUNNING, SUCCEEDED, FAILED = "running", "succeeded", "failed"


class JobReport(NamedTuple):
    state: str
    name: str
    reason: str
    joints: dict[str, float]
    settings: dict[str, Any]

    def make_message(self, node: Node) -> DiagnosticArray:
        values = {"job": self.name, "reason": self.reason}
        values |= {"joints": json.dumps(self.joints), "settings": json.dumps(self.settings)}
        level = DiagnosticStatus.ERROR if self.state == FAILED else DiagnosticStatus.OK
        header, name = messages.make_current_header(node), node.get_fully_qualified_name()
        return messages.make_status_message(header, name, level, self.state, values)

    @staticmethod
    def from_message(message: DiagnosticArray) -> "JobReport | None":
        """Return None for a malformed message."""
        state, values = messages.read_status(message)
        try:
            joints, settings = (dict(json.loads(values[key])) for key in ("joints", "settings"))
            return JobReport(state, values["job"], values["reason"], joints, settings)
        except (KeyError, ValueError, TypeError):
            return None

    def to_record_values(self) -> dict[str, Any]:
        """Return the fields of a `Record` that describe the job."""
        job = {"name": self.name, "settings": self.settings}
        return {"reason": f"{self.name}: {self.reason}", "job": job}
