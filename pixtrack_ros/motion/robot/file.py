"""A robot calibration and its grasps on disk, as YAML with a checksum."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scipy.spatial.transform import Rotation

from pixtrack_ros.errors import FileFormatError, PixtrackError
from pixtrack_ros.motion.calibration.file import (
    check_keys,
    compute_checksum,
    parse_view,
    read_array,
    read_choice,
    serialize_view,
)
from pixtrack_ros.motion.robot.calibration import MOUNTINGS, Part, RobotCalibration
from pixtrack_ros.motion.robot.grasp import Grasp
from pixtrack_ros.motion.robot.plane import Plane
from pixtrack_ros.motion.robot.tool import ToolPose
from pixtrack_ros.settings.yaml_file import format_yaml, parse_yaml, read_yaml
from pixtrack_ros.vision.atomic_file import Identity, replace_with_backup

KIND, FORMAT_VERSION = "robot", 1
_HEADER = "# Camera to robot, written by robot_node. Meters and radians. Do not edit.\n"
_KEYS = (
    *("kind", "version", "checksum", "mounting", "base_frame", "held_out_error"),
    *("product_id", "part_size", "plane", "view", "grasps"),
)
_PLANE_KEYS = "origin", "axes", "tool_rotation", "height_tolerance", "tilt_tolerance"
_PART_POINTS, _PART_NUMBERS = (
    ("point", "pixel"),
    ("angle", "size", "sigma", "sigma_angle", "view_angle"),
)


def save_robot_file(
    path: str, calibration: RobotCalibration, grasps: Mapping[str, Grasp]
) -> Path | None:
    """Replace the file atomically, and keep the old one. Raises OSError.

    Returns the old file's archive path, if it had another product's grasp or was of another kind.
    """
    plane = calibration.plane
    values = {
        "kind": KIND,
        "version": FORMAT_VERSION,
        "mounting": calibration.mounting,
        "base_frame": calibration.base_frame,
        "held_out_error": float(calibration.held_out_error),
        "product_id": calibration.product_id,
        "part_size": calibration.part_size,
        "plane": {
            "origin": plane.origin.tolist(),
            "axes": plane.axes.as_rotvec().tolist(),
            "tool_rotation": plane.tool_rotation.as_rotvec().tolist(),
            "height_tolerance": plane.height_tolerance,
            "tilt_tolerance": plane.tilt_tolerance,
        },
        "view": serialize_view(calibration.view),
        "grasps": [_serialize_grasp(*item) for item in grasps.items()],
    }
    text = _HEADER + format_yaml({**values, "checksum": compute_checksum(values)})
    return replace_with_backup(Path(os.path.expanduser(path)), text.encode(), _identify_content)


def load_robot_file(path: str) -> tuple[RobotCalibration, dict[str, Grasp]]:
    """Raises OSError, or FileFormatError naming the file."""
    try:
        content = read_yaml(os.path.expanduser(path))
        if not (problem := _explain_foreign_content(content)):
            return _parse_content(content)
    except PixtrackError as error:
        problem = f"is damaged or is no robot calibration ({error}): restore its .bak, or calibrate"
    raise FileFormatError(f"{path} {problem}")


def _explain_foreign_content(content: Any) -> str:
    """Return why an intact file is not for this node. Otherwise empty."""
    if not isinstance(content, dict):
        return ""
    if "stage_carries" in content:
        return "is a stage calibration, not a robot's: set another calibration_file"
    if isinstance(version := content.get("version"), int) and version > FORMAT_VERSION:
        return f"has format version {version}, and this release reads up to {FORMAT_VERSION}"
    return ""


def _serialize_grasp(product_id: str, grasp: Grasp) -> dict[str, Any]:
    part = grasp.part._asdict()
    return {
        "product_id": product_id,
        "tool_position": grasp.tool.position.tolist(),
        "tool_rotation": grasp.tool.rotation.as_rotvec().tolist(),
        **{key: [float(part[key].real), float(part[key].imag)] for key in _PART_POINTS},
        **{key: float(part[key]) for key in _PART_NUMBERS},
    }


def _parse_content(content: Any) -> tuple[RobotCalibration, dict[str, Grasp]]:
    """Raises FileFormatError."""
    check_keys(content, _KEYS, "the file")
    read_choice(content, "kind", (KIND,))
    try:
        checksum = compute_checksum({key: content[key] for key in _KEYS if key != "checksum"})
    except (TypeError, ValueError):  # YAML has types that JSON lacks.
        checksum = None
    if not checksum or checksum != content["checksum"]:
        raise FileFormatError("the values do not match the checksum")
    check_keys(plane := content["plane"], _PLANE_KEYS, "plane")
    calibration = RobotCalibration(
        Plane(
            read_array(plane, "origin", (3,)),
            _read_rotation(plane, "axes"),
            _read_rotation(plane, "tool_rotation"),
            _read_number(plane, "height_tolerance"),
            _read_number(plane, "tilt_tolerance"),
        ),
        read_choice(content, "mounting", tuple(MOUNTINGS)),
        parse_view(content["view"], "view"),
        content["base_frame"],
        _read_number(content, "held_out_error"),
        content["product_id"],
        _read_number(content, "part_size"),
    )
    return calibration, {entry["product_id"]: _parse_grasp(entry) for entry in content["grasps"]}


def _parse_grasp(entry: dict[str, Any]) -> Grasp:
    values: dict[str, Any] = {key: _read_number(entry, key) for key in _PART_NUMBERS}
    values |= {key: complex(*read_array(entry, key, (2,))) for key in _PART_POINTS}
    position = read_array(entry, "tool_position", (3,))
    return Grasp(Part(**values), ToolPose(position, _read_rotation(entry, "tool_rotation")))


def _read_number(mapping: dict[str, Any], key: str) -> float:
    return float(read_array(mapping, key, ()))


def _read_rotation(mapping: dict[str, Any], key: str) -> Rotation:
    return Rotation.from_rotvec(read_array(mapping, key, (3,)))


def _identify_content(text: bytes) -> Identity | None:
    """A file with at least the same products is a revision. None for a damaged file."""
    try:
        content = parse_yaml(text, "the file")
        if _explain_foreign_content(content):
            return frozenset([text])
        _, grasps = _parse_content(content)
    except PixtrackError:
        return None
    return frozenset(name.encode() for name in (KIND, *grasps))
