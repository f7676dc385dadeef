"""A simulated arm over a tray of flat parts, with a fixed camera or one on its wrist.

The tray is the base frame's plane z = 0, and the tool points down. The camera sees 200 mm at VGA,
is rolled and leans, and has 4% of barrel distortion in the corners.
"""

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pixtrack_ros.errors import RequestError
from pixtrack_ros.motion.robot.plane import rotate_about_z, split_rotation
from pixtrack_ros.motion.robot.tool import ToolPose
from pixtrack_ros.sim import plates
from pixtrack_ros.sim.dock import compute_rays
from pixtrack_ros.sim.plates import Plate, make_disc, make_rectangle
from pixtrack_ros.sim.rig import FOCAL_LENGTH
from pixtrack_ros.tracking.box import Box

BASE_FRAME, IMAGE_SIZE = "base", (640, 480)
TRAY_CENTER = 0.4 + 0j
GRASP_HEIGHT, VIEW_HEIGHT = 0.01, 0.15
PLATE_UNIT = 0.2 / IMAGE_SIZE[0]
"""Meters per unit of a `Plate`."""
PLATES = {
    "bracket": Plate(
        ((-36, -26), (36, -26), (36, 2), (8, 2), (8, 26), (-36, 26)),
        (make_disc(-18, 8, 8), make_disc(20, -12, 6)),
    ),
    "flange": Plate(
        make_rectangle(-28, -28, 28, 28),
        tuple(make_disc(x, y, 6) for x in (-15, 15) for y in (-15, 15)),
    ),
    "washer": Plate(make_disc(0, 0, 32), (make_disc(0, 0, 14),)),
}
_GRASP_OFFSET = -0.004 + 0.003j  # From the part's origin.
_GRIP_RADIUS = 0.003
_DISTANCE, _DISTORTION = FOCAL_LENGTH * PLATE_UNIT, -0.1475
_POINTING_DOWN = Rotation.from_rotvec([math.pi, 0, 0])
_PRINCIPAL_POINT = (np.array(IMAGE_SIZE) - 1) / 2


class TrayPart(NamedTuple):
    point: complex
    angle: float = 0.0
    height: float = 0.0

    @property
    def grasp(self) -> ToolPose:
        """The true pick pose."""
        point = self.point + cmath.rect(1, self.angle) * _GRASP_OFFSET
        return make_tool_pose(point, self.height + GRASP_HEIGHT, self.angle)

    @staticmethod
    def from_grasp(tool: ToolPose) -> "TrayPart":
        (x, y, z), (angle, _) = tool.position, split_rotation(tool.rotation * _POINTING_DOWN.inv())
        point = complex(x, y) - cmath.rect(1, angle) * _GRASP_OFFSET
        return TrayPart(point, angle, z - GRASP_HEIGHT)


def make_tool_pose(point: complex, height: float, angle: float) -> ToolPose:
    position = np.array([point.real, point.imag, height])
    return ToolPose(position, rotate_about_z(angle) * _POINTING_DOWN, BASE_FRAME)


def measure_pose_error(tool: ToolPose, expected: ToolPose) -> tuple[float, float]:
    """Return the distance in mm and the angle in degrees."""
    angle = (tool.rotation * expected.rotation.inv()).magnitude()
    return 1000 * math.dist(tool.position, expected.position), math.degrees(angle)


VIEW_POSE = make_tool_pose(TRAY_CENTER, VIEW_HEIGHT, 0.0)
"""Where a wrist camera has the fixed camera's view."""
FIRST_PART = TrayPart.from_grasp(make_tool_pose(TRAY_CENTER, GRASP_HEIGHT, 0.0))


