"""Report problems to the operator: once in the log, and on /diagnostics while they persist."""

import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node

from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.common.endpoints import create_publisher

PERIOD = 1.0
_EXPIRY_TIME = 2.5 * PERIOD


class Health:
    def __init__(self, node: Node, permanent_problems: Iterable[str]) -> None:
        """`permanent_problems` are published but not logged: the caller has logged them."""
        self._node = node
        self._publisher = create_publisher(node, DiagnosticArray, "/diagnostics", 10)
        self._persistent = {problem: problem for problem in permanent_problems}
        self._transient: dict[str, tuple[str, float]] = {}

    def set_problem(self, subject: str, problem: str) -> None:
        """Set the persistent problem of `subject`. An empty string clears it."""
        if problem and problem != self._persistent.get(subject):
            self._node.get_logger().warning(problem)
        self._persistent[subject] = problem

    def report_problems(self, *problems: str) -> None:
        """Report problems that expire unless repeated. Numbers are ignored when comparing them."""
        for problem in filter(None, problems):
            key = re.sub(r"[-+\d.]+", "", problem)
            if key not in self._transient:
                self._node.get_logger().warning(problem)
            self._transient[key] = (problem, time.monotonic())

    def publish(self, state: str, values: Mapping[str, Any], is_error: bool) -> None:
        """Call every `PERIOD` seconds. `is_error` sets the level to ERROR."""
        cutoff_time = time.monotonic() - _EXPIRY_TIME
        self._transient = {
            key: (problem, reported_at)
            for key, (problem, reported_at) in self._transient.items()
            if reported_at > cutoff_time
        }
        problems = [problem for problem in self._persistent.values() if problem]
        problems += [problem for problem, _ in self._transient.values()]
        level = DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
        self._publisher.publish(
            messages.make_status_message(
                messages.make_current_header(self._node),
                self._node.get_fully_qualified_name(),
                DiagnosticStatus.ERROR if is_error else level,
                "; ".join(problems) or state,
                {"state": state, **values},
            )
        )
