"""Count received and dropped frames, and report invalid stamps."""

import statistics
from collections import deque

from pixtrack_ros.tracking.timeline import TimeStep

_PERIOD_SAMPLE_COUNT = 32


class FrameLog:
    def __init__(self, now: float, is_periodic: bool = True) -> None:
        self._summary_time, self._is_periodic = now, is_periodic
        self.received_count = self.dropped_count = 0
        self._sequence_number: int | None = None
        self._stamp_deltas: deque[float] = deque(maxlen=_PERIOD_SAMPLE_COUNT)
        self._latencies: list[float] = []
        self._max_stamp_delta = 0.0
        self._reported_drop_count = 0
        self._problems: set[str] = set()

    def add_frame(
        self, stamp: float, time_step: TimeStep, sequence_number: int | None, latency: float
    ) -> None:
        """`sequence_number` is the publisher's, or None if the middleware does not provide it."""
        # The delta equals the stamp if the previous stamp was zero, and is then meaningless.
        stamp_delta = time_step.stamp_delta if time_step.stamp_delta != stamp else None
        if stamp == 0:
            self._problems.add(
                "image stamps are zero: make the driver set header.stamp, which the servo requires"
            )
        elif stamp_delta == 0:
            self._problems.add("image stamps repeat: make the driver give each frame its own stamp")
        elif time_step.is_rewind:
            self._problems.add(
                "image stamps jumped back: the tracker treats this as a gap and searches for the "
                "target. Unless a bag is looping, check the camera's clock"
            )
        elif stamp_delta is not None and stamp_delta > 0:
            self._stamp_deltas.append(stamp_delta)
            self._max_stamp_delta = max(self._max_stamp_delta, stamp_delta)
            if not sequence_number and self._is_periodic:
                # The lower quartile, because drops only lengthen the deltas.
                period = sorted(self._stamp_deltas)[len(self._stamp_deltas) // 4]
                self.dropped_count += max(round(stamp_delta / period) - 1, 0)
        if sequence_number and self._sequence_number:
            self.dropped_count += max(sequence_number - self._sequence_number - 1, 0)
        self._sequence_number = sequence_number
        self.received_count += 1
        self._latencies.append(latency)

    def summarize_frames(self, now: float) -> tuple[dict[str, float], list[str]]:
        """Return the diagnostic values and the problems since the last call."""
        duration, self._summary_time = now - self._summary_time, now
        problems = sorted(self._problems)
        if drop_count := self.dropped_count - self._reported_drop_count:
            problems.append(
                f"dropped {drop_count} frames in {duration:.0f} s: lower the camera's rate or "
                "size, give its driver a shipped Fast DDS profile, or set every_frame for a replay"
            )
        values = {
            "rate_hz": len(self._latencies) / duration,
            "latency_ms": 1000 * statistics.median(self._latencies or [0.0]),
            "max_latency_ms": 1000 * max(self._latencies, default=0.0),
            "longest_stamp_gap_s": self._max_stamp_delta,
            "frames": self.received_count,
            "dropped": self.dropped_count,
        }
        self._latencies, self._problems, self._max_stamp_delta = [], set(), 0.0
        self._reported_drop_count = self.dropped_count
        return values, problems