class Arm:
    def __init__(
        self,
        mounting: str,
        shape: str = "bracket",
        seed: int = 0,
        roll: float = math.radians(17),
        lean: float = math.radians(8),
    ) -> None:
        """`mounting` is "fixed" or "wrist", and `shape` a key of `PLATES`."""
        self.mounting, self.shape, self.tool, self.parts = mounting, shape, VIEW_POSE, [FIRST_PART]
        self.tool_noise = 2e-5
        """The sigma of each reported coordinate, in meters."""
        self._held_index: int | None = None
        self._rng = np.random.default_rng(seed)
        self._camera_rotation = Rotation.from_euler("xz", [math.pi + lean, roll])
        center = np.array([TRAY_CENTER.real, TRAY_CENTER.imag, 0.0])
        self._camera_position = center - self._camera_rotation.apply([0, 0, _DISTANCE])
        self._texture_origin, surface, alpha = plates.draw_texture(PLATES[shape], 0)
        layers = np.dstack([surface, alpha / 255]).astype(np.float32)
        self._texture = cv2.GaussianBlur(layers, (0, 0), 1.0)

    def move_tool(self, tool: ToolPose) -> None:
        self.tool = tool
        if self._held_index is not None:
            self.parts[self._held_index] = TrayPart.from_grasp(tool)

    def read_tool(self) -> ToolPose:
        """Return the pose that the robot reports."""
        noise = self._rng.normal(0, self.tool_noise, 3)
        return self.tool._replace(position=self.tool.position + noise)

    def close_gripper(self) -> tuple[float, float]:
        """Return `measure_pose_error` from the true grasp. Raises RequestError without a part."""
        for index, part in enumerate(self.parts):
            distance, angle = measure_pose_error(self.tool, part.grasp)
            if distance < 1000 * _GRIP_RADIUS:
                self._held_index = index
                return distance, angle
        raise RequestError(f"no part's grasp is within {1000 * _GRIP_RADIUS:g} mm of the tool")

    def open_gripper(self) -> None:
        self._held_index = None

    def load_tray(self, columns: int = 3, rows: int = 2) -> None:
        """Replace the parts by one in each cell of a grid over the view, at a random pose."""
        self._held_index, self.parts = None, []
        margin = 55
        cell_size = np.divide(IMAGE_SIZE, (columns, rows))
        for cell in np.ndindex(columns, rows):
            pixel = cell_size * cell + self._rng.uniform(margin, cell_size - margin)
            angle = self._rng.uniform(-math.pi, math.pi)
            self.parts.append(TrayPart(self.unproject_pixel(*pixel), angle))

    def unproject_pixel(self, x: float, y: float) -> complex:
        """Return the point of the tray that the nearest pixel shows from `VIEW_POSE`."""
        ray = self._camera_rotation.apply(
            [*compute_rays(_DISTORTION)[2 * round(y), 2 * round(x)].tolist(), 1.0]
        )
        return complex(*(self._camera_position - ray * self._camera_position[2] / ray[2])[:2])

    def project_offsets(self, part: TrayPart, offsets: np.ndarray) -> np.ndarray:
        """Return the pixels (n, 2) of `offsets` (n, 2) from the part's origin, in plate units."""
        points = (
            np.column_stack([offsets, np.ones(len(offsets))]) @ self._compute_homography(part).T
        )
        rays = points[:, :2] / points[:, 2:]
        factors = 1 + _DISTORTION * np.square(rays).sum(axis=1, keepdims=True).clip(max=1)
        return _PRINCIPAL_POINT + FOCAL_LENGTH * rays * factors

    def compute_box(self, part: TrayPart) -> Box:
        """Return a box to teach. As a user's would be, it is not centered on the part."""
        pixels = self.project_offsets(part, np.array(PLATES[self.shape].outline))
        low, high = np.floor(pixels.min(axis=0)) - 5, np.ceil(pixels.max(axis=0)) + (11, 8)
        x, y, width, height = np.concatenate([low, high - low]).tolist()
        return x, y, width, height

    def render_image(self) -> np.ndarray:
        """Return a `mono8` image. The arm itself is not drawn."""
        image = np.full(IMAGE_SIZE[::-1], plates.TABLE_GRAY, np.float32)
        for part in self.parts:
            self._draw_part(image, part)
        noise = self._rng.standard_normal(IMAGE_SIZE[::-1], np.float32)
        return cv2.addWeighted(image, 1.0, noise, 1.5, 0.0, dtype=cv2.CV_8U)

    def _compute_homography(self, part: TrayPart) -> np.ndarray:
        """Return the 3x3 map from plate units to the camera's undistorted rays."""
        rotation, position = self._camera_rotation, self._camera_position
        if self.mounting == "wrist":
            motion = self.tool.rotation * VIEW_POSE.rotation.inv()
            rotation = motion * rotation
            position = self.tool.position + motion.apply(position - VIEW_POSE.position)
        axes = PLATE_UNIT * rotate_about_z(part.angle).as_matrix()[:, :2]
        origin = np.array([part.point.real, part.point.imag, part.height]) - position
        return rotation.as_matrix().T @ np.column_stack([axes, origin])

    def _draw_part(self, image: np.ndarray, part: TrayPart) -> None:
        pixels = self.project_offsets(part, np.array(PLATES[self.shape].outline))
        left, top = np.clip(pixels.min(axis=0) - 6, 0, IMAGE_SIZE).astype(int)
        right, bottom = np.clip(pixels.max(axis=0) + 6, 0, IMAGE_SIZE).astype(int)
        if left >= right or top >= bottom:
            return
        rays = compute_rays(_DISTORTION)[2 * top : 2 * bottom, 2 * left : 2 * right]
        offsets = cv2.perspectiveTransform(rays, np.linalg.inv(self._compute_homography(part)))
        texels = ((offsets - self._texture_origin) * plates.SUPERSAMPLING).astype(np.float32)
        layer = cv2.remap(self._texture, texels, None, cv2.INTER_LINEAR)
        layer = cv2.GaussianBlur(layer, (0, 0), 1.2)
        layer = cv2.resize(layer, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
        region = image[top:bottom, left:right]
        region[:] = layer[..., 0] + (1 - layer[..., 1]) * region


def plan_samples(arm: Arm, extent: float = 1.0) -> list[ToolPose]:
    """Return 16 tool poses that show `FIRST_PART` on a grid over `extent` of the usable image."""
    tools, half_size = [], extent * (_PRINCIPAL_POINT - 55)
    for index, cell in enumerate(np.ndindex(4, 4)):
        point = arm.unproject_pixel(*(_PRINCIPAL_POINT + half_size * (np.array(cell) / 1.5 - 1)))
        angle = (-1.5, 0.0, 1.5)[index % 3]
        if arm.mounting == "fixed":
            tools.append(TrayPart(point, angle).grasp)
        else:
            position = FIRST_PART.point - cmath.rect(1, angle) * (point - TRAY_CENTER)
            tools.append(make_tool_pose(position, VIEW_HEIGHT, angle))
    return tools
