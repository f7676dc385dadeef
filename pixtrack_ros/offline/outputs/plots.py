"""The report's plots, encoded as PNG."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from pixtrack_ros.offline.evaluation.series import RunSeries, TargetSeries
from pixtrack_ros.offline.evaluation.spectrum import Peak, Spectrum

_CurvesByLabel = dict[str, Sequence[np.ndarray]]
_MAX_MARKER_COUNT = 300  # More markers would hide the curve.
_DETAIL_CYCLE_COUNT = 6
_GAP_COLOR = "#f6d5d5"


def plot_motion(series: RunSeries) -> bytes:
    targets, unit = series.targets, series.unit
    displacements = [target.axis_displacements for target in targets]
    tilt_panels: _CurvesByLabel = {
        f"tilt_{axis} (°)": [target.tilts[index] for target in targets]
        for index, axis in enumerate("xy")
        if any(target.has_tilt for target in targets)
    }
    panels: _CurvesByLabel = {
        f"dx ({unit})": [dx for dx, _ in displacements],
        f"dy ({unit})": [dy for _, dy in displacements],
        "angle (°)": [target.angles for target in targets],
        **tilt_panels,
        "scale": [target.scales for target in targets],
        "score": [target.scores for target in targets],
    }
    curve_names = [f"target {index}" for index in range(len(targets))]
    heights = (3, 3, *[2] * (len(panels) - 3), 1)
    figure = _plot_time_series(series, panels, curve_names, heights)
    figure.axes[-1].set_ylim(-0.05, 1.05)
    return _encode_png(figure)


def plot_pairs(series: RunSeries) -> bytes:
    panels: _CurvesByLabel = {
        "strain (%)": [pair.strains for pair in series.pairs],
        f"distance ({series.unit})": [pair.distances for pair in series.pairs],
        "angle (°)": [pair.angles for pair in series.pairs],
    }
    curve_names = ["{} to {}".format(*pair.target_indices) for pair in series.pairs]
    return _encode_png(_plot_time_series(series, panels, curve_names, (3, 2, 2)))


def plot_spectrum(series: RunSeries, target: TargetSeries, spectrum: Spectrum) -> bytes:
    """Plot the spectrum, and beside it the first cycles of its strongest peak."""
    figure = Figure(figsize=(10, 3), constrained_layout=True)
    grid = figure.add_gridspec(1, 3)
    axes = figure.add_subplot(grid[0, :2] if spectrum.peaks else grid[0, :])
    amplitudes = spectrum.amplitudes + 1e-12  # The logarithmic scale cannot show zero.
    for name, row in zip("xy", amplitudes, strict=True):
        axes.semilogy(spectrum.frequencies[1:], row[1:], linewidth=0.8, label=name)
    for peak in spectrum.peaks:
        point = peak.frequency, abs(peak.phasors).max()
        axes.annotate(f"{point[0]:.4g}", point, (0, 3), textcoords="offset points", ha="center")
    low, high = np.percentile(amplitudes, (5, 100))
    axes.set(xlabel="Hz" if series.is_timed else "cycles per frame", xlim=0)
    axes.set(ylabel=f"amplitude ({series.unit})", ylim=(low / 2, high * 4))
    axes.legend(loc="upper right", ncol=2)
    axes.grid(alpha=0.3)
    if spectrum.peaks:
        _plot_first_cycles(figure.add_subplot(grid[0, 2]), series, target, spectrum.peaks[0])
    return _encode_png(figure)


def _plot_first_cycles(axes: Any, series: RunSeries, target: TargetSeries, peak: Peak) -> None:
    displacements = target.displacements
    axis_index = int(abs(peak.phasors).argmax())
    values = (displacements.real, displacements.imag)[axis_index]
    is_measured = np.isfinite(displacements)
    elapsed = series.times - series.times[is_measured.argmax()]
    is_shown = is_measured & (elapsed < _DETAIL_CYCLE_COUNT / peak.frequency)
    color = f"C{axis_index}"
    axes.plot(series.times[is_shown], values[is_shown], ".-", color=color, lw=0.5, markersize=4)
    axes.set(xlabel=_get_time_label(series), ylabel=f"d{'xy'[axis_index]} ({series.unit})")
    axes.grid(alpha=0.3)


def _plot_time_series(
    series: RunSeries, panels: _CurvesByLabel, curve_names: list[str], heights: Sequence[int]
) -> Figure:
    """Stack one panel for each label. NaN in the first panel is shaded as a gap in all."""
    figure = Figure(figsize=(10, 0.72 * sum(heights) + 0.5), constrained_layout=True)
    column: Any = figure.subplots(len(panels), sharex=True, gridspec_kw={"height_ratios": heights})
    times, is_gap = series.times, np.isnan(next(iter(panels.values()))).any(axis=0)
    for axes, (label, curves) in zip(column, panels.items(), strict=True):
        for name, curve in zip(curve_names, curves, strict=True):
            # A sample between two gaps has no line segment, so it always needs a marker.
            is_isolated = np.isnan(np.roll(curve, 1)) & np.isnan(np.roll(curve, -1))
            has_marker = (is_isolated | (len(times) <= _MAX_MARKER_COUNT)).tolist()
            axes.plot(times, curve, ".-", markevery=has_marker, lw=0.8, markersize=3, label=name)
        if is_gap.any():
            transform = axes.get_xaxis_transform()
            axes.fill_between(
                times, is_gap, step="mid", transform=transform, color=_GAP_COLOR, lw=0
            )
        axes.set_ylabel(label)
        axes.ticklabel_format(useOffset=False)
        axes.grid(alpha=0.3)
    column[-1].set_xlabel(_get_time_label(series) + ("; red: not measured" if is_gap.any() else ""))
    if len(curve_names) > 1:
        column[0].legend(ncol=7, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return figure


def _get_time_label(series: RunSeries) -> str:
    return "seconds" if series.is_timed else "frame"


def _encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()
