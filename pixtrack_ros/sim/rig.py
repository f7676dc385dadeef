"""A camera above a plane. It renders a layout of parts at exact sub-pixel positions."""

import copy
import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.errors import SettingError
from pixtrack_ros.sim.parts import (
    BACKGROUNDS,
    SHAPES,
    TEXELS_PER_PIXEL,
    blur_and_downsample,
    colorize_part,
    draw_background,
    draw_part,
    draw_piece,
    make_noise_texture,
)
from pixtrack_ros.tracking.box import Box, make_centered_box
from pixtrack_ros.tracking.image.frame import check_image_size

RATE = 30  # Frames per second.
FOCAL_LENGTH = 800.0  # Pixels.
PART_WIDTH = 0.05  # Meters.
DISTANCE = 0.5  # Meters from the camera to a part at scale 1.
_ARM_WIDTH_PX = 170
_LENS_SIGMA_PX = 0.6
_SHADOW_LENGTH_PX = 4.0
_SUPERSAMPLING = 4
_STRIP_HEIGHT = 32
_NOISE_OFFSET_COUNT = 2**20


@dataclass(frozen=True)
class Placement:
    """A part's pose, with its center in pixels. `tilt` is a 3D rotation about its own y axis."""

    x: float
    y: float
    scale: float = 1.0
    angle: float = 0.0
    tilt: float = 0.0


@dataclass(frozen=True)
class Layout:
    """The content and the imaging conditions of one frame."""

    part: Placement | None
    light: float = 1.0
    """Illumination gain."""
    arm: float | None = None
    """The center x of an occluding robot arm that spans the image's height, in pixels."""
    twin: Placement | None = None
    """A distractor that is identical to the part."""
    similar: Placement | None = None
    """A distractor with the part's outline, and different holes and markings."""
    piece: int = 0
    """The seed of the part's manufacturing variation, or 0 for the nominal part."""
    lamp_azimuth: float | None = None
    """The direction of a low-angle lamp, in radians. It adds a shadow, a sheen and shot noise."""
    motion_blur: tuple[float, float] = (0.0, 0.0)
    """The part's displacement during the exposure, in pixels."""
    shear: float = 0.0
    """The part's x displacement during the readout of a rolling shutter, in pixels."""
    camera_tilt: float = 0.0
    """About the camera's x axis, in radians. Placements are in the pixels of an untilted camera."""


class _Textures(NamedTuple):
    part: np.ndarray
    similar: np.ndarray
    background: np.ndarray
    arm: np.ndarray
    noise: np.ndarray
    """Of unit variance. Each frame takes a random slice, which is far cheaper than new samples."""


class _Layer(NamedTuple):
    left: int
    top: int
    color: np.ndarray
    """Premultiplied by alpha."""
    transparency: np.ndarray

    def blend_into(self, strip: np.ndarray, strip_top: int) -> None:
        """`strip` has the image's rows from `strip_top`."""
        shift, (height, width) = self.top - strip_top, self.color.shape[:2]
        start, stop = max(-shift, 0), min(len(strip) - shift, height)
        if start < stop:
            region = strip[start + shift : stop + shift, self.left : self.left + width]
            region *= self.transparency[start:stop]
            region += self.color[start:stop]


@functools.lru_cache(maxsize=16)
def _draw_textures(
    shape: str, background: str, seed: int, size: tuple[int, int], part_size: int
) -> tuple[_Textures, np.random.Generator]:
    """Also return the generator in its final state. Equal rigs share both, and modify neither."""
    (width, height), rng = size, np.random.default_rng(seed)
    part = draw_part(shape, part_size, rng, bore_fraction=0.4)
    similar = draw_part(shape, part_size, rng, bore_fraction=0.5)
    background_image = draw_background(background, size, rng)
    arm_albedo = 1 + 0.2 * make_noise_texture(rng, (_ARM_WIDTH_PX, height), (3, 9))
    arm = arm_albedo[:, :, None] * np.array([120, 85, 70], np.float32)
    samples = rng.standard_normal((1, width * height + _NOISE_OFFSET_COUNT), dtype=np.float32)
    noise = cv2.cvtColor(samples, cv2.COLOR_GRAY2BGR).ravel()
    return _Textures(part, similar, background_image, arm, noise), rng


