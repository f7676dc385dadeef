"""The station's metric side: the camera, and each estimate's pose and offset in meters."""

import contextlib
import math

from pixtrack_ros.errors import GeometryError
from pixtrack_ros.station.goal import Goal, Offset, explain_unmeasured_axes, make_offset
from pixtrack_ros.station.history import explain_imprecision
from pixtrack_ros.station.settings import AlignmentSettings
from pixtrack_ros.tracking.estimate import Estimate
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.target import Target
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.metric_pose import GeometrySettings, MetricPose
from pixtrack_ros.vision.pose_meter import PerspectiveMeter, PoseMeter, make_pose_meter

_MIN_GOAL_LEAN = 0.02  # Radians. A smaller one is noise, or of no effect.
_NEAR_GOAL_FRACTION = 0.02  # Of the depth. Within it, the sigmas are about those at the goal.


class Metrology:
    """For one target, camera and geometry. It learns the taught plane's normal."""

    def __init__(self, target: Target, camera: Camera | None, settings: GeometrySettings) -> None:
        self._meter: PoseMeter | None = None
        self._problem = ""
        self.has_measured_goal = target.plane_normal is not None
        """Whether the goal's lean was measured with the present normal."""
        try:
            self._meter = make_pose_meter(
                target.box, target.image_size, camera, settings, target.plane_normal
            )
        except GeometryError as error:
            self._problem = str(error)

    @property
    def plane_normal(self) -> tuple[float, float, float] | None:
        meter = self._meter
        return meter.normal.to_tuple() if isinstance(meter, PerspectiveMeter) else None

    def prepare_frame(self, frame: Frame) -> None:
        """Give the fit the lens's distortion."""
        frame.distortion = self._meter.distortion if self._meter else 0.0

    def measure_pose(self, estimate: Estimate) -> MetricPose:
        """Raises GeometryError."""
        if self._meter is None:
            raise GeometryError(self._problem)
        return self._meter.measure_pose(estimate)[0]

    def measure_offset(
        self, estimate: Estimate, goal: Goal | None, settings: AlignmentSettings
    ) -> tuple[MetricPose | None, Offset | None, str]:
        """Return `Measurement`'s `pose`, `offset` and `problem`."""
        if self._meter is None:
            return None, None, f"no pose: {self._problem}"
        if isinstance(self._meter, PerspectiveMeter):
            has_lean = bool(goal and math.hypot(*goal[4:]) > _MIN_GOAL_LEAN)
            # Another normal would move that goal.
            self._meter.normal.is_frozen = has_lean and self.has_measured_goal
        problem = ""
        if goal and estimate.refined:
            required_axes = [axis for axis in settings.aligned_axes if axis in ("x", "y")]
            problem = explain_unmeasured_axes(estimate, required_axes)
        goal = goal.replace_unmeasured(estimate) if goal and estimate.refined else None
        try:
            pose, difference = self._meter.measure_pose(estimate, None if problem else goal)
        except GeometryError as error:
            with contextlib.suppress(GeometryError):  # The lens may be invalid only at the goal.
                return self.measure_pose(estimate), None, f"no offset: {error}"
            return None, None, f"no pose: {error}"
        if difference is None:
            return pose, None, problem and f"no offset: {problem}"
        offset = make_offset(difference, pose, estimate)
        is_near = (
            not pose.depth_measured
            or math.hypot(*offset.value[:3]) < _NEAR_GOAL_FRACTION * pose.position[2]
        )
        return pose, offset, explain_imprecision(offset.sigma, settings) if is_near else ""
