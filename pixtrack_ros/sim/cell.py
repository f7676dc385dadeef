"""A simulated alignment cell: an XY-θ stage with backlash and lag, under misaligned cameras.

Points are complex and in meters, as in `motion/calibration/model.py`. Angles are in radians.
"""

import cmath
import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np

from pixtrack_ros.sim.joint_stage import JointStage
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.tracking.box import make_centered_box

JOINTS = ("x", "y", "theta")
IMAGE_SIZE = (640, 480)

_IMAGE_CENTER = complex(IMAGE_SIZE[0] - 1, IMAGE_SIZE[1] - 1) / 2
_RENDER_PADDING = 32  # Pixels on each side, which barrel distortion brings into the image.


@dataclass(frozen=True)
class CellCamera:
    center: complex
    """The intersection of the optical axis with the part's plane."""
    roll: float = 0.0
    tilt: float = 0.0
    is_mirrored: bool = False
    meters_per_pixel: float = 50e-6
    distortion: float = 0.0
    """The fraction by which the lens shortens the radius of the image's corners: barrel if > 0."""

    def compute_placement(self, point: complex, angle: float, rig: Rig) -> Placement:
        """Return the pose in pixels, before tilt and mirroring."""
        offset = (point - self.center) * cmath.exp(-1j * self.roll) / self.meters_per_pixel
        x, y = rig.principal_point
        return Placement(x + offset.real, y + offset.imag, 1.0, angle - self.roll)

    def project_point(self, point: complex, rig: Rig) -> tuple[float, float]:
        """Return the point's pixel in the published image, after tilt, lens and mirroring."""
        placement = self.compute_placement(point, 0.0, rig)
        center = rig.project_placement(placement, Layout(None, camera_tilt=self.tilt))
        offset = complex(center.x, center.y) - complex(*rig.principal_point)
        pixel = self.distort_pixel(_IMAGE_CENTER + offset)
        return IMAGE_SIZE[0] - 1 - pixel.real if self.is_mirrored else pixel.real, pixel.imag

    def distort_pixel(self, pixel: complex) -> complex:
        offset = pixel - _IMAGE_CENTER
        return pixel - offset * self.distortion * abs(offset / _IMAGE_CENTER) ** 2

    def apply_optics(self, image: np.ndarray) -> np.ndarray:
        """Return the published image for one that `make_rig`'s rig has rendered."""
        if image.shape[1::-1] != IMAGE_SIZE:
            image = cv2.remap(image, *_make_source_maps(self.distortion), cv2.INTER_LINEAR)
        return np.ascontiguousarray(image[:, ::-1]) if self.is_mirrored else image


@functools.cache
def _make_source_maps(distortion: float) -> tuple[np.ndarray, np.ndarray]:
    """Return x and y in the padded rendering, for each pixel of the distorted image."""
    rows, columns = np.indices(IMAGE_SIZE[::-1])
    sources = offsets = columns + 1j * rows - _IMAGE_CENTER
    for _ in range(10):  # A fixed-point iteration inverts `distort_pixel`.
        sources = offsets / (1 - distortion * abs(sources / _IMAGE_CENTER) ** 2)
    sources += _IMAGE_CENTER + _RENDER_PADDING * (1 + 1j)
    return sources.real.astype(np.float32), sources.imag.astype(np.float32)


@dataclass(frozen=True)
class Design:
    cameras: tuple[CellCamera, ...]
    targets: tuple[tuple[int, complex], ...]
    """Each target's camera index, and its nominal position relative to the pivot."""
    shape: str = "bracket"
    carries_camera: bool = False
    backlash: tuple[float, float, float] = (20e-6, 20e-6, math.radians(0.02))
    lag: float = 0.08


