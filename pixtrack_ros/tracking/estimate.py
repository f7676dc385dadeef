"""The tracker's result for one frame."""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.box import Box, get_box_center
from pixtrack_ros.tracking.fit.edges import EdgePoints
from pixtrack_ros.tracking.image.warp import Warp, compute_monomials
from pixtrack_ros.tracking.reject_reason import Difference, RejectReason

MAX_POSITION_SIGMA = 2.0
"""Pixels. With a larger standard deviation, x or y is not measured."""
MAX_ANGLE_SIGMA = 1.0
"""Radians. With a larger standard deviation, the angle is not measured."""
MAX_SCALE_SIGMA = 0.1
"""Relative to the scale. With a larger standard deviation, the scale is not measured."""

_IDENTITY = np.eye(4)


class State(str, Enum):
    """Compares equal to, and prints as, its string value."""

    WAITING = "waiting"
    TRACKING = "tracking"
    COASTING = "coasting"
    LOST = "lost"

    def __str__(self) -> str:
        return self.value


class Support(NamedTuple):
    """The template's edge points, and which of them are inliers of the fit at `warp`."""

    points: np.ndarray
    """(n, 2): offsets from the taught box's center."""
    is_inlier: np.ndarray
    warp: Warp

    def places(self) -> np.ndarray:
        """Return the image coordinates (n, 2) of `points`."""
        return self.warp.project_points(self.points)


class WarpEquations(NamedTuple):
    """A fit's last normal equations, as `fit/solver.py` defines them, without shrinkage."""

    system: np.ndarray
    update: np.ndarray
    """The solution with shrinkage, which the estimate's warp includes."""
    systematic_sigma: float
    """In template pixels: the error that they omit."""
    edges: EdgePoints
    barrel: float
    """The cubic term that the fit added to the warp, as `BlurredImage` defines it."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Every number is finite in every state. Unless tracking, the values are not measurements."""

    state: State
    box: Box
    """`(x, y, w, h)`, with `x, y` the top-left pixel. It is always axis-aligned."""
    scale: float
    """Linear size relative to the taught size: the square root of the area ratio."""
    angle: float
    """Radians from the taught orientation, -pi to pi, positive from +x toward +y."""
    score: float
    """Match quality, 0 to 1."""
    refined: bool
    """Whether the sub-pixel fit to the template succeeded in this frame."""
    covariance: np.ndarray
    """4x4, over center x, center y, scale and angle."""
    scale_xy: tuple[float, float] = (1.0, 1.0)
    """Width and height relative to the taught size. They differ when the target tilts."""
    window: Box = (0.0, 0.0, 0.0, 0.0)
    """The search window."""
    reason: str = ""
    """Why the state is not `tracking`."""
    warp: np.ndarray = field(default_factory=lambda: np.eye(2))
    """The 2x2 map from template offsets to offsets in this frame."""
    bend: np.ndarray = field(default_factory=lambda: np.zeros((2, 3)))
    """2x3: coefficients of the template offset's x², xy and y², from perspective or distortion."""
    anisotropy: float = 0.0
    """Deviation of `warp` from a similarity transform. `covariance` includes its effect."""
    support: Support | None = None
    """The fit's edge points. Unless tracking, those of the best rejected match."""
    is_round: bool = False
    """Whether the target has continuous rotational symmetry."""
    coverage: float = 0.0
    """The fraction of the taught edges within `shape_tolerance`. 0 if no fit was compared."""
    equations: WarpEquations | None = None
    """Those of a refined estimate, from which its pose in six degrees of freedom is fitted."""
    reject_reason: RejectReason | None = None
    """The member from which `reason` was made."""
    difference: Difference | None = None
    """Where a rejected match differs."""

    @classmethod
    def make_unmeasured(cls, state: State, reason: str) -> "Estimate":
        """Return the estimate for a frame that was not searched."""
        covariance = np.diag([1e8, 1e8, 1e2, 10.0])
        return cls(state, (0.0, 0.0, 0.0, 0.0), 1.0, 0.0, 0.0, False, covariance, reason=reason)

    @property
    def noise_covariance(self) -> np.ndarray:
        """`covariance` without the term of `anisotropy`, which is constant for a part at rest."""
        return self.covariance - compute_shape_covariance(self.anisotropy, self.scale)

    def project_offsets(self, offsets: np.ndarray) -> np.ndarray:
        """Return the image coordinates of `offsets` (n, 2) from the taught box's center."""
        return compute_monomials(offsets) @ np.column_stack([self.center, self.warp, self.bend]).T

    @property
    def has_x(self) -> bool:
        """Whether the center's x is measured. False for a straight edge, unless it is vertical."""
        return self.refined and bool(self.covariance[0, 0] < MAX_POSITION_SIGMA**2)

    @property
    def has_y(self) -> bool:
        return self.refined and bool(self.covariance[1, 1] < MAX_POSITION_SIGMA**2)

    @property
    def has_scale(self) -> bool:
        """False for a single edge or corner, which is scale-invariant."""
        # Without the term of `anisotropy`, since a tilted part's scale is measured too.
        variance = self.covariance[2, 2] / self.scale**2 - self.anisotropy**2
        return self.refined and bool(variance < MAX_SCALE_SIGMA**2)

    @property
    def has_angle(self) -> bool:
        """False for a round part, or one whose orientation mark is occluded."""
        return self.refined and is_angle_measured(self.covariance)

    @property
    def measured_axes(self) -> tuple[str, ...]:
        """The subset of `x`, `y`, `scale` and `angle` that this frame measures."""
        flags = {"x": self.has_x, "y": self.has_y, "scale": self.has_scale, "angle": self.has_angle}
        return tuple(axis for axis, is_measured in flags.items() if is_measured)

    @property
    def is_pose_sure(self) -> bool:
        """Whether position and angle can be used without checking `covariance`."""
        return self.has_x and self.has_y and (self.has_angle or self.is_round)

    @property
    def center(self) -> tuple[float, float]:
        return get_box_center(self.box)


def is_angle_measured(covariance: np.ndarray) -> bool:
    """`covariance` is a fit's, 4x4, over center x, center y, scale and angle."""
    return bool(covariance[3, 3] < MAX_ANGLE_SIGMA**2)


def compute_shape_covariance(anisotropy: float, scale: float) -> np.ndarray:
    """Return the 4x4 covariance of the systematic error that an `anisotropy` of m implies.

    Camera tilt or a rolling shutter shears the image, and a shear of 2m contains a rotation of m.
    A tilted part also shows its side walls, which shift its center by about m pixels.
    """
    covariance = _IDENTITY * anisotropy**2
    covariance[2, 2] *= scale**2
    return covariance
