"""A pose in meters, and the settings that give the metric scale."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from pixtrack_ros.errors import SettingError
from pixtrack_ros.settings.schema import Settings, setting
from pixtrack_ros.vision.rotation import Vector, compute_vector_sigmas

UNMEASURED_VARIANCE = 1e3
"""For tilt or depth that is not measured: large, but numerically safe in a filter."""
# The limit of a measured tilt's sigma is a third of the tilt, clamped to this range.
_TILT_SIGMA_LIMITS = math.radians(1), math.radians(5)
_MAX_DISCARDED_TILT = math.radians(10)  # A larger one has changed the depth by about 1% or more.


@dataclass(frozen=True)
class GeometrySettings(Settings):
    LENGTHS: ClassVar = ("target_width", "teach_distance", "meters_per_pixel")

    target_width: float = setting(
        0.0, "Real width of the taught box, in meters; 0 if unknown.", limits=(0.0, 100.0)
    )
    teach_distance: float = setting(
        0.0,
        "Meters from the camera to the part when taught, along the optical axis; 0 if unknown.",
        limits=(0.0, 1000.0),
    )
    meters_per_pixel: float = setting(
        0.0, "For a telecentric lens, which gives no depth; 0 for any other.", limits=(0.0, 1.0)
    )
    planar: bool = setting(
        False, "Parts lie in the taught plane: position comes from the center alone, not the size."
    )
    size_tolerance: float = setting(
        0.01,
        "How much a piece's size may differ from the taught one's, as a fraction. "
        "Without planar, it makes the depth uncertain.",
        limits=(0.0, 0.5),
    )
    rectified: bool = setting(
        False, "Whether the images are already undistorted: use the calibration's P, not K and D."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.known_lengths) > 1:
            raise SettingError(
                f"{' and '.join(self.known_lengths)} each define the metric scale: "
                "keep one and set the rest to 0"
            )

    @property
    def known_lengths(self) -> list[str]:
        """The names in `LENGTHS` whose values are nonzero."""
        return [name for name in self.LENGTHS if getattr(self, name)]


@dataclass(frozen=True, eq=False)
class MetricPose:
    position: Vector
    """Of the box's center, in meters, in the optical frame: x right, y down, z ahead."""
    rotation: Vector
    """The rotation vector since teaching, in the optical frame: tilt_x, tilt_y and angle."""
    covariance: np.ndarray
    """6x6, over the position and small rotations about x, y and z. It excludes the calibration."""
    depth_measured: bool = False
    """If false, z is 0 and x, y are relative to the image center."""
    tilt_measured: bool = False
    """Whether `covariance` has the tilt's variance, however large. See also `tilt_status`."""
    is_ambiguous: bool = False
    """Whether two distinct tilts fit alike. `covariance` spans both."""
    lean: tuple[float, float] = (0.0, 0.0)
    """As `Goal.lean_x` and `Goal.lean_y`."""

    @property
    def angle(self) -> float:
        return self.rotation[2]

    @property
    def rotation_sigma(self) -> Vector:
        return compute_vector_sigmas(self.rotation, self.covariance[3:, 3:])

    @property
    def tilt_status(self) -> Literal["measured", "uncertain", "ambiguous", ""]:
        """Only a `measured` tilt can be used without checking `covariance`."""
        if self.is_ambiguous:
            return "ambiguous"
        if not self.tilt_measured:
            return ""
        lower, upper = _TILT_SIGMA_LIMITS
        max_sigma = min(max(math.hypot(*self.rotation[:2]) / 3, lower), upper)
        return "measured" if max(self.rotation_sigma[:2]) < max_sigma else "uncertain"

    def discard_uncertain_tilt(self) -> "MetricPose | None":
        """Return the pose for an output without covariance: its tilt is `measured`, or 0.

        Return None if the position depends on a tilt that is not measured.
        """
        status = self.tilt_status
        if status == "measured":
            return self
        if status == "ambiguous" or math.hypot(*self.rotation[:2]) > _MAX_DISCARDED_TILT:
            return None
        return replace(self, rotation=(0.0, 0.0, self.angle), tilt_measured=False)
