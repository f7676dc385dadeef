"""Parameters of the tracker node. `pixtrack track --config` accepts the same."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pixtrack_ros.inspection.settings import InspectionSettings
from pixtrack_ros.settings.schema import Settings, setting
from pixtrack_ros.station.goal import Goal, parse_axes, parse_goal
from pixtrack_ros.tracking.box import Box, parse_optional_box
from pixtrack_ros.tracking.settings import TrackerSettings
from pixtrack_ros.vision.metric_pose import GeometrySettings

ROS_PARAMETER_PREFIXES = ("use_sim_time", "start_type_description_service", "qos_overrides")
"""Prefixes of the parameters that ROS declares on every node."""

# A telecentric lens keeps the scale constant, so a part at another scale is a different part.
_TELECENTRIC_SCALE_RANGE = (0.98, 1.02)


@dataclass(frozen=True)
class InputSettings(Settings):
    initial_box: Box | None = setting(
        None,
        "The target's box in the first image, as a list or as x,y,w,h; empty for none.",
        parse=parse_optional_box,
    )
    target_file: str = setting(
        "", "Path for saving the target. An existing file is loaded, and overrides initial_box."
    )
    save_as: str = setting(
        "", "Setting a path saves the target there, even over a file, and makes it target_file."
    )
    find_moving_part: bool = setting(
        False, "Without a target, teach the moving object, even if it is a passing hand."
    )
    image_topic: str = setting("image", "The camera's topic, unless `image` is remapped instead.")
    image_transport: str = setting(
        "raw",
        "Subscribe to the image topic, or to its /compressed subtopic.",
        choices=("raw", "compressed"),
    )
    every_frame: bool = setting(
        False, "Track all frames in order, for replay, instead of only the newest."
    )
    triggered: bool = setting(
        False, "Search each image independently, and allow any interval between images."
    )


@dataclass(frozen=True)
class AlignmentSettings(Settings):
    goal: Goal | None = setting(
        None,
        "The goal pose: `x,y` in px as on ~/center, `x,y,scale,angle`, or as ~/set_goal gives it.",
        parse=parse_goal,
    )
    aligned_axes: tuple[str, ...] = setting(
        ("x", "y"),
        "The axes that ~/aligned checks, out of `x,y,z,tilt_x,tilt_y,angle`.",
        parse=parse_axes,
    )
    tolerance_x: float = setting(1e-4, "Maximum aligned offset in x, m.", limits=(1e-9, 10.0))
    tolerance_y: float = setting(1e-4, "Maximum aligned offset in y, m.", limits=(1e-9, 10.0))
    tolerance_z: float = setting(1e-3, "Maximum aligned offset in z, m.", limits=(1e-9, 10.0))
    tolerance_tilt: float = setting(
        0.005, "Maximum aligned offset in tilt_x and in tilt_y, rad.", limits=(1e-6, math.pi)
    )
    tolerance_angle: float = setting(
        0.005, "Maximum aligned offset in angle, rad.", limits=(1e-6, math.pi)
    )
    hold_time: float = setting(
        0.3, "Seconds within tolerance before ~/aligned is true.", limits=(0.0, 60.0)
    )
    rest_tolerance: float = setting(
        0.1, "Maximum motion of a part at rest while ~/set_goal averages, px.", limits=(0.0, 100.0)
    )

    def get_tolerance(self, axis: str) -> float:
        """`axis` is one of `AXES`. Both tilt axes share `tolerance_tilt`."""
        return float(getattr(self, f"tolerance_{axis.partition('_')[0]}"))


@dataclass(frozen=True)
class NodeSettings(Settings):
    reliability: str = setting(
        "auto",
        "Reliability of the image subscription; auto matches the publisher's.",
        choices=("auto", "reliable", "best_effort"),
    )
    stall_time: float = setting(
        0.5, "Seconds without a new image before the camera counts as stalled.", limits=(0.1, 600.0)
    )
    publish_tf: bool = setting(False, "Also publish the pose on /tf. Requires tf2_msgs.")
    target_frame: str = setting("", "The pose's frame on /tf. Empty: the node's name and /target.")
    debug_width: int = setting(640, "Maximum width of the debug image, px.", limits=(160, 4096))
    debug_rate: float = setting(10.0, "Maximum rate of the debug image, Hz.", limits=(0.1, 1000.0))


@dataclass(frozen=True)
class FailureSettings(Settings):
    failure_directory: str = setting(
        "", "Where failures are recorded. Empty: pixtrack/failures under ROS_HOME."
    )
    max_failure_mb: float = setting(
        500.0, "The size limit of that directory, in MB. 0 records nothing.", limits=(0.0, 1e6)
    )


SETTING_GROUPS = (
    InputSettings,
    GeometrySettings,
    AlignmentSettings,
    InspectionSettings,
    NodeSettings,
    FailureSettings,
    TrackerSettings,
)


@dataclass(frozen=True)
class StationSettings:
    """One instance of each of `SETTING_GROUPS`."""

    input: InputSettings
    geometry: GeometrySettings
    alignment: AlignmentSettings
    inspection: InspectionSettings
    node: NodeSettings
    failures: FailureSettings
    tracker: TrackerSettings

    def to_values(self) -> dict[str, Any]:
        return {name: value for group in vars(self).values() for name, value in vars(group).items()}

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> "StationSettings":
        """Raises SettingError."""
        groups: list[Any] = [group.select_from(values) for group in SETTING_GROUPS]
        settings = cls(*groups)
        if settings.geometry.meters_per_pixel and not settings.tracker.scale_range:
            return replace(
                settings, tracker=replace(settings.tracker, scale_range=_TELECENTRIC_SCALE_RANGE)
            )
        return settings
