"""A stage that takes trajectories and reports its joints, as under joint_trajectory_controller."""

from collections.abc import Sequence

import numpy as np

from pixtrack_ros.errors import MotionError
from pixtrack_ros.motion.settings import ServoSettings
from pixtrack_ros.motion.stages.joint_monitor import STEADY_DURATION, JointMonitor
from pixtrack_ros.motion.stages.move_monitor import ARRIVAL_DURATION, MoveMonitor
from pixtrack_ros.motion.stages.stage import Command, Stage
from pixtrack_ros.motion.stages.stop_monitor import StopMonitor
from pixtrack_ros.motion.trajectory import Trajectory, plan_trajectory

_TYPICAL_LATENCY = 0.15  # Seconds until a move shows on the joints. More is dead time.


class PositionStage(Stage):
    def __init__(self, settings: ServoSettings) -> None:
        super().__init__(settings)
        self.joints = JointMonitor(settings.joints)
        self._standing_error = np.zeros(3)
        """The reading minus the command, at rest: an encoder offset, or friction."""
        self._commanded: np.ndarray | None = None
        """Where this job's last move was commanded to end."""
        self._unsent: Trajectory | None = None
        self._move: MoveMonitor | None = None
        self._stop: StopMonitor | None = None
        self._latency = 0.0

    @property
    def position(self) -> np.ndarray:
        return self.joints.position

    @property
    def is_stopping(self) -> bool:
        return self._stop is not None

    @property
    def dead_time(self) -> float:
        return max(self._latency - _TYPICAL_LATENCY, 0.0)

    def find_problem(self, now: float) -> str:
        problem = self.joints.find_problem(now, self.settings)
        return problem or self.joints.find_motion(STEADY_DURATION, self.settings)

    def start_move(
        self, stops: Sequence[np.ndarray], speeds: np.ndarray, dwell: float, now: float
    ) -> Trajectory:
        settings, start = self.settings, self.position
        path = [start, *(stop - self._standing_error for stop in stops)]
        self._unsent = trajectory = plan_trajectory(path, speeds, settings.accelerations, dwell)
        dwell *= len(stops) - 1
        self._move = MoveMonitor(
            [start, *stops], trajectory.duration, dwell, self.joints, settings, now
        )
        self._commanded, self.fault = path[-1], ""
        return trajectory

    def has_arrived(self, now: float) -> bool:
        if self._move and self._move.has_arrived(now):
            self._latency, self.stopped_at = self._move.onset_latency, now - ARRIVAL_DURATION
            self._move = None
        return self._move is None

    def confirm_rest(self) -> None:
        if self._commanded is None:
            return
        error, tolerances = self.position - self._commanded, self.settings.joint_tolerances
        if (abs(error - self._standing_error) > tolerances).any():
            raise MotionError(
                "the joints moved after they had arrived: the controller obeys another node"
            )
        # A smaller error cannot keep a job from converging, and is mostly unfinished settling.
        deadbands = np.array([*2 * [self.settings.deadband], self.settings.deadband_angle])
        error *= abs(error) > deadbands / 2
        self._standing_error = np.clip(error, np.negative(tolerances), tolerances)

    def stop(self, now: float) -> None:
        if self._move:
            self._stop = StopMonitor(self._move, self.joints, self.settings, now)
        self._move = self._unsent = self._commanded = None

    def update(self, now: float) -> Command:
        trajectory, self._unsent = self._unsent, None
        if stop := self._stop:
            if trajectory := stop.update(now):
                trajectory = trajectory.translate(-self._standing_error)
            self.fault, self._stop = stop.fault, None if stop.is_done else stop
        return Command(trajectory=trajectory and trajectory.translate(self.joints.wrap_offset))
