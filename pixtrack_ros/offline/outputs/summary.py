"""The text summary of a run."""

import math
from collections import Counter

from pixtrack_ros.offline.replay import MeasuredFrame
from pixtrack_ros.station.freeze import FROZEN_MESSAGE
from pixtrack_ros.station.station import Measurement
from pixtrack_ros.tracking.estimate import State


class Summary:
    def __init__(self, target_count: int) -> None:
        self._targets = [_TargetSummary() for _ in range(target_count)]

    def add_frame(self, measured: MeasuredFrame) -> None:
        for target, measurement in zip(self._targets, measured.measurements, strict=True):
            target.add_measurement(measured.frame_index, measurement)

    def format_lines(self) -> list[str]:
        if len(self._targets) == 1:
            return self._targets[0].format_lines()
        return [
            f"target {index}: {'; '.join(target.format_lines())}"
            for index, target in enumerate(self._targets)
        ]


class _TargetSummary:
    def __init__(self) -> None:
        self._state_counts: Counter[State] = Counter()
        self._problem_counts: Counter[str] = Counter()
        self._refined_count = self._aligned_count = self._offset_count = 0
        self._ambiguous_count = 0
        self._last_tracked: tuple[int, Measurement] | None = None

    def add_measurement(self, frame_index: int, measurement: Measurement) -> None:
        estimate = measurement.estimate
        self._state_counts[estimate.state] += 1
        self._refined_count += estimate.refined
        if estimate.state == State.TRACKING:
            self._last_tracked = frame_index, measurement
        self._ambiguous_count += bool(measurement.pose and measurement.pose.is_ambiguous)
        self._offset_count += measurement.offset is not None
        self._aligned_count += measurement.aligned
        if problem := FROZEN_MESSAGE if measurement.is_frozen else measurement.problem:
            self._problem_counts[problem] += 1

    def format_lines(self) -> list[str]:
        states = ", ".join(f"{count} {state}" for state, count in self._state_counts.most_common())
        lines = [f"{self._state_counts.total()} frames: {states}; {self._refined_count} refined"]
        if self._last_tracked is not None:
            frame_index, measurement = self._last_tracked
            estimate, pose = measurement.estimate, measurement.pose
            x, y = estimate.center
            lines.append(
                f"last seen in frame {frame_index} at {x:.3f}, {y:.3f} px, "
                f"scale {estimate.scale:.4f}, angle {math.degrees(estimate.angle):.3f} deg"
            )
            if pose and pose.tilt_status == "measured":
                lines[-1] += ", tilt {:.3f}, {:.3f} deg".format(
                    *map(math.degrees, pose.rotation[:2])
                )
        if self._ambiguous_count:
            lines.append(f"in {self._ambiguous_count} frames, the tilt is ambiguous")
        if self._offset_count:
            lines.append(f"{self._offset_count} with an offset; {self._aligned_count} aligned")
        lines += [f"in {count} frames, {text}" for text, count in self._problem_counts.items()]
        return lines
