"""Collects the contents of the HTML report. `templates/report.html` has its layout and text."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from pixtrack_ros.offline.outputs import plots
from pixtrack_ros.offline.outputs.debug_video import DebugRenderer
from pixtrack_ros.offline.outputs.html import save_page
from pixtrack_ros.offline.outputs.results import Results
from pixtrack_ros.offline.outputs.summary import Summary
from pixtrack_ros.offline.replay import MeasuredFrame, Replay
from pixtrack_ros.tracking.estimate import State

_MAX_SAMPLED_IMAGE_COUNT = 6
_MAX_GAP_IMAGE_COUNT = 3
_MAX_LISTED_GAP_COUNT = 100
_UNIT_SYMBOLS = {"deg": "°", "percent": "%"}


class _Gap(NamedTuple):
    """Consecutive frames in which a target was not tracked."""

    target_index: int
    first_frame: int
    last_frame: int
    reason: str


class Report:
    """Stores a few annotated frames and the tracking gaps while a run is in progress."""

    def __init__(self, replay: Replay) -> None:
        self._replay, self._renderer = replay, DebugRenderer(replay)
        self._gaps: list[_Gap] = []
        self._latest_gap_indices: dict[int, int] = {}
        """Indices into `_gaps`, by target index."""
        self._jpegs: dict[int, bytes] = {}
        """By frame index."""
        last_frame = max(replay.recording.frame_count - 1, 0)
        sampled_frames = np.linspace(0, last_frame, _MAX_SAMPLED_IMAGE_COUNT)
        self._frames_to_draw = set(sampled_frames.astype(int).tolist())

    def add_frame(self, measured: MeasuredFrame) -> None:
        for target_index, measurement in enumerate(measured.measurements):
            if measurement.estimate.state != State.TRACKING:
                self._record_gap(target_index, measured.frame_index, measurement.estimate.reason)
        self._renderer.extend_trail(measured)
        if measured.frame_index in self._frames_to_draw:
            image = self._renderer.draw_frame(measured)
            self._jpegs[measured.frame_index] = cv2.imencode(".jpg", image)[1].tobytes()

    def save_html(self, path: Path, summary: Summary, results: Results) -> None:
        save_page(
            path,
            "report.html",
            source=self._replay.recording.path,
            recording=self._replay.recording,
            summary_lines=summary.format_lines(),
            series=results.series,
            notes=results.format_notes(),
            metrics=results.metrics,
            spectra=results.spectra,
            gaps=self._gaps[:_MAX_LISTED_GAP_COUNT],
            gap_count=len(self._gaps),
            jpegs=self._jpegs,
            settings=self._collect_settings(),
            plots=plots,
            format_statistics=_format_statistics,
            format_peak=_format_peak,
        )

    def _record_gap(self, target_index: int, frame_index: int, reason: str) -> None:
        gap_index = self._latest_gap_indices.get(target_index)
        if gap_index is not None and self._gaps[gap_index].last_frame == frame_index - 1:
            self._gaps[gap_index] = self._gaps[gap_index]._replace(last_frame=frame_index)
            return
        self._latest_gap_indices[target_index] = len(self._gaps)
        self._gaps.append(_Gap(target_index, frame_index, frame_index, reason))
        if len(self._gaps) <= _MAX_GAP_IMAGE_COUNT:
            self._frames_to_draw.add(frame_index)

    def _collect_settings(self) -> dict[str, object]:
        replay, settings = self._replay, self._replay.settings
        values: dict[str, object] = {"topic": replay.recording.topic}
        for group in (settings.tracker, settings.input, settings.geometry):
            values |= dataclasses.asdict(group)
        values |= {f"box {index}": box for index, box in enumerate(replay.extra_boxes, start=1)}
        if replay.goal:
            values |= dataclasses.asdict(settings.alignment) | {"goal": tuple(replay.goal)}
        values["calibration"] = replay.calibration_file
        return {name: value for name, value in values.items() if value not in ("", None)}


def _format_statistics(metrics: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Yield a label and cells for each quantity of a target or a pair."""
    quantities = {
        tuple(key.rsplit("_", 1)): value
        for key, value in metrics.items()
        if isinstance(value, dict)
    }
    for (name, unit), statistics in quantities.items():
        # Rows of one unit get the same number of decimals.
        max_std = max(other["std"] or 0 for key, other in quantities.items() if key[1] == unit)
        cells = _format_numbers(list(statistics.values()), max_std or 0.1)
        yield f"{name} ({_UNIT_SYMBOLS.get(unit, unit)})", cells


def _format_peak(peak: Mapping[str, Any]) -> list[str]:
    frequency, *amplitudes = peak.values()
    return [f"{frequency:#.5g}", *_format_numbers(amplitudes, amplitudes[0] / 10)]


def _format_numbers(values: Sequence[float | None], reference: float) -> list[str]:
    """Round to the third significant digit of `reference`. Adding 0.0 removes a negative zero."""
    decimals = min(max(2 - math.floor(math.log10(reference)), 0), 6)
    return [
        "–" if value is None else f"{round(value, decimals) + 0.0:.{decimals}f}" for value in values
    ]
