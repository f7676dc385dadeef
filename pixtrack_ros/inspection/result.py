"""The features of one inspected piece, and their verdicts."""

import math
from collections.abc import Callable, Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.drawing import Drawing

COVERAGE_FACTOR = 2.0
"""Sigmas by which a value must be inside its tolerance to pass: ISO 14253-1's guard band."""
CLIPPED_MESSAGE = "the exposure is clipped, which moves edges: shorten it"


class Verdict(Enum):
    PASSED = ""
    OUT_OF_TOLERANCE = "out of tolerance"
    UNCERTAIN = "too uncertain to decide"
    MISSHAPEN = "the hole's edge is out of tolerance"
    MISSING = "the hole is missing"
    EXTRA = "the piece has holes that the nominal lacks"
    NOT_FOUND = "the piece was not found"


class Feature(NamedTuple):
    """Lengths are in meters. A count has no tolerance."""

    name: str
    nominal: float
    tolerance: float = 0.0
    measured: float = math.nan
    sigma: float = math.nan
    verdict: Verdict = Verdict.NOT_FOUND
    is_clipped: bool = False

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASSED

    def format_values(self) -> dict[str, str]:
        """Return millimeters, or counts. A value that was not measured is empty."""
        values = self.nominal, self.measured, self.sigma, self.tolerance
        factor, digits = (1000, 6) if self.tolerance else (1, 0)
        texts = (
            "" if math.isnan(value) else f"{round(factor * value, digits) + 0.0:.{digits}f}"
            for value in values
        )
        return dict(
            zip(("nominal_mm", "measured_mm", "sigma_mm", "tolerance_mm"), texts, strict=True)
        )

    def judge_value(self, measured: float, sigma: float, is_clipped: bool) -> "Feature":
        margin = self.tolerance - abs(measured - self.nominal)
        verdict = Verdict.PASSED
        if not margin >= COVERAGE_FACTOR * sigma:
            is_outside = margin < -COVERAGE_FACTOR * sigma
            verdict = Verdict.OUT_OF_TOLERANCE if is_outside else Verdict.UNCERTAIN
        return Feature(*self[:3], measured, sigma, verdict, bool(is_clipped))

    def format_failure(self) -> str:
        if math.isnan(self.measured):
            return f"{self.name.partition('.')[0]} is missing"
        if not self.tolerance:
            return f"{self.name} is {self.measured:g}"
        deviation, sigma = 1000 * (self.measured - self.nominal), 1000 * self.sigma
        return f"{self.name} {deviation:+.3f} mm (sigma {sigma:.3f}): {self.verdict.value}"


def format_failures(features: Iterable[Feature]) -> list[str]:
    """A missing hole is listed once."""
    return list(dict.fromkeys(feature.format_failure() for feature in features))


class Trace(NamedTuple):
    """A contour for the overlay. Points are complex, in the drawing's frame."""

    name: str
    """The prefix of its features, or `extra_holes`."""
    points: np.ndarray
    """The nominal position of each measured point."""
    deviations: np.ndarray


class Inspection(NamedTuple):
    features: list[Feature]
    problem: str = ""
    """Why the piece was not found."""
    traces: tuple[Trace, ...] = ()
    locate_drawing: Callable[[], Drawing] | None = None
    """Returns the nominal with its placement in the inspected image, which few callers need."""

    @property
    def passed(self) -> bool:
        return all(feature.passed for feature in self.features)

    @property
    def is_clipped(self) -> bool:
        return any(feature.is_clipped for feature in self.features)

    def explain_feature(self, feature: Feature) -> str:
        reason = self.problem if feature.name == "found" else feature.verdict.value
        return "; ".join(filter(None, [reason, CLIPPED_MESSAGE * feature.is_clipped]))

    def format_summary(self, max_failure_count: int = 6) -> str:
        failures = format_failures(feature for feature in self.features if not feature.passed)
        if self.problem:
            failures = [f"{Verdict.NOT_FOUND.value}: {self.problem}"]
        if (omitted_count := len(failures) - max_failure_count) > 0:
            failures[max_failure_count:] = [f"{omitted_count} more"]
        summary = f"failed: {'; '.join(failures)}" if failures else "passed"
        return f"{summary} ({CLIPPED_MESSAGE})" if self.is_clipped else summary