class Rig:
    def __init__(
        self,
        shape: str = "wheel",
        background: str = "wood",
        noise: float = 2.0,
        seed: int = 0,
        size: tuple[int, int] = (640, 480),
        part_size: int = round(FOCAL_LENGTH * PART_WIDTH / DISTANCE),
    ) -> None:
        """`noise` is a standard deviation in gray levels. `size` and `part_size` are in pixels."""
        for name, value, choices in (
            ("shape", shape, SHAPES),
            ("background", background, BACKGROUNDS),
        ):
            if value not in choices:
                raise SettingError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        check_image_size(*size)
        self.size, self.part_size = size, part_size
        width, height = size
        self.camera_matrix = np.array(
            [[FOCAL_LENGTH, 0, (width - 1) / 2], [0, FOCAL_LENGTH, (height - 1) / 2], [0, 0, 1]]
        )
        self._seed, self._noise_sigma = seed, noise
        self._textures, rng = _draw_textures(shape, background, seed, (width, height), part_size)
        self._rng = copy.deepcopy(rng)
        self._piece: tuple[int, np.ndarray] = 0, self._textures.part
        self._layers: dict[str, tuple[object, _Layer | None]] = {}
        """The last layer of each part, and what it depends on. A part at rest is warped once."""

    @property
    def principal_point(self) -> tuple[float, float]:
        x, y = self.camera_matrix[:2, 2].tolist()
        return x, y

    def make_box(self, placement: Placement) -> Box:
        side = self.part_size * placement.scale
        return make_centered_box(placement.x, placement.y, side, side)

    def project_placement(self, placement: Placement, layout: Layout) -> Placement:
        """Return `placement` with its center in the pixels of the rendered image."""
        x, y, w = self._compute_homography(placement, layout) @ (placement.x, placement.y, 1)
        return replace(placement, x=float(x / w), y=float(y / w))

    def render(self, layout: Layout) -> np.ndarray:
        """Return a `bgr8` image."""
        textures = self._textures
        offset = 3 * int(self._rng.integers(_NOISE_OFFSET_COUNT))
        noise = textures.noise[offset : offset + textures.background.size]
        noise = noise.reshape(textures.background.shape)
        layers = [self._get_layer(name, layout) for name in ("similar", "twin", "part")]
        image = np.empty(noise.shape, np.uint8)
        # A strip's float32 intermediates stay in the CPU's cache, which those of an image do not.
        for top in range(0, len(image), _STRIP_HEIGHT):
            rows = slice(top, top + _STRIP_HEIGHT)
            strip, strip_noise = textures.background[rows].copy(), noise[rows]
            for layer in filter(None, layers):
                layer.blend_into(strip, top)
            if layout.arm is not None:
                left = round(layout.arm - _ARM_WIDTH_PX / 2)
                start, stop = max(-left, 0), min(self.size[0] - left, _ARM_WIDTH_PX)
                if start < stop:
                    strip[:, left + start : left + stop] = textures.arm[rows, start:stop]
            if layout.lamp_azimuth is not None:
                strip_noise = strip_noise * np.sqrt(strip * (layout.light / 100))
            cv2.addWeighted(
                strip, layout.light, strip_noise, self._noise_sigma, 0.0, image[rows], cv2.CV_8U
            )
        return image

    def compute_visible_fraction(self, layout: Layout) -> float:
        """Return the fraction of the part's box that is lit, inside the image and not occluded."""
        if layout.part is None or layout.light == 0:
            return 0.0
        x, y, side, _ = self.make_box(layout.part)
        left, right = max(x, 0), min(x + side, self.size[0])
        width = right - left
        if layout.arm is not None:
            arm_left, arm_right = layout.arm - _ARM_WIDTH_PX / 2, layout.arm + _ARM_WIDTH_PX / 2
            width -= max(min(right, arm_right) - max(left, arm_left), 0)
        height = min(y + side, self.size[1]) - max(y, 0)
        return round(max(width, 0) * max(height, 0) / side**2, 6)

    def _get_layer(self, name: str, layout: Layout) -> _Layer | None:
        """`name` is the field of `layout` that has the placement."""
        if (placement := getattr(layout, name)) is None:
            return None
        key = placement, replace(layout, part=None, twin=None, similar=None, arm=None, light=1.0)
        if name not in self._layers or self._layers[name][0] != key:
            texture = self._textures.similar if name == "similar" else self._textures.part
            if name == "part" and layout.piece:
                texture = self._get_piece_texture(layout.piece)
            self._layers[name] = key, self._render_layer(texture, placement, layout)
        return self._layers[name][1]

    def _get_piece_texture(self, piece_seed: int) -> np.ndarray:
        if self._piece[0] != piece_seed:
            rng = np.random.default_rng([self._seed, piece_seed])
            self._piece = piece_seed, draw_piece(self._textures.part, rng)
        return self._piece[1]

    def _compute_homography(self, placement: Placement, layout: Layout) -> np.ndarray:
        """From the pixels of an untilted camera with a global shutter to the rendered image."""
        if not (layout.camera_tilt or layout.shear):
            return np.eye(3)
        tilt = [
            [1, 0, 0],
            [0, math.cos(layout.camera_tilt), 0],
            [0, math.sin(layout.camera_tilt), 1],
        ]
        slope = layout.shear / self.size[1]
        shear = np.array([[1, slope, -slope * placement.y], [0, 1, 0], [0, 0, 1]])
        return self.camera_matrix @ tilt @ np.linalg.inv(self.camera_matrix) @ shear

    def _render_layer(
        self, texture: np.ndarray, placement: Placement, layout: Layout
    ) -> _Layer | None:
        """Warp and blur `texture` with supersampling. Return None if it is outside the image."""
        cos, sin = math.cos(placement.angle), math.sin(placement.angle)
        center = self.project_placement(placement, layout)
        shadow_margin = 0 if layout.lamp_azimuth is None else 3 * _SHADOW_LENGTH_PX
        radius = 0.55 * self.part_size * placement.scale * (abs(cos) + abs(sin)) + 4
        radius += math.hypot(*layout.motion_blur) + shadow_margin
        radius *= 1 + abs(layout.camera_tilt)
        left, top = max(int(center.x - radius), 0), max(int(center.y - radius), 0)
        right = min(int(center.x + radius), self.size[0])
        bottom = min(int(center.y + radius), self.size[1])
        if right <= left or bottom <= top:
            return None
        factor, tilt = _SUPERSAMPLING, placement.tilt
        scale = placement.scale / TEXELS_PER_PIXEL
        offset = -scale * ((texture.shape[1] - 1) / 2)
        texture_to_layer = (
            np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2], [0, 0, 1]])
            @ [[1, 0, -left], [0, 1, -top], [0, 0, 1]]
            @ self._compute_homography(placement, layout)
            @ [[cos, -sin, placement.x], [sin, cos, placement.y], [0, 0, 1]]
            @ [[math.cos(tilt), 0, 0], [0, 1, 0], [math.sin(tilt) / FOCAL_LENGTH, 0, 1]]
            @ [[scale, 0, offset], [0, scale, offset], [0, 0, 1]]
        )
        width, height = right - left, bottom - top
        size = width * factor, height * factor
        planes = [cv2.warpPerspective(plane, texture_to_layer, size) for plane in texture]
        if layout.lamp_azimuth is not None:
            _apply_lighting(planes[0], planes[1], layout.lamp_azimuth)
        if any(layout.motion_blur):
            kernel = _make_motion_kernel(*np.multiply(layout.motion_blur, factor))
            planes = [cv2.filter2D(plane, -1, kernel) for plane in planes]
        albedo, alpha = (blur_and_downsample(plane, _LENS_SIGMA_PX, factor) for plane in planes)
        transparency = cv2.cvtColor(1 - alpha, cv2.COLOR_GRAY2BGR)
        return _Layer(left, top, colorize_part(albedo), transparency)


