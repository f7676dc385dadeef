"""What a job needs of a stage. Positions are x, y and theta, and times are seconds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.motion.trajectory import Trajectory


class Command(NamedTuple):
    """What the node must send."""

    twist: np.ndarray | None = None
    """Linear and angular velocity, 2x3."""
    trajectory: Trajectory | None = None
    trigger_cameras: bool = False


class Stage(ABC):
    def __init__(self, settings: ServoSettings) -> None:
        self.settings = settings
        self.fault = ""
        """Why the last stop is not confirmed."""
        self.stopped_at = -math.inf
        """When the last move ended."""

    @property
    @abstractmethod
    def position(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def is_stopping(self) -> bool:
        """Whether `update` still has to send commands after `stop`."""

    @property
    def dead_time(self) -> float:
        """Seconds by which the controller was late to start the last move."""
        return 0.0

    def find_problem(self, now: float) -> str:
        """Return why no move can be planned from `position`, or an empty string."""
        return ""

    @abstractmethod
    def start_move(
        self, stops: Sequence[np.ndarray], speeds: np.ndarray, dwell: float, now: float
    ) -> Trajectory:
        """Move through `stops`, pausing for `dwell` seconds at all but the last."""

    @abstractmethod
    def has_arrived(self, now: float) -> bool:
        """Call in each cycle of a move. Raises MotionError if the stage does not follow it."""

    @abstractmethod
    def confirm_rest(self) -> None:
        """Call when the cameras show that the stage has settled."""

    @abstractmethod
    def stop(self, now: float) -> None:
        """Abort the move, if there is one."""

    @abstractmethod
    def update(self, now: float) -> Command:
        """Call at `RATE`, and after `stop`."""
