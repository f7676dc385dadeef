"""The docking demo's setup: an ideal six-axis stage, and the tracker's and servo's parameters."""

import math
from typing import Any

import cv2
import numpy as np

from pixtrack_ros.sim.dock import DOCK_DISTANCE, DockRig
from pixtrack_ros.sim.joint_stage import JointStage
from pixtrack_ros.station.goal import AXES
from pixtrack_ros.tracking.box import get_box_center

DOCK_RATE = 15  # Frames per second. Rendering a frame takes up to 20 ms.
_UNDOCK_SLOPES = (0.05, -0.035)  # x and y, per meter from the dock.
_UNDOCK_ROTATION = tuple(map(math.radians, (3.0, -4.0, 10.0)))
_MIN_POSITION, _MAX_POSITION = (-0.3, -0.3, 0.15), (0.3, 0.3, 2.0)


class DockStage(JointStage):
    """Follows a twist in the optical frame, and rotates the module about its face's center."""

    def __init__(self, now: float) -> None:
        super().__init__([0.0] * len(AXES), 0.0, now)
        self._position: np.ndarray = np.array([0.0, 0.0, DOCK_DISTANCE])
        self._orientation: np.ndarray = np.eye(3)

    @property
    def pose(self) -> np.ndarray:
        """The face's center, and the rotation vector from the docked pose."""
        return np.append(self._position, cv2.Rodrigues(self._orientation)[0])

    def undock(self, distance: float) -> None:
        """Put the module `distance` meters from the camera: off axis, tilted and turned."""
        self._position[:2] = np.multiply(_UNDOCK_SLOPES, distance - DOCK_DISTANCE)
        self._position[2] = distance
        self._orientation = cv2.Rodrigues(np.array(_UNDOCK_ROTATION))[0]

    def advance(self, now: float) -> None:
        # Each new twist calls this first, so the step is a rotation about one axis.
        start = np.array(self.true_position)
        super().advance(now)
        x, y, angle, z, tilt_x, tilt_y = self.true_position - start
        self._position = np.clip(self._position + (x, y, z), _MIN_POSITION, _MAX_POSITION)
        self._orientation = cv2.Rodrigues(np.array([tilt_x, tilt_y, angle]))[0] @ self._orientation


def get_tracker_parameters() -> dict[str, Any]:
    """Return the parameters that teach the docked module, with that pose as the goal."""
    box = DockRig().box
    return {
        "initial_box": list(map(float, box)),
        "teach_distance": DOCK_DISTANCE,
        "goal": [*map(float, get_box_center(box)), 1.0, 0.0],
        "aligned_axes": ",".join(AXES),
        "tolerance_z": 3e-4,
    }


def get_servo_parameters() -> dict[str, Any]:
    """Return the parameters for an approach from 0.9 m in about 10 s, at `DOCK_RATE`."""
    return {
        "axes": ",".join(AXES),
        "gain": 1.5,
        "timeout": 0.2,
        "disable_after": 5.0,
        "deadband_z": 5e-5,
        "max_speed": 0.1,
        "max_acceleration": 0.3,
        "max_angular_speed": 0.15,
        "max_offset": 1.0,
        "max_travel": 1.0,
        "max_unseen_travel": 0.03,
        "max_unseen_turn": 0.05,
    }
