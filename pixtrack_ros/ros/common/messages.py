"""Build and read ROS messages. Every coordinate passes through `_set_coordinates`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from cv_bridge import CvBridge
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import (
    Point32,
    PointStamped,
    PolygonStamped,
    Pose,
    PoseArray,
    PoseStamped,
    PoseWithCovarianceStamped,
    TransformStamped,
    TwistStamped,
    Vector3Stamped,
)
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pixtrack_ros.errors import RequestError
from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.motion.trajectory import Trajectory, Waypoint
from pixtrack_ros.station.failures.recorder import SavedFailure
from pixtrack_ros.station.snapshot import Snapshot
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.vision.encodings import get_stamp_seconds
from pixtrack_ros.vision.metric_pose import MetricPose

_BRIDGE = CvBridge()
_ENCODINGS = {"8UC1": "mono8", "8UC3": "bgr8", "16UC1": "mono16", "16UC3": "bgr16"}


def _set_coordinates(fields: Any, values: Iterable[Any]) -> Any:
    """Set x, y, z, w from `values`. rclpy would serialize an int or np.float32 as about 0."""
    for name, value in zip("xyzw", values, strict=False):
        setattr(fields, name, float(value))
    return fields


def _set_pose(pose: Pose, position: Iterable[Any], rotation: Iterable[Any]) -> None:
    _set_coordinates(pose.position, position)
    _set_rotation(pose.orientation, rotation)


def _set_rotation(quaternion: Any, rotation: Iterable[Any]) -> None:
    """`rotation` is a rotation vector."""
    x, y, z = map(float, rotation)
    angle = math.hypot(x, y, z)
    factor = math.sin(angle / 2) / angle if angle else 0.0
    _set_coordinates(quaternion, (factor * x, factor * y, factor * z, math.cos(angle / 2)))


def read_pose(pose: Pose) -> np.ndarray:
    """Return the position and the rotation vector, which is NaN for a non-unit quaternion."""
    position, quaternion = pose.position, pose.orientation
    axis = quaternion.x, quaternion.y, quaternion.z
    sine, factor = math.hypot(*axis), math.nan
    if abs(math.hypot(sine, quaternion.w) - 1) < 0.01:
        angle = math.remainder(2 * math.atan2(sine, quaternion.w), math.tau)
        factor = angle / sine if sine else 0.0
    return np.array([position.x, position.y, position.z, *(factor * value for value in axis)])


def make_current_header(node: Node, frame_id: str = "") -> Header:
    return Header(stamp=node.get_clock().now().to_msg(), frame_id=frame_id)


def make_point_message(header: Header, xy: tuple[float, float]) -> PointStamped:
    message = PointStamped(header=header)
    _set_coordinates(message.point, xy)
    return message


def make_vector_message(header: Header, xy: tuple[float, float]) -> Vector3Stamped:
    message = Vector3Stamped(header=header)
    _set_coordinates(message.vector, xy)
    return message


def make_polygon_message(header: Header, box: Box) -> PolygonStamped:
    """List the centers of the box's corner pixels, clockwise from the top left."""
    left, top, width, height = box
    right, bottom = left + width - 1, top + height - 1
    message = PolygonStamped(header=header)
    message.polygon.points = [
        _set_coordinates(Point32(), xy)
        for xy in ((left, top), (right, top), (right, bottom), (left, bottom))
    ]
    return message


def make_pose_message(header: Header, vector: np.ndarray) -> PoseStamped:
    """`vector` is the position and the rotation vector."""
    message = PoseStamped(header=header)
    _set_pose(message.pose, vector[:3], vector[3:])
    return message


def make_covariance_pose_message(
    header: Header, metric_pose: MetricPose
) -> PoseWithCovarianceStamped:
    message = PoseWithCovarianceStamped(header=header)
    _set_pose(message.pose.pose, metric_pose.position, metric_pose.rotation)
    message.pose.covariance[:] = metric_pose.covariance.ravel()
    return message


def make_pose_array_message(
    header: Header, poses: Sequence[tuple[Iterable[Any], Iterable[Any]]]
) -> PoseArray:
    """Each of `poses` is (position, rotation vector)."""
    message = PoseArray(header=header, poses=[Pose() for _ in poses])
    for pose, (position, rotation) in zip(message.poses, poses, strict=True):
        _set_pose(pose, position, rotation)
    return message


def make_transform_message(
    header: Header, child_frame_id: str, metric_pose: MetricPose
) -> TransformStamped:
    message = TransformStamped(header=header, child_frame_id=child_frame_id)
    _set_coordinates(message.transform.translation, metric_pose.position)
    _set_rotation(message.transform.rotation, metric_pose.rotation)
    return message


def make_twist_message(header: Header, linear: np.ndarray, angular: np.ndarray) -> TwistStamped:
    message = TwistStamped(header=header)
    _set_coordinates(message.twist.linear, linear)
    _set_coordinates(message.twist.angular, angular)
    return message


