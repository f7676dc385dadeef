"""The amplitude spectrum of a planar motion, from samples with gaps or uneven times.

An FFT of the samples, rounded to a regular grid, proposes peaks. Each is then fitted as a sinusoid
at the true times and subtracted, as in CLEAN (Roberts, Lehár and Dreher, 1987). This also removes
the sidelobes that periodic gaps produce.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, optimize

_MIN_SAMPLE_COUNT = 16
_MIN_COVERAGE = 0.1  # The fraction of sample periods that have a sample.
_ZERO_PADDING_FACTOR = 2
_MAX_PEAK_COUNT = 5
_MIN_CYCLE_COUNT = 2
_MIN_PEAK_TO_MEDIAN = 5.0  # Noise reaches this multiple of the local median in 1 of 3e7 bins.
_MIN_PEAK_FRACTION = 0.01  # Of the strongest peak.
_MIN_AMPLITUDE = 1e-9  # Anything smaller is rounding error.
_REFIT_ROUND_COUNT = 3


class Peak(NamedTuple):
    frequency: float
    phasors: np.ndarray
    """For x and y: each moves as Re(phasor · exp(2πi · frequency · t))."""

    @property
    def amplitude(self) -> float:
        """The semi-major axis of the motion's ellipse: sqrt((p^H p + |p^T p|) / 2)."""
        return math.sqrt(
            (np.vdot(self.phasors, self.phasors).real + abs(self.phasors @ self.phasors)) / 2
        )

    def evaluate_sinusoid(self, times: np.ndarray) -> np.ndarray:
        """Return x and y, of shape (2, n)."""
        return (self.phasors[:, None] * np.exp(2j * np.pi * self.frequency * times)).real


class Spectrum(NamedTuple):
    frequencies: np.ndarray
    amplitudes: np.ndarray
    """Shape (2, n): x and y."""
    peaks: list[Peak]
    """Strongest first."""


def compute_spectrum(times: np.ndarray, points: np.ndarray) -> Spectrum | None:
    """`points` are x + iy, or NaN. Return None if too few are finite."""
    times, points = times[np.isfinite(points)], points[np.isfinite(points)]
    if len(times) < _MIN_SAMPLE_COUNT:
        return None
    period, duration = float(np.median(np.diff(times))), times[-1] - times[0]
    if len(times) * period < _MIN_COVERAGE * duration:
        return None
    grid = _FourierGrid(times, period)
    residual = _remove_trend(times, np.array([points.real, points.imag]))
    initial_magnitudes = magnitudes = grid.compute_magnitudes(times, residual)
    is_eligible = grid.frequencies >= _MIN_CYCLE_COUNT / duration
    fit_peak = functools.partial(_fit_peak, times, grid.compute_window(times), 0.6 / duration)
    peaks: list[Peak] = []
    used_bins = [int(initial_magnitudes[~is_eligible].argmax())]  # Drift has a wide peak too.
    while len(peaks) < _MAX_PEAK_COUNT:
        min_amplitude = _MIN_PEAK_FRACTION * peaks[0].amplitude if peaks else _MIN_AMPLITUDE
        # The remainder of a wide peak, such as a damped vibration's, is not a new peak.
        new_bins = [
            index
            for index in _find_peak_bins(magnitudes, is_eligible & (magnitudes > min_amplitude))
            if all(_has_valley(initial_magnitudes, index, used_bin) for used_bin in used_bins)
        ]
        if not new_bins:
            break
        used_bins.append(new_bins[0])
        peaks.append(Peak(grid.frequencies[new_bins[0]], np.zeros(2)))
        # Gaps couple the peaks, so all are refitted.
        for index in _REFIT_ROUND_COUNT * list(reversed(range(len(peaks)))):
            residual = residual + peaks[index].evaluate_sinusoid(times)
            peaks[index] = fit_peak(residual, peaks[index].frequency)
            residual = _remove_trend(times, residual - peaks[index].evaluate_sinusoid(times))
        magnitudes = grid.compute_magnitudes(times, residual)
    # Restore the peaks on a grid without gaps, so that they have no sidelobes.
    even_times = np.linspace(times[0], times[-1], round(duration / period) + 1)
    restored = sum_sinusoids(peaks, even_times)
    amplitudes = abs(grid.compute_fft(times, residual) + grid.compute_fft(even_times, restored))
    return Spectrum(grid.frequencies, amplitudes, sorted(peaks, key=lambda peak: -peak.amplitude))


