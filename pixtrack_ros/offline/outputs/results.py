"""The metrology results of a run, which the report and `--json` both show."""

from typing import Any

import numpy as np

from pixtrack_ros.offline.evaluation.series import PairSeries, RunSeries, TargetSeries
from pixtrack_ros.offline.evaluation.spectrum import Peak, compute_spectrum, sum_sinusoids

Statistics = dict[str, float | None]


class Results:
    def __init__(self, series: RunSeries) -> None:
        self.series = series
        self.spectra = [compute_spectrum(series.times, target.points) for target in series.targets]
        self.metrics: dict[str, Any] = {
            "frames": len(series.times),
            "times_assumed": not series.is_timed,
            "duration_s": float(series.times[-1]) if series.is_timed else None,
            "unit": series.unit,
            "targets": [self._summarize_target(index) for index in range(len(series.targets))],
            "pairs": [self._summarize_pair(pair) for pair in series.pairs],
        }
        """The keys are documented in docs/metrology.md."""

    def format_notes(self) -> list[str]:
        """Return what a reader of the statistics must know."""
        notes = [
            f"the statistics of target {target['target']} leave out {target['left_out']} of "
            f"{self.metrics['frames']} frames, which may be those that differ most"
            for target in self.metrics["targets"]
            if target["left_out"]
        ]
        if self.series.pairs:
            notes.append(
                f"distance_{self.series.unit} is between the centers of the boxes as they were "
                "drawn; pixtrack inspect measures between a part's holes"
            )
        return notes

    def _summarize_target(self, target_index: int) -> dict[str, Any]:
        times, unit = self.series.times, self.series.unit
        target, spectrum = self.series.targets[target_index], self.spectra[target_index]
        peaks = spectrum.peaks if spectrum else []
        periodic_x, periodic_y = sum_sinusoids(peaks, times)
        dx, dy = target.axis_displacements
        tilt_statistics = {
            f"tilt_{axis}_deg": _compute_statistics(times, tilts)
            for axis, tilts in zip("xy", target.tilts, strict=True)
            if target.has_tilt
        }
        return {
            "target": target_index,
            **_count_frames(target.displacements),
            "refined": target.is_refined,
            f"dx_{unit}": _compute_statistics(times, dx, periodic_x),
            f"dy_{unit}": _compute_statistics(times, dy, periodic_y),
            "angle_deg": _compute_statistics(times, target.angles),
            **tilt_statistics,
            "peaks": [self._summarize_peak(peak, target) for peak in peaks],
        }

    def _summarize_peak(self, peak: Peak, target: TargetSeries) -> dict[str, float | None]:
        unit = self.series.unit
        x_amplitude, y_amplitude = abs(peak.phasors).tolist()
        return {
            "frequency_hz" if self.series.is_timed else "cycles_per_frame": peak.frequency,
            f"amplitude_{unit}": peak.amplitude,
            f"amplitude_x_{unit}": x_amplitude if target.has_axes[0] else None,
            f"amplitude_y_{unit}": y_amplitude if target.has_axes[1] else None,
        }

    def _summarize_pair(self, pair: PairSeries) -> dict[str, Any]:
        times = self.series.times
        return {
            "targets": list(pair.target_indices),
            "between": "box centers",
            **_count_frames(pair.distances),
            f"distance_{self.series.unit}": _compute_statistics(times, pair.distances),
            "strain_percent": _compute_statistics(times, pair.strains),
            "angle_deg": _compute_statistics(times, pair.angles),
        }


def _count_frames(values: np.ndarray) -> dict[str, int]:
    measured_count = int(np.isfinite(values).sum())
    return {"measured": measured_count, "left_out": len(values) - measured_count}


def _compute_statistics(
    times: np.ndarray, values: np.ndarray, periodic_part: np.ndarray | float = 0.0
) -> Statistics:
    """`periodic_part` is excluded from the drift, which a partial cycle would bias."""
    is_measured = np.isfinite(values)
    statistics: Statistics = dict.fromkeys(("mean", "std", "peak_to_peak", "drift", "last"))
    times, samples = times[is_measured], values[is_measured]
    if len(samples):
        statistics |= {"mean": float(samples.mean()), "last": float(samples[-1])}
    if len(samples) > 1:
        statistics |= {"std": float(samples.std(ddof=1)), "peak_to_peak": float(np.ptp(samples))}
        normalized_times = (times - times[0]) / (times[-1] - times[0])
        aperiodic_samples = (values - periodic_part)[is_measured]
        statistics["drift"] = float(np.polyfit(normalized_times, aperiodic_samples, 1)[0])
    return statistics
