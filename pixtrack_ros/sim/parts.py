"""Textures of the simulated parts and backgrounds."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SHAPES = ("wheel", "bracket", "gear", "plate", "washer", "nut", "flange", "chip", "pads", "cross")
BACKGROUNDS = ("wood", "plain", "clutter")
TEXELS_PER_PIXEL = 4  # For a part at scale 1.
_PART_COLOR = (205, 195, 185)  # BGR, at an albedo of 1.


def make_noise_texture(
    rng: np.random.Generator, size: tuple[int, int], blur: tuple[float, float]
) -> np.ndarray:
    """Return Gaussian noise of unit variance, smoothed with the sigmas `blur` (x, y) in pixels."""
    white_noise = rng.standard_normal(size[::-1], dtype=np.float32)
    smoothed = cv2.GaussianBlur(white_noise, (0, 0), sigmaX=blur[0], sigmaY=blur[1])
    return smoothed / smoothed.std()


def draw_background(name: str, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return a float32 BGR image of `size` (width, height)."""
    width, height = size
    if name == "plain":
        return np.tile(np.full((width, 3), (120, 128, 124), np.float32), (height, 1, 1))
    grain = np.sin(np.arange(height)[:, None] / 3.5 + 2.0 * make_noise_texture(rng, size, (45, 12)))
    albedo = 1 + 0.07 * grain + 0.06 * make_noise_texture(rng, size, (14, 1.1))
    image = cv2.merge([(albedo * level).astype(np.float32) for level in (84, 128, 172)])
    if name == "clutter":
        for _ in range(width * height // 2500):
            start = rng.integers(0, size)
            end = start + rng.integers(-40, 40, 2)
            color = (rng.uniform(40, 200) + rng.uniform(-30, 30, 3)).tolist()
            cv2.line(image, start.tolist(), end.tolist(), color, int(rng.integers(2, 14)))
    return cv2.GaussianBlur(image, (0, 0), 0.8)


def draw_part(shape: str, width: int, rng: np.random.Generator, bore_fraction: float) -> np.ndarray:
    """Return float32 planes of premultiplied albedo and alpha, centered on a part of `width` px.

    Two calls give the same outline and colors, with different holes and markings. A washer or a
    nut has only a bore, whose diameter is `bore_fraction` of `width`. A flange has four-fold
    symmetry, a chip is a flange with one dot, and pads have a period of a tenth of `width`.
    """
    side = (width + 8) * TEXELS_PER_PIXEL
    x = (np.arange(side) - (side - 1) / 2) / (width * TEXELS_PER_PIXEL / 2)
    y = x[:, None]
    radius, square = np.sqrt(x**2 + y**2), (np.abs(x) < 1) & (np.abs(y) < 1)

    def make_dot_mask(count: int, circle_radius: float, dot_radius: float) -> np.ndarray:
        revolutions = (np.arange(count) + rng.uniform(0, 0.3, count)) / count + rng.uniform()
        centers = circle_radius * np.exp(2j * np.pi * revolutions)
        dots = [(x - dot.real) ** 2 < dot_radius**2 - (y - dot.imag) ** 2 for dot in centers]
        return np.logical_or.reduce(dots)

    def make_speckle(sigma_px: float) -> np.ndarray:
        return make_noise_texture(rng, (side, side), (sigma_px * TEXELS_PER_PIXEL,) * 2)

    albedo = 1 + 0.05 * make_speckle(1.5)
    if shape == "wheel":
        mask = radius < 1
        albedo[(radius > 0.8) | (radius < 0.12) | make_dot_mask(5, 0.52, 0.14)] *= 0.22
        albedo[(radius > 0.12) & (radius < 0.28)] *= 1.2
    elif shape == "bracket":
        notch = (x > 0.35) & (np.abs(y + rng.uniform(-0.2, 0.2)) < 0.25)
        mask = square & (y - x < 1.3) & ~notch & ~make_dot_mask(3, 0.6, 0.19)
        albedo[make_dot_mask(2, 0.22, 0.1) | ((x < -0.8) & (y < 0))] *= 0.25
    elif shape == "gear":
        mask = radius < 0.9 + 0.1 * np.sign(np.sin(11 * np.arctan2(y, x)))
        mask &= (radius > 0.16) & ~make_dot_mask(4, 0.5, 0.15)
        albedo *= 0.3
    elif shape == "plate":
        mask = square
        albedo[make_speckle(3) > 0.6] *= 0.3
    elif shape == "cross":
        mask = square & (np.minimum(np.abs(x), np.abs(y)) < 0.2)
        albedo[:] = 0.15
    elif shape == "pads":
        mask = square
        albedo = np.where(np.hypot(x % 0.2 - 0.1, y % 0.2 - 0.1) < 0.06, 1.0, 0.3)
    elif shape in ("flange", "chip"):
        mask = square & (radius > 0.6 * bore_fraction)
        mask &= np.hypot(np.abs(x) - 0.55, np.abs(y) - 0.55) > 0.16
        albedo = np.where((np.hypot(x + 0.75, y - 0.1) < 0.09) & (shape == "chip"), 0.25, 1.0)
    else:
        hexagon_norm = np.maximum(np.abs(x) + np.abs(y) / 3**0.5, np.abs(y) * (2 / 3**0.5))
        mask = ((hexagon_norm if shape == "nut" else radius) < 1) & (radius > bore_fraction)
        albedo[:] = 1
    planes = np.array([albedo * mask, mask], np.float32)
    return np.array([cv2.GaussianBlur(plane, (0, 0), 1.0) for plane in planes])


def colorize_part(albedo: np.ndarray) -> np.ndarray:
    """Return the BGR image of a part's `albedo` plane."""
    return cv2.merge([level * albedo for level in _PART_COLOR])


def draw_piece(texture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `texture` with a random brushed finish, and deformed by up to about 0.1 px."""
    side, texels = texture.shape[1], TEXELS_PER_PIXEL
    size = (side, side)
    y, x = np.indices(size, np.float32)
    dx, dy = (0.04 * texels * make_noise_texture(rng, size, (4 * texels,) * 2) for _ in range(2))
    piece = np.array([cv2.remap(plane, x + dx, y + dy, cv2.INTER_CUBIC) for plane in texture])
    rotation = cv2.getRotationMatrix2D((side / 2, side / 2), rng.uniform(0, 180), 1.5)
    finish = make_noise_texture(rng, size, (8 * texels, 0.5 * texels))
    finish = cv2.warpAffine(finish, rotation, size)
    piece[0] *= rng.uniform(0.9, 1.1) + 0.03 * finish
    return piece


def blur_and_downsample(plane: np.ndarray, sigma_px: float, factor: int) -> np.ndarray:
    """Return a Gaussian blur of the float32 `plane`, averaged over blocks of `factor` squared.

    It equals `cv2.GaussianBlur` and then `cv2.INTER_AREA`, but filters only at the result's pixels.
    """
    sigma = sigma_px * factor
    gaussian: np.ndarray = cv2.getGaussianKernel(round(8 * sigma + 1) | 1, sigma).ravel()
    kernel = np.convolve(gaussian, np.full(factor, 1 / factor)).astype(np.float32)
    radius = len(gaussian) // 2
    for _ in range(2):
        padded = cv2.copyMakeBorder(plane, radius, radius, 0, 0, cv2.BORDER_REFLECT_101)
        plane = cv2.transpose(sliding_window_view(padded, len(kernel), axis=0)[::factor] @ kernel)
    return plane
