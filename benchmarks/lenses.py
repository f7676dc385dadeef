"""Depth error of a simulated part that crosses the image at constant depth, through real lenses."""

import math

import cv2
import numpy as np
from common import print_row
from scipy.interpolate import RectBivariateSpline

from pixtrack_ros import Tracker
from pixtrack_ros.errors import GeometryError
from pixtrack_ros.sim.parts import TEXELS_PER_PIXEL, colorize_part, draw_part
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.metric_pose import GeometrySettings
from pixtrack_ros.vision.pose_meter import make_pose_meter

PART_SIDE_PX = 80  # On the optical axis.
DISTANCE = 0.5
BACKGROUND_LEVEL = 110
SUPERSAMPLING = 4
PATHS = {  # Start and end, as fractions of the image size.
    "along the middle": ((0.12, 0.5), (0.92, 0.5)),
    "along a diagonal": ((0.2, 0.2), (0.85, 0.85)),
    "into a corner": ((0.5, 0.5), (0.95, 0.93)),
}


class LensRenderer:
    def __init__(self, camera, shape):
        self._camera, self._lens = camera, camera.get_lens(camera.size)
        self._rng = np.random.default_rng(0)
        albedo, alpha = draw_part(shape, PART_SIDE_PX, self._rng, bore_fraction=0.4)
        self._texture = np.dstack([colorize_part(albedo), alpha])

    def compute_box(self, center, scale=1.0):
        """Return the box of the part at the pixel `center`, by OpenCV's forward lens model."""
        camera, matrix = self._camera, np.reshape(self._camera.k, (3, 3))
        circle = np.exp(1j * np.linspace(0, math.tau, 64)) * scale * PART_SIDE_PX / 2 / camera.k[0]
        rays = self._lens.unproject(*center) + circle
        points = np.column_stack([rays.real, rays.imag, np.ones(len(rays))])[:, None]
        project = cv2.fisheye.projectPoints if camera.model == "equidistant" else cv2.projectPoints
        outline = project(points, np.zeros(3), np.zeros(3), matrix, np.array(camera.d))[0][:, 0]
        return (*(outline.min(axis=0) + 0.5), *np.ptp(outline, axis=0))

    def render(self, center):
        x, y, width, height = self.compute_box(center, scale=1.5)
        left, top = np.maximum([int(x) - 2, int(y) - 2], 0)
        right, bottom = np.minimum([int(x + width) + 3, int(y + height) + 3], self._camera.size)
        ranges = (top, bottom), (left, right)
        # Unprojection is slow, so it is evaluated on a coarse grid and interpolated.
        knots = [np.linspace(start - 1, end, 14) for start, end in ranges]
        samples = [
            start + (np.arange((end - start) * SUPERSAMPLING) - 1.5) / SUPERSAMPLING
            for start, end in ranges
        ]
        rays = np.array([[self._lens.unproject(u, v) for u in knots[1]] for v in knots[0]])
        texels = (rays - self._lens.unproject(*center)) * self._camera.k[0] * TEXELS_PER_PIXEL
        texture_center = (len(self._texture) - 1) / 2
        maps = [
            (RectBivariateSpline(*knots, axis)(*samples) + texture_center).astype(np.float32)
            for axis in (texels.real, texels.imag)
        ]
        layer = cv2.remap(self._texture, *maps, cv2.INTER_LINEAR)
        layer = cv2.GaussianBlur(layer, (0, 0), 0.6 * SUPERSAMPLING)
        layer = cv2.resize(layer, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
        region = layer[..., :3].mean(axis=2) + (1 - layer[..., 3]) * BACKGROUND_LEVEL
        image = np.full(self._camera.size[::-1], BACKGROUND_LEVEL, np.uint8)
        image[top:bottom, left:right] = np.rint(self._rng.normal(region, 2)).clip(0, 255)
        return image


def measure_max_depth_error(camera, path, shape):
    """Return the relative error over the refined frames, as far as the lens model is valid."""
    renderer, tracker = LensRenderer(camera, shape), Tracker()
    start, end = np.multiply(path, camera.size)
    box = tracker.init(renderer.render(start), renderer.compute_box(start)).box
    meter = make_pose_meter(box, camera.size, camera, GeometrySettings(teach_distance=DISTANCE))
    errors = []
    for center in np.linspace(start, end, int(math.dist(start, end) / 6)):
        try:
            frame = Frame(renderer.render(center))
            frame.distortion = meter.distortion
            if (estimate := tracker.update(frame)).refined:
                depth = meter.measure_pose(estimate)[0].position[2]
                errors.append(abs(depth / DISTANCE - 1))
        except GeometryError:
            break
    return max(errors)


def report_depth_errors(directory):
    print_row("worst depth error", *PATHS)
    for file in sorted(directory.glob("*.yaml")):
        if any((camera := Camera.from_yaml(file)).k):
            for shape in ("plate", "nut"):
                errors = (measure_max_depth_error(camera, path, shape) for path in PATHS.values())
                print_row(f"{file.stem}, {shape}", *(f"{error:.2%}" for error in errors))
