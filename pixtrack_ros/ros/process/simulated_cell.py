"""The simulated cell with its trackers and servo, as processes: for the demo, tests, benchmarks."""

import functools
import math
import subprocess
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from std_srvs.srv import Trigger

from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.process.harness import Probe, start_console, start_node, stop_node
from pixtrack_ros.sim.cell import DESIGNS, JOINTS, Cell, make_rig

_LOG_LEVEL_ARGS = ["--log-level", "error"]


class SimulatedCell(Probe):
    def __init__(
        self, namespace: str, design: str, triggered: bool = False, **servo_parameters: Any
    ) -> None:
        """A `use_sim_time` in `servo_parameters` applies to every node."""
        super().__init__(namespace)
        self._namespace, self._design, self._triggered = namespace, design, triggered
        self.trackers = [f"target{index}" for index in range(len(DESIGNS[design].targets))]
        self._servo_parameters = {
            "trackers": ",".join(self.trackers),
            "joints": ",".join(JOINTS),
            "axes": "x,y,angle",
            "deadband": 1e-6,
            "deadband_angle": 1.5e-4,
            "timeout": 0.3,  # Allows for scheduling delays on a loaded machine.
            **({"camera_trigger": "sim_cell/trigger"} if triggered else {}),
            **servo_parameters,
        }
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.truths = self.record_messages(PoseStamped, "sim_cell/truth", 1)
        self._statuses = [
            self.record_messages(DiagnosticArray, f"{name}/status", 1) for name in self.trackers
        ]
        self._goal = 0j, 0.0

    def start(self, **tracker_parameters: Any) -> None:
        """Start all nodes, and wait until every tracker has a refined estimate."""
        design = DESIGNS[self._design]
        self._start_cell()
        boxes = Cell(design, 0.0).get_boxes(make_rig(design))
        for index, box in enumerate(boxes):
            parameters = {"initial_box": box, **tracker_parameters}
            if len(boxes) > len(design.cameras):
                parameters["search_region"] = [box[0] - 85, 0.0, box[2] + 170, 480.0]
            self.start_tracker(index, **parameters)
        self.start_servo()
        self.wait_until("the trackers", lambda: self.truths and self._has_refined_estimates())

    def start_untaught(self, directory: Path, **tracker_parameters: Any) -> None:
        """Start one tracker without a target. Target and calibration are saved in `directory`."""
        self._servo_parameters["calibration_file"] = str(directory / "calibration.yaml")
        self._start_cell()
        self.start_tracker(target_file=str(directory / "part.npz"), **tracker_parameters)
        self.start_servo()

    def start_tracker(self, index: int = 0, **parameters: Any) -> None:
        camera = DESIGNS[self._design].targets[index][0]
        parameters = {
            "image_topic": f"camera{camera}/image",
            "triggered": self._triggered,
            **parameters,
        }
        self._start_node("tracker_node", self.trackers[index], parameters)

    def start_console(self, **parameters: Any) -> str:
        """Return the console's URL."""
        self.processes["console"], address = start_console(self._namespace, parameters)
        return address

    def start_servo(self) -> None:
        self._start_node("servo_node", "pixtrack_servo", self._servo_parameters)

    def trigger_camera(self) -> None:
        self.call(Trigger, "sim_cell/trigger")
        self.spin_for(0.1)

    def set_goals(self) -> None:
        for name in self.trackers:
            self.wait_until("the part to rest", functools.partial(self._try_set_goal, name))
        self._goal = self._read_ground_truth()

    def load_part(self) -> str:
        """Load the next part, and return a description of its offset."""
        return str(self.call(Trigger, "sim_cell/load").message)

    def get_error(self) -> tuple[float, float]:
        """Return the part's ground-truth offset from its goal, in µm and degrees."""
        shift, angle = self._read_ground_truth()
        return 1e6 * abs(shift - self._goal[0]), math.degrees(abs(angle - self._goal[1]))

    def destroy_node(self) -> None:
        for process in self.processes.values():
            stop_node(process)
        super().destroy_node()

    def _start_cell(self) -> None:
        parameters = {"design": self._design, "triggered": self._triggered}
        self._start_node("sim_cell_node", "sim_cell", parameters)

    def _start_node(self, executable: str, name: str, parameters: dict[str, Any]) -> None:
        ros_args = [
            "-r",
            f"__node:={name}",
            "-r",
            f"/clock:={self._namespace}/clock",
            *_LOG_LEVEL_ARGS,
        ]
        parameters = {
            "use_sim_time": self._servo_parameters.get("use_sim_time", False),
            **parameters,
        }
        self.processes[name] = self._spawn_process(executable, parameters, ros_args)

    def _spawn_process(
        self, executable: str, parameters: dict[str, Any], ros_args: list[str]
    ) -> subprocess.Popen[bytes]:
        return start_node(executable, self._namespace, parameters, ros_args)

    def _try_set_goal(self, name: str) -> bool:
        if self._triggered:
            self.trigger_camera()
        self.spin_for(0.1)
        return bool(self.call(Trigger, f"{name}/set_goal").success)

    def _read_ground_truth(self) -> tuple[complex, float]:
        self.truths.clear()
        x, y, *_, angle = messages.read_pose(
            self.wait_until("the ground truth", lambda: self.truths)[0].pose
        )
        return complex(x, y), angle

    def _has_refined_estimates(self) -> bool:
        if self._triggered:
            self.trigger_camera()
        return all(
            statuses and "place" in messages.read_status(statuses[0])[1]
            for statuses in self._statuses
        )
