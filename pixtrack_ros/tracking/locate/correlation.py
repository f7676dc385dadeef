"""A correlation filter: SSTM's template, whitened by the power spectrum of its search window."""

import math

import cv2
import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.features import FeatureSampler
from pixtrack_ros.tracking.locate.fourier import MatrixDft
from pixtrack_ros.tracking.locate.frame_cache import FrameCache
from pixtrack_ros.tracking.locate.locator import INITIAL_MODEL_WEIGHT

_CELLS_PER_SIDE = 27  # Of a square window.
_PADDING = 2.0  # Window size minus box size, in units of sqrt(width * height).
_RESPONSE_SIGMA = 0.11  # Of the desired Gaussian response, in units of sqrt(width * height).
_SUPPORT_FACTOR = 1.1  # Size of the filter's spatial support, relative to the box.
_CHANNEL_POWER_WEIGHT = 0.6  # In whitening: a channel's own power, against that of all channels.
_ADMM_PENALTY = 0.1  # Per cell.
_TRAINING_PERIOD = 3  # In calls of `update_model`.
_INITIAL_ITERATION_COUNT = 10


def _compute_power(spectrum: np.ndarray) -> np.ndarray:
    return np.square(np.abs(spectrum))


class CorrelationFilter:
    def __init__(self, frame: Frame, warp: Warp, size: Size, learning_rate: float) -> None:
        self._learning_rate, self._update_count = learning_rate, 0
        mean_side = math.sqrt(size[0] * size[1])
        extent = [length + _PADDING * mean_side for length in size]
        self.pitch = math.sqrt(extent[0] * extent[1]) / _CELLS_PER_SIDE
        """Cell spacing, in template pixels."""
        column_count, row_count = (
            cv2.getOptimalDFTSize(max(round(length / self.pitch), 8)) for length in extent
        )
        self._shape, self._dft = (row_count, column_count), MatrixDft(row_count, column_count)
        self.window = column_count * self.pitch, row_count * self.pitch
        self.center_cell = column_count // 2, row_count // 2
        """The response's column and row for zero shift."""
        self._sampler = FeatureSampler(frame, self.window, self._shape)
        self._phase_ramps = [
            (2j * np.pi * frequencies).astype(np.complex64)
            for frequencies in (np.fft.rfftfreq(column_count), np.fft.fftfreq(row_count)[:, None])
        ]
        self._desired_spectrum = self._dft.transform(self._make_desired_response(mean_side))
        self._support = self._make_support(size)

        self._template = self._compute_spectrum(frame, warp)
        self._power = _compute_power(self._template)
        self._initial_template_term = INITIAL_MODEL_WEIGHT * self._template
        self._initial_power_term = INITIAL_MODEL_WEIGHT * self._power
        self._filter, self._dual = np.zeros_like(self._template), np.zeros_like(self._template)
        self._cache = FrameCache()
        for _ in range(_INITIAL_ITERATION_COUNT):
            self._run_admm_iteration()

    def compute_response(self, frame: Frame, prediction: Warp) -> np.ndarray:
        spectrum = self._compute_spectrum(frame, prediction)
        self._cache.store_entry(frame, prediction, spectrum)
        return self._dft.inverse_transform((spectrum * self._filter).sum(axis=0))

    def update_model(self, frame: Frame, warp: Warp) -> None:
        """Apply SSTM's equation 2 to the template's spectrum and to its power."""
        spectrum = self._get_centered_spectrum(frame, warp)
        self._template += self._learning_rate * (spectrum - self._template)
        self._power += self._learning_rate * (_compute_power(spectrum) - self._power)
        self._update_count += 1
        if self._update_count % _TRAINING_PERIOD == 0:
            self._run_admm_iteration()

    def _make_desired_response(self, mean_side: float) -> np.ndarray:
        (y, x), (center_x, center_y) = np.indices(self._shape), self.center_cell
        distance = np.hypot(x - center_x, y - center_y) * self.pitch / mean_side
        return np.exp(-0.5 * (distance / _RESPONSE_SIGMA) ** 2).astype(np.float32)

    def _make_support(self, size: Size) -> np.ndarray:
        """Return the filter's spatial mask, which falls to zero over one cell at its border."""
        masks = []
        for index, count, length in zip(
            np.indices(self._shape), self._shape, size[::-1], strict=True
        ):
            # The filter is convolved with the window, so its center wraps around the grid's corner.
            lag = np.abs((index + (count - 1) / 2 - count // 2 + count / 2) % count - count / 2)
            masks.append(np.clip(_SUPPORT_FACTOR * length / self.pitch / 2 + 0.5 - lag, 0, 1))
        mask_y, mask_x = masks
        return (0.98 * mask_x * mask_y).astype(np.float32)

    def _get_centered_spectrum(self, frame: Frame, warp: Warp) -> np.ndarray:
        """A phase shift of the cached search window costs far less than new features."""
        if cached := self._cache.get_entry(frame):
            dx, dy = (offset / self.pitch for offset in cached.warp.offset_to(warp))
            if math.hypot(dx, dy) < _CELLS_PER_SIDE / 4:
                ramp_x, ramp_y = self._phase_ramps
                return cached.features * (np.exp(ramp_x * dx) * np.exp(ramp_y * dy))
        return self._compute_spectrum(frame, warp)

    def _compute_spectrum(self, frame: Frame, warp: Warp) -> np.ndarray:
        return self._dft.transform(self._sampler.sample_features(frame, warp))

    def _run_admm_iteration(self) -> None:
        """Approach the least-squares filter that is zero outside `_support`.

        With template T, desired response Y, power P, penalty ρ, filter H and scaled dual U:
        G = (conj(T)·Y + ρ(H - U)) / (P + ρ);  H = DFT(support · IDFT(G + U));  U = G + U - H.
        """
        template = self._initial_template_term + (1 - INITIAL_MODEL_WEIGHT) * self._template
        power = self._initial_power_term + (1 - INITIAL_MODEL_WEIGHT) * self._power
        penalty = _ADMM_PENALTY * self._support.size
        denominator = _CHANNEL_POWER_WEIGHT * len(power) * power + (
            (1 - _CHANNEL_POWER_WEIGHT) * power.sum(axis=0) + penalty
        )
        unmasked = template.conj() * self._desired_spectrum + penalty * (self._filter - self._dual)
        unmasked *= 1 / denominator
        unmasked += self._dual
        self._filter = self._dft.transform(self._dft.inverse_transform(unmasked) * self._support)
        self._dual = unmasked - self._filter
