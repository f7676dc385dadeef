"""A docking rig: a camera with lens distortion, and a module's marked face in any 3D pose."""

import functools
import math

import cv2
import numpy as np
from numpy.typing import ArrayLike

from pixtrack_ros.sim.parts import blur_and_downsample, make_noise_texture
from pixtrack_ros.sim.rig import FOCAL_LENGTH
from pixtrack_ros.tracking.box import Box, make_centered_box
from pixtrack_ros.vision.camera import Camera

DOCK_DISTANCE = 0.3  # Meters.
FACE_WIDTH = 0.075  # Meters: 200 px when docked.
_IMAGE_SIZE = 640, 480
_TEXEL_COUNT = 640  # Across the face.
_TEXTURE_MARGIN = 32  # Texels.
_SUPERSAMPLING = 2
_LENS_SIGMA_PX = 0.6
_BACKGROUND_GRAY = 70


class DockRig:
    """Poses are in the optical frame: a position, and a rotation vector from the docked pose."""

    def __init__(
        self,
        lean: tuple[float, float] = (math.radians(2), 0.0),
        dock_position: tuple[float, float, float] = (0.0, 0.0, DOCK_DISTANCE),
        distortion: float = -0.1,
        noise: float = 2.0,
        seed: int = 0,
    ) -> None:
        """`lean` is the docked face's rotation about x and y, and `distortion` the lens's k1."""
        self.dock_position, self._noise = np.array(dock_position), noise
        self._lean = cv2.Rodrigues(np.array([*lean, 0.0]))[0]
        (width, height), self._rng = _IMAGE_SIZE, np.random.default_rng(seed)
        self._matrix = np.array(
            [[FOCAL_LENGTH, 0, (width - 1) / 2], [0, FOCAL_LENGTH, (height - 1) / 2], [0, 0, 1]]
        )
        self._coefficients = np.array([distortion, 0, 0, 0, 0])
        self.camera = Camera(_IMAGE_SIZE, tuple(self._matrix.flat), d=tuple(self._coefficients))
        self._rays = compute_rays(distortion)
        self._texture = _draw_face(self._rng)
        self._get_blurred_texture = functools.lru_cache(4)(self._blur_texture)
        self._background = _BACKGROUND_GRAY + 4 * make_noise_texture(self._rng, _IMAGE_SIZE, (9, 9))

    @property
    def box(self) -> Box:
        """The box to teach, which is centered on the docked face."""
        center, *corners = self.project_face(self.dock_position, (0, 0, 0))
        return make_centered_box(*center, *(2 * abs(corners - center).max(axis=0) + 4))

    def project_face(self, position: ArrayLike, rotation: ArrayLike) -> np.ndarray:
        """Return the pixels (5, 2) of the face's center and its corners."""
        offsets = np.array([(0, 0), (-1, -1), (1, -1), (1, 1), (-1, 1)]) * FACE_WIDTH / 2
        points = offsets @ self._compute_axes(rotation).T + position
        zero = np.zeros(3)
        return cv2.projectPoints(points, zero, zero, self._matrix, self._coefficients)[0][:, 0]

    def render(self, position: ArrayLike, rotation: ArrayLike = (0, 0, 0)) -> np.ndarray:
        """Return a `mono8` image."""
        image, pixels = self._background.copy(), self.project_face(position, rotation)
        left, top = np.clip(pixels.min(axis=0) - 8, 0, _IMAGE_SIZE).astype(int)
        right, bottom = np.clip(pixels.max(axis=0) + 8, 0, _IMAGE_SIZE).astype(int)
        if left < right and top < bottom:
            factor, texel_size = _SUPERSAMPLING, FACE_WIDTH / _TEXEL_COUNT
            axes, center = (
                self._compute_axes(rotation) * texel_size,
                (_TEXEL_COUNT - 1) / 2 + _TEXTURE_MARGIN,
            )
            texel_to_ray = np.column_stack([axes, position - axes.sum(axis=1) * center])
            rays = self._rays[factor * top : factor * bottom, factor * left : factor * right]
            texels = cv2.perspectiveTransform(rays, np.linalg.inv(texel_to_ray))
            texels_per_sample = np.asarray(position)[2] / (FOCAL_LENGTH * factor * texel_size)
            texture = self._get_blurred_texture(round(texels_per_sample))
            planes = (cv2.remap(plane, texels, None, cv2.INTER_LINEAR) for plane in texture)
            gray, alpha = (blur_and_downsample(plane, _LENS_SIGMA_PX, factor) for plane in planes)
            region = image[top:bottom, left:right]
            region[:] = gray + (1 - alpha) * region
        noise = self._rng.standard_normal(image.shape, np.float32)
        return cv2.addWeighted(image, 1.0, noise, self._noise, 0.0, dtype=cv2.CV_8U)

    def _compute_axes(self, rotation: ArrayLike) -> np.ndarray:
        """Return the face's x and y axes, as columns."""
        return (cv2.Rodrigues(np.array(rotation, float))[0] @ self._lean)[:, :2]

    def _blur_texture(self, texels_per_sample: int) -> list[np.ndarray]:
        """A distant face would alias without it."""
        sigma = 0.5 * max(texels_per_sample, 1)
        return [cv2.GaussianBlur(plane, (0, 0), sigma) for plane in self._texture]


@functools.lru_cache(3)
def compute_rays(distortion: float) -> np.ndarray:
    """Return each subpixel's point on the plane z = 1, as (rows, columns, 2)."""
    counts = np.multiply(_IMAGE_SIZE, _SUPERSAMPLING)
    x, y = (
        (np.arange(count) - (count - 1) / 2) / (_SUPERSAMPLING * FOCAL_LENGTH) for count in counts
    )
    # The gain is symmetric about both axes, so one quadrant suffices.
    squares = x[: len(x) // 2] ** 2 + y[: len(y) // 2, None] ** 2
    gain: np.ndarray = np.ones_like(squares)
    for _ in range(8):
        gain = 1 / (1 + distortion * squares * gain**2)
    gain = np.pad(gain, [(0, length) for length in gain.shape], "symmetric")
    return cv2.merge([(axis * gain).astype(np.float32) for axis in (x, y[:, None])])


def _draw_face(rng: np.random.Generator) -> np.ndarray:
    """Return premultiplied gray levels and alpha: a bright square with dark discs and bars."""
    face, pitch = np.full((_TEXEL_COUNT,) * 2, 200, np.uint8), _TEXEL_COUNT / 5
    for cell in np.ndindex(4, 4):
        center = (np.add(cell, 1) + rng.uniform(-0.2, 0.2, 2)) * pitch
        x, y = center.astype(int).tolist()
        if rng.random() < 0.5:
            cv2.circle(face, (x, y), int(rng.uniform(0.12, 0.28) * pitch), 35, -1, cv2.LINE_AA)
        else:
            size, angle = rng.uniform(0.2, 0.55, 2) * pitch, rng.uniform(0, 180)
            corners = cv2.boxPoints(((x, y), tuple(size), angle)).astype(np.int32)
            cv2.fillConvexPoly(face, corners, 35, cv2.LINE_AA)
    planes = np.array([face, np.ones_like(face)], np.float32)
    return np.pad(planes, [(0, 0)] + [(_TEXTURE_MARGIN,) * 2] * 2)
