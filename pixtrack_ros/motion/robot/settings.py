"""The robot node's settings."""

import re
from dataclasses import dataclass
from typing import Any

from pixtrack_ros.errors import SettingError
from pixtrack_ros.motion.settings import NODE_NAME
from pixtrack_ros.settings.schema import Settings, setting


def _parse_tracker(value: Any) -> str:
    if not (isinstance(value, str) and re.fullmatch(NODE_NAME, value, re.A)):
        raise SettingError(f"give the name of one tracker node, not {value!r}")
    return value


@dataclass(frozen=True)
class RobotSettings(Settings):
    tracker: str = setting("pixtrack", "The tracker node's name.", parse=_parse_tracker)
    calibration_file: str = setting("", "Written by ~/calibrate, and read at the start.")
    max_pick_error: float = setting(
        0.0005,
        "A pick pose with a larger three-sigma error is withheld, m. "
        "The held-out error may be half of it.",
        limits=(1e-7, 0.1),
    )
    max_size_error: float = setting(
        0.005,
        "A part whose size differs by a larger fraction from that at ~/set_grasp is withheld.",
        limits=(1e-4, 0.5),
    )
    settle_time: float = setting(
        0.15,
        "How long the tool must be at rest, s. It must exceed the camera's latency.",
        limits=(0.01, 10.0),
    )
    rest_tolerance: float = setting(
        0.00015, "The range of `tool_pose` at rest, m.", limits=(1e-8, 0.01)
    )
    rest_tolerance_angle: float = setting(
        0.0015, "The range of `tool_pose` at rest, rad.", limits=(1e-7, 0.1)
    )
    request_timeout: float = setting(
        4.0, "How long a service waits for rest and for an image, s.", limits=(0.1, 120.0)
    )
