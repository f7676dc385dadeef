"""Formats the scores of `pixtrack eval` as a table, as JSON and as plots."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pixtrack_ros.offline.evaluation.scoring import (
    ERROR_THRESHOLDS,
    OVERLAP_THRESHOLDS,
    PRECISION_RADIUS,
)
from pixtrack_ros.tracking.settings import TrackerSettings


class Scores(NamedTuple):
    success_curve: np.ndarray
    precision_curve: np.ndarray

    @property
    def metrics(self) -> dict[str, float]:
        return {
            "auc": float(self.success_curve.mean()),
            "precision": float(np.interp(PRECISION_RADIUS, ERROR_THRESHOLDS, self.precision_curve)),
            "success": float(np.interp(0.5, OVERLAP_THRESHOLDS, self.success_curve)),
        }


@dataclass(frozen=True)
class Scoreboard:
    runs: dict[TrackerSettings, dict[str, Scores]]
    """For each tracker, its scores by sequence name."""

    def to_json(self) -> dict[str, Any]:
        """Return the first tracker's metrics, and those of every tracker under `runs`."""
        runs = [
            {"algorithm": tracker.algorithm, "preset": tracker.preset}
            | _average_scores(run).metrics
            | {"sequences": {name: scores.metrics for name, scores in run.items()}}
            for tracker, run in self.runs.items()
        ]
        return {**runs[0], "runs": runs}

    def format_table(self) -> str:
        runs = list(self.runs.values())
        rows = [
            ["", *map(_format_label, self.runs)],
            ["sequence", *["AUC    precision"] * len(runs)],
            *([name, *(_format_scores(run[name]) for run in runs)] for name in runs[0]),
            ["mean", *(_format_scores(_average_scores(run)) for run in runs)],
        ]
        widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
        return "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def save_plots(self, path: Path) -> None:
        from matplotlib.figure import Figure  # Slow to import.

        figure = Figure(figsize=(11, 4.5), constrained_layout=True)
        success_axes, precision_axes = figure.subplots(1, 2)
        for tracker, run in self.runs.items():
            mean, name = _average_scores(run), _format_label(tracker)
            labels = [f"{name} [{mean.metrics[key]:.3f}]" for key in ("auc", "precision")]
            success_axes.plot(OVERLAP_THRESHOLDS, mean.success_curve, label=labels[0])
            precision_axes.plot(ERROR_THRESHOLDS, mean.precision_curve, label=labels[1])
        success_axes.set(title="Success [AUC]", xlabel="overlap threshold")
        precision_axes.set(
            title=f"Precision [at {PRECISION_RADIUS} px]", xlabel="center error threshold (px)"
        )
        for axes in (success_axes, precision_axes):
            axes.set(ylabel="fraction of frames", ylim=(0, 1.02))
            axes.margins(x=0)
            axes.grid(alpha=0.3)
            axes.legend()
        figure.savefig(path, dpi=130)


def _average_scores(run: dict[str, Scores]) -> Scores:
    return Scores(*(np.mean(curves, axis=0) for curves in zip(*run.values(), strict=True)))


def _format_scores(scores: Scores) -> str:
    return "{auc:.3f}  {precision:.3f}".format(**scores.metrics)


def _format_label(tracker: TrackerSettings) -> str:
    return f"{tracker.algorithm} {tracker.preset}".removesuffix(" default")
