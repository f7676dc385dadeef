"""Collects the report of `pixtrack inspect`. `templates/inspection.html` has its layout."""

import math
from array import array
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pixtrack_ros.inspection.overlay import draw_inspection
from pixtrack_ros.inspection.result import Feature, Inspection
from pixtrack_ros.offline.outputs.html import save_page
from pixtrack_ros.tracking.image.frame import Frame

_MAX_IMAGE_COUNTS = {True: 6, False: 50}  # By whether the piece passed.
_IMAGE_WIDTH = 960


class _Piece(NamedTuple):
    name: str
    inspection: Inspection
    jpeg: bytes


class InspectionReport:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._pieces: list[_Piece] = []
        self._features: list[Feature] = []
        self._values: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._piece_counts: Counter[bool] = Counter()
        self._failure_counts: Counter[str] = Counter()

    def add_inspection(self, name: str, frame: Frame, inspection: Inspection) -> None:
        self._features, passed = inspection.features, inspection.passed
        for feature in inspection.features:
            self._failure_counts[feature.name] += not feature.passed
            if math.isfinite(feature.measured):
                self._values[feature.name].append(feature.measured)
        self._piece_counts[passed] += 1
        if self._piece_counts[passed] <= _MAX_IMAGE_COUNTS[passed]:
            jpeg = cv2.imencode(".jpg", draw_inspection(frame, inspection, _IMAGE_WIDTH))[1]
            self._pieces.append(_Piece(name, inspection._replace(traces=()), jpeg.tobytes()))

    def save_html(self, path: Path) -> None:
        save_page(
            path,
            "inspection.html",
            source=self._source,
            piece_counts=self._piece_counts,
            pieces=sorted(self._pieces, key=lambda piece: piece.inspection.passed),
            rows=list(map(self._format_row, self._features)),
            format_value=_format_value,
        )

    def _format_row(self, feature: Feature) -> list[object]:
        values = np.array(self._values[feature.name])
        mean = float(values.mean()) if len(values) else math.nan
        std = float(values.std(ddof=1)) if len(values) > 1 else math.nan
        indices = compute_capability(feature, mean, std)
        lengths = feature.nominal, feature.tolerance or math.nan, mean, std
        return [
            feature.name,
            *(_format_value(feature, value) for value in lengths),
            *("–" if math.isnan(index) else f"{index:.2f}" for index in indices),
            len(values),
            self._failure_counts[feature.name],
        ]


def compute_capability(feature: Feature, mean: float, std: float) -> tuple[float, float]:
    """Return Cg = 0.2·T / 6s and Cgk = (0.1·T − |mean − nominal|) / 3s, as in a type-1 study."""
    if not (feature.tolerance and std > 0):
        return math.nan, math.nan
    span = feature.tolerance * (1 if feature.name.endswith(".deviation") else 2)
    return 0.2 * span / (6 * std), (0.1 * span - abs(mean - feature.nominal)) / (3 * std)


def _format_value(feature: Feature, value: float) -> str:
    if math.isnan(value):
        return "–"
    return f"{round(1000 * value, 4) + 0.0:.4f}" if feature.tolerance else f"{value:.3g}"
