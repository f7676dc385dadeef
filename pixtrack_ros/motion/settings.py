"""Parameters of the servo node."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixtrack_ros.errors import SettingError
from pixtrack_ros.settings.schema import Settings, parse_numbers, setting, split_list
from pixtrack_ros.station.goal import parse_axes

RATE = 100.0
"""Control cycles per second."""

_MIN_JOINT_TOLERANCE, _MIN_JOINT_TOLERANCE_ANGLE = 5e-5, 5e-4  # m and rad.
NODE_NAME = r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*"


def _parse_names(value: Any) -> tuple[str, ...]:
    # YAML 1.1, which ROS reads, parses an unquoted y as true.
    names = tuple("y" if item is True else str(item) for item in split_list(value or ()))
    if len(set(names)) < len(names):
        raise SettingError(f"a name appears twice in {value!r}")
    return names


def _parse_trackers(value: Any) -> tuple[str, ...]:
    names = _parse_names(value)
    if not 1 <= len(names) <= 16 or not all(re.fullmatch(NODE_NAME, name, re.A) for name in names):
        raise SettingError(f"give the names of 1 to 16 tracker nodes, as a,b, not {value!r}")
    return names


def _parse_services(value: Any) -> tuple[str, ...]:
    names = _parse_names(value)
    if len(names) > 16 or not all(re.fullmatch(NODE_NAME, name, re.A) for name in names):
        raise SettingError(f"give the names of up to 16 services, as a,b, not {value!r}")
    return names


def _parse_joints(value: Any) -> tuple[str, ...]:
    if len(names := _parse_names(value)) not in (0, 2, 3):
        raise SettingError(f"give the joints for x and y, or for x, y and theta, not {value!r}")
    return names


def _parse_matrix(value: Any) -> tuple[float, ...] | None:
    if value is None or not split_list(value):
        return None
    matrix = np.reshape(parse_numbers(value, [9], "a matrix is nine numbers, row by row"), (3, 3))
    if not (np.all(abs(matrix) < 2) and np.allclose(matrix @ matrix.T, np.eye(3), atol=0.02)):
        raise SettingError("the matrix must be orthogonal: rows of length 1, at right angles")
    return tuple(matrix.ravel().tolist())


@dataclass(frozen=True)
class ServoSettings(Settings):
    trackers: tuple[str, ...] = setting(
        ("pixtrack",), "The tracker nodes' names, as `a,b`.", parse=_parse_trackers
    )
    joints: tuple[str, ...] = setting(
        (),
        "A position stage's joints, as `x,y` or `x,y,theta`. Empty: ~/twist.",
        parse=_parse_joints,
    )
    axes: tuple[str, ...] = setting(
        ("x", "y"),
        "The driven axes, out of `x,y,z,tilt_x,tilt_y,angle`: "
        "the stage's if calibrated, else the camera's.",
        parse=parse_axes,
    )
    camera_trigger: tuple[str, ...] = setting(
        (),
        "The std_srvs/Trigger service that takes an image, or one for each camera as `a,b`.",
        parse=_parse_services,
    )
    calibration_file: str = setting("", "Written by ~/calibrate, and read at the start.")
    calibration_travel: float = setting(
        0.003, "Maximum travel in x and y during calibration, m.", limits=(1e-6, 1.0)
    )
    calibration_turn: float = setting(
        0.06, "Maximum rotation during calibration, rad.", limits=(1e-5, 0.7)
    )
    backlash: float = setting(
        1e-4,
        "Upper bound of the backlash in x and y, m. The length of each move's final approach.",
        limits=(0.0, 0.01),
    )
    backlash_angle: float = setting(0.0015, "The same for theta, rad.", limits=(0.0, 0.1))
    max_tries: int = setting(4, "Maximum number of moves in one ~/align.", limits=(1, 100))
    max_spacing_error: float = setting(
        1e-4,
        "Maximum deviation of the targets' spacing from the taught one, m.",
        limits=(1e-9, 1.0),
    )
    max_size_error: float = setting(
        0.02,
        "Maximum deviation of a target's size from the goal's, as a fraction.",
        limits=(0.001, 10.0),
    )
    frame_id: str = setting(
        "", "The stage's frame; needs camera_to_stage or a calibration. Empty: the camera's."
    )
    camera_to_stage: tuple[float, ...] | None = setting(
        None,
        "Orthogonal 3x3 matrix, row by row, from the camera's axes to those of frame_id.",
        parse=_parse_matrix,
    )
    gain: float = setting(2.0, "Speed per unit of offset, 1/s.", limits=(0.01, 50.0))
    deadband: float = setting(1e-5, "No command below this offset in x or y, m.", limits=(0.0, 1.0))
    deadband_z: float = setting(2e-4, "No command below this offset in z, m.", limits=(0.0, 1.0))
    deadband_tilt: float = setting(
        5e-4, "No command below this offset in tilt_x or tilt_y, rad.", limits=(0.0, 1.0)
    )
    deadband_angle: float = setting(5e-4, "No command below this angle, rad.", limits=(0.0, 1.0))
    max_speed: float = setting(0.01, "Speed limit, m/s.", limits=(1e-6, 2.0))
    max_angular_speed: float = setting(
        math.radians(5), "Angular speed limit, rad/s (5°/s).", limits=(1e-4, 10.0)
    )
    max_acceleration: float = setting(
        0.05, "Acceleration limit, m/s². A stop for a fault ignores it.", limits=(1e-6, 50.0)
    )
    max_angular_acceleration: float = setting(
        0.5, "Angular acceleration limit, rad/s².", limits=(1e-4, 100.0)
    )
    timeout: float = setting(
        0.1, "Command zero when the offset's stamp is further from now, s.", limits=(0.01, 10.0)
    )
    disable_after: float = setting(
        2.0, "Disable after this long without a valid offset, s.", limits=(0.1, 600.0)
    )
    max_offset: float = setting(0.05, "Disable past this offset, m.", limits=(1e-6, 10.0))
    max_travel: float = setting(
        0.05, "Disable when commanded this far from where it was enabled, m.", limits=(1e-6, 10.0)
    )
    max_turn: float = setting(
        0.8, "Disable past this angle of offset or of travel, rad.", limits=(1e-4, 2 * math.pi)
    )
    max_unseen_travel: float = setting(
        0.0015,
        "Disable when the image has not followed this much travel, beyond the loop's delay, m.",
        limits=(1e-6, 10.0),
    )
    max_unseen_turn: float = setting(
        0.015, "The same for a rotation, rad.", limits=(1e-5, 2 * math.pi)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frame_id and not (self.camera_to_stage or self.calibration_file):
            raise SettingError(
                "frame_id needs camera_to_stage, or the camera's axes would only be relabeled: "
                "set the matrix first, or leave frame_id empty"
            )

    @functools.cached_property
    def speeds(self) -> np.ndarray:
        return np.array([self.max_speed, self.max_angular_speed])

    @functools.cached_property
    def accelerations(self) -> np.ndarray:
        return np.array([self.max_acceleration, self.max_angular_acceleration])

    @property
    def backlashes(self) -> np.ndarray:
        return np.array([self.backlash, self.backlash, self.backlash_angle])

    @functools.cached_property
    def joint_tolerances(self) -> tuple[float, float, float]:
        """Maximum steady-state errors of x, y and theta."""
        linear = max(self.backlash, _MIN_JOINT_TOLERANCE)
        return linear, linear, max(self.backlash_angle, _MIN_JOINT_TOLERANCE_ANGLE)

    @property
    def loss_timeout(self) -> float:
        """Seconds without a target or a joint that end a move. Motion may blur a few frames."""
        return 3 * self.timeout

    @property
    def tolerance_factor(self) -> float:
        """A velocity stage follows its commands only approximately, so its tolerance is wider."""
        return 1.0 if self.joints else 4.0

    def explain_age(self, subject: str, age: float) -> str:
        """Return why a message of this age is rejected, or an empty string."""
        if not abs(age) > self.timeout:
            return ""
        return (
            f"rejected {subject} of age {age:.3f} s, as timeout is {self.timeout:g} s: "
            "check the clocks and use_sim_time, or raise timeout for a slow camera"
        )

    def check_complete(self) -> None:
        """Not in `__post_init__`, so that the two parameters can be set one after the other."""
        if not self.frame_id and self.camera_to_stage not in (None, tuple(np.eye(3).flat)):
            raise SettingError("camera_to_stage needs frame_id, the name of the stage's frame")