def sum_sinusoids(peaks: list[Peak], times: np.ndarray) -> np.ndarray:
    """Return x and y, of shape (2, n)."""
    return sum((peak.evaluate_sinusoid(times) for peak in peaks), np.zeros((2, len(times))))


class _FourierGrid:
    def __init__(self, times: np.ndarray, period: float) -> None:
        self._start_time, self._duration = times[0], times[-1] - times[0]
        # Oversampled four times, so that rounding an uneven time to the grid changes it little.
        self._spacing = self._duration / round(self._duration / period) / 4
        point_count = round(self._duration / self._spacing)
        self._fft_length = fft.next_fast_len(_ZERO_PADDING_FACTOR * point_count, True)
        self.frequencies = fft.rfftfreq(self._fft_length, self._spacing)[: self._fft_length // 8]

    def compute_window(self, times: np.ndarray) -> np.ndarray:
        """Return the Hann window."""
        return np.sin(np.pi * (times - self._start_time) / self._duration) ** 2

    def compute_fft(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Transform each row of `values`, scaled so that a sinusoid's peak is its amplitude."""
        indices = np.rint((times - self._start_time) / self._spacing).astype(int)
        weights = self.compute_window(times)
        rows = (np.bincount(indices, weights * row, self._fft_length) for row in values)
        spectra = np.array([fft.rfft(row)[: len(self.frequencies)] for row in rows])
        return spectra * 2 / weights.sum()

    def compute_magnitudes(self, times: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.compute_fft(times, values), axis=0)


def _find_peak_bins(magnitudes: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
    """Return the local maxima that exceed the noise floor, strongest first."""
    is_maximum = magnitudes == ndimage.maximum_filter1d(magnitudes, 3)
    medians = ndimage.median_filter(magnitudes, 50 * _ZERO_PADDING_FACTOR + 1, mode="reflect")
    bins = np.flatnonzero(is_maximum & is_eligible & (magnitudes > _MIN_PEAK_TO_MEDIAN * medians))
    return bins[np.argsort(-magnitudes[bins])]


def _has_valley(magnitudes: np.ndarray, peak_bin: int, other_bin: int) -> bool:
    """Whether the magnitude falls below half of that at `peak_bin` between the two bins."""
    low, high = sorted((peak_bin, other_bin))
    return bool(magnitudes[low : high + 1].min() < magnitudes[peak_bin] / 2)


def _remove_trend(times: np.ndarray, values: np.ndarray) -> np.ndarray:
    slopes, intercepts = np.polyfit(times, values.T, 1)
    return values - slopes[:, None] * times - intercepts[:, None]


def _fit_peak(
    times: np.ndarray,
    weights: np.ndarray,
    search_radius: float,
    values: np.ndarray,
    initial_frequency: float,
) -> Peak:
    """Fit a sinusoid plus a line by weighted least squares, within `search_radius` in frequency."""

    def solve_coefficients(frequency: float) -> tuple[np.ndarray, float]:
        """Return the coefficients and the explained sum of squares."""
        phases = 2 * np.pi * frequency * times
        ramp = times * search_radius  # Scaled to about 1, for the condition number.
        design = np.array([np.cos(phases), -np.sin(phases), np.ones(len(times)), ramp])
        projections = (design * weights) @ values.T
        coefficients = np.linalg.lstsq((design * weights) @ design.T, projections, rcond=1e-4)[0]
        return coefficients, float(np.vdot(coefficients, projections))

    result = optimize.minimize_scalar(
        lambda shift: -solve_coefficients(initial_frequency + shift * search_radius)[1],
        bounds=(-1, 1),
        method="bounded",
    )
    frequency = initial_frequency + result.x * search_radius
    coefficients = solve_coefficients(frequency)[0]
    return Peak(float(frequency), coefficients[0] + 1j * coefficients[1])