DESIGNS = {
    "crooked": Design((CellCamera(0.03, math.radians(17), math.radians(8)),), ((0, 0.03),)),
    "riding": Design((CellCamera(0.03, 0.5, 0.0, True),), ((0, 0.03),), carries_camera=True),
    "crosses": Design((CellCamera(0.03, 0.05, 0.05),), ((0, 0.023), (0, 0.037)), "cross"),
    "two_cameras": Design(
        (CellCamera(-0.025 + 0.01j, 0.3, 0.1), CellCamera(0.04 + 0.01j, -2.0, 0.0, True)),
        ((0, -0.025 + 0.01j), (1, 0.04 + 0.01j)),
        "cross",
    ),
    "nest": Design((CellCamera(0.002, 0.3, 0.05),), ((0, 0.002),)),
    "far_pivot": Design((CellCamera(0.15, 0.3, 0.1),), ((0, 0.15),)),
    "wide": Design(
        (CellCamera(0.03, math.radians(17), math.radians(8), False, 0.2 / IMAGE_SIZE[0], 0.04),),
        ((0, 0.03),),
    ),
    "microscope": Design(
        (CellCamera(0.01, math.radians(17), meters_per_pixel=0.5e-6),),
        ((0, 0.01),),
        backlash=(10e-6, 10e-6, math.radians(0.02)),
    ),
}


def make_rig(design: Design) -> Rig:
    padding = 2 * _RENDER_PADDING * any(camera.distortion for camera in design.cameras)
    size = IMAGE_SIZE[0] + padding, IMAGE_SIZE[1] + padding
    return Rig(design.shape, "plain", size=size, part_size=100)


class Cell:
    def __init__(self, design: Design, now: float) -> None:
        self.design = design
        self.stage = JointStage(design.backlash, design.lag, now)
        self._load_shift, self._load_angle = 0j, 0.0
        self._nominal_points = np.array([point for _, point in design.targets], complex)
        self._nominal_center = self._nominal_points.mean()

    def load_part(self, shift: complex, angle: float) -> None:
        """Position the part so that `get_offset` returns (`shift`, `angle`)."""
        self._load_shift, self._load_angle = 0j, 0.0
        points, stage_angle = self.get_target_poses()
        world_shift = self._nominal_center + shift - points.mean()
        self._load_shift = world_shift * cmath.exp(-1j * stage_angle)
        self._load_angle = angle - stage_angle

    def get_target_poses(self) -> tuple[np.ndarray, float]:
        """Return the targets' true positions and their common angle, in the cameras' frame."""
        center, rotation = self._nominal_center, cmath.exp(1j * self._load_angle)
        points = center + self._load_shift + (self._nominal_points - center) * rotation
        x, y, theta = self.stage.true_position
        if self.design.carries_camera:
            return (points - complex(x, y)) * cmath.exp(-1j * theta), self._load_angle - theta
        return complex(x, y) + points * cmath.exp(1j * theta), self._load_angle + theta

    def get_offset(self) -> tuple[complex, float]:
        """Return the part's true translation and rotation from its nominal pose."""
        points, angle = self.get_target_poses()
        return complex(points.mean() - self._nominal_center), angle

    def make_layout(self, camera_index: int, rig: Rig) -> Layout:
        """Return that camera's view, before `apply_optics`."""
        camera, (points, angle) = self.design.cameras[camera_index], self.get_target_poses()
        part, *twins = (
            camera.compute_placement(point, angle, rig)
            for point, (index, _) in zip(points, self.design.targets, strict=True)
            if index == camera_index
        )
        return Layout(part, twin=twins[0] if twins else None, camera_tilt=camera.tilt)

    def get_boxes(self, rig: Rig) -> list[list[float]]:
        """Return each target's current bounding box in its camera's image."""
        (points, angle), boxes = self.get_target_poses(), []
        for point, (camera_index, _) in zip(points, self.design.targets, strict=True):
            camera = self.design.cameras[camera_index]
            image_angle = angle - camera.roll
            side = rig.part_size * (abs(math.cos(image_angle)) + abs(math.sin(image_angle)))
            boxes.append(list(make_centered_box(*camera.project_point(point, rig), side, side)))
        return boxes