def make_status_message(
    header: Header, name: str, level: bytes, text: str, values: Mapping[str, Any]
) -> DiagnosticArray:
    return DiagnosticArray(header=header, status=[_make_entry(name, level, text, values)])


def _make_entry(name: str, level: bytes, text: str, values: Mapping[str, Any]) -> DiagnosticStatus:
    pairs = [KeyValue(key=key, value=_format_value(value)) for key, value in values.items()]
    return DiagnosticStatus(level=level, name=name, message=text, hardware_id=name, values=pairs)


def make_snapshot_message(header: Header, name: str, snapshot: Snapshot) -> DiagnosticArray:
    entries = [
        _make_entry(name, DiagnosticStatus.OK, "instance" if index else "image", values)
        for index, values in enumerate(snapshot.to_values())
    ]
    return DiagnosticArray(header=header, status=entries)


def make_inspection_message(header: Header, name: str, inspection: Inspection) -> DiagnosticArray:
    """Return an entry for each feature, with its name and the values of a CSV row."""
    entries = []
    for feature in inspection.features:
        level = DiagnosticStatus.OK if feature.passed else DiagnosticStatus.ERROR
        values = {"feature": feature.name, **feature.format_values(), "passed": int(feature.passed)}
        entries.append(_make_entry(name, level, inspection.explain_feature(feature), values))
        entries[-1].name = feature.name
    return DiagnosticArray(header=header, status=entries)


def make_failure_list_message(name: str, failures: Sequence[SavedFailure]) -> DiagnosticArray:
    """Return an entry for each record, newest first."""
    entries = []
    for record_name, record, _ in reversed(failures):
        values = {"kind": record.kind.value, "time": record.time}
        entries.append(_make_entry(name, DiagnosticStatus.ERROR, record.reason, values))
        entries[-1].name = record_name
    return DiagnosticArray(status=entries)


def read_snapshot(message: DiagnosticArray) -> Snapshot:
    """Raises RequestError for a malformed message."""
    entries = [{pair.key: pair.value for pair in entry.values} for entry in message.status]
    stamp = get_stamp_seconds(message.header)
    return Snapshot.from_values(entries)._replace(stamp=stamp, frame_id=message.header.frame_id)


def read_status(message: DiagnosticArray) -> tuple[str, dict[str, str]]:
    """Return the message and the values of the first entry."""
    entry = message.status[0] if message.status else DiagnosticStatus()
    return entry.message, {pair.key: pair.value for pair in entry.values}


def make_joint_state_message(
    header: Header, names: Sequence[str], positions: np.ndarray
) -> JointState:
    return JointState(header=header, name=list(names), position=positions[: len(names)].tolist())


def make_trajectory_message(names: Sequence[str], trajectory: Trajectory) -> JointTrajectory:
    """Omit the stamp and the first waypoint: it starts at once, from the current position."""
    points = [
        JointTrajectoryPoint(
            positions=position[: len(names)].tolist(),
            velocities=velocity[: len(names)].tolist(),
            time_from_start=Duration(seconds=float(time)).to_msg(),
        )
        for time, position, velocity in trajectory.waypoints[1:]
    ]
    return JointTrajectory(joint_names=list(names), points=points)


def read_trajectory(message: JointTrajectory, names: Sequence[str]) -> list[Waypoint]:
    """Return the waypoints, with joints in the order of `names`, or raise RequestError."""
    if missing_names := [name for name in names if name not in message.joint_names]:
        raise RequestError(f"joint_names lacks {', '.join(missing_names)}")
    if not message.points:
        raise RequestError("it has no points")
    order = [message.joint_names.index(name) for name in names]
    if any(
        max(order) >= min(len(point.positions), len(point.velocities)) for point in message.points
    ):
        raise RequestError("a point has fewer positions or velocities than joint_names")
    return [
        Waypoint(
            Duration.from_msg(point.time_from_start).nanoseconds * 1e-9,
            np.array(point.positions)[order],
            np.array(point.velocities)[order],
        )
        for point in message.points
    ]


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def make_image_message(header: Header, pixels: np.ndarray) -> Image:
    """`pixels` is grayscale or BGR."""
    message = _BRIDGE.cv2_to_imgmsg(pixels, "passthrough")
    message.header, message.encoding = header, _ENCODINGS.get(message.encoding, message.encoding)
    return message


def make_camera_info_message(
    header: Header,
    size: tuple[int, int],
    matrix: np.ndarray,
    distortion: Sequence[float] = (0.0,) * 5,
) -> CameraInfo:
    """`distortion` has the coefficients of the plumb_bob model."""
    message = CameraInfo(header=header, width=size[0], height=size[1])
    message.distortion_model, message.d = "plumb_bob", [float(value) for value in distortion]
    message.k[:], message.r[:] = matrix.ravel(), np.eye(3).ravel()
    message.p[:] = (matrix @ np.eye(3, 4)).ravel()
    return message