def _apply_lighting(albedo: np.ndarray, alpha: np.ndarray, azimuth: float) -> None:
    """Add an intensity gradient toward the lamp, and a soft shadow as semi-transparent black."""
    x, y = math.cos(azimuth), math.sin(azimuth)
    rows, columns = (np.linspace(-1, 1, count, dtype=np.float32) for count in alpha.shape)
    albedo *= 1 + 0.25 * (x * columns + y * rows[:, None])
    length = _SHADOW_LENGTH_PX * _SUPERSAMPLING
    translation = np.array([[1, 0, -x * length], [0, 1, -y * length]])
    shadow = cv2.warpAffine(alpha, translation, alpha.shape[::-1])
    alpha += 0.45 * cv2.GaussianBlur(shadow, (0, 0), length / 2) * (1 - alpha)


def _make_motion_kernel(dx: float, dy: float) -> np.ndarray:
    """Return the centered blur kernel of a displacement (dx, dy) at constant velocity."""
    radius = math.ceil(math.hypot(dx, dy) / 2) + 1
    times, bin_edges = np.linspace(-0.5, 0.5, 64 * radius), np.arange(-radius, radius + 2) - 0.5
    kernel = np.histogram2d(dy * times, dx * times, [bin_edges, bin_edges])[0]
    return kernel / kernel.sum()
