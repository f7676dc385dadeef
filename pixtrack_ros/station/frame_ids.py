"""Detect images of several cameras behind one publisher, such as a relay, by their `frame_id`.

A restarted camera changes its `frame_id` once, and a test source may number every image.
Only interleaved cameras return to an earlier `frame_id`.
"""

import math

_MAX_FRAME_ID_COUNT = 16
_MIN_RECOVERY_TIME, _MAX_RECOVERY_TIME = 3.0, 30.0  # Seconds.


class FrameIdCheck:
    def __init__(self) -> None:
        self.is_alternating = False
        self._arrival_times: dict[str, float] = {}
        """The last arrival time of each recent `frame_id`, oldest first."""
        self._is_steady = False
        self._recovery_deadline = -math.inf

    def accept_image(self, frame_id: str, now: float) -> bool:
        """Call for each image, with the steady time. Returns whether it may be measured."""
        is_unchanged = frame_id == next(reversed(self._arrival_times), None)
        last_arrival = self._arrival_times.pop(frame_id, None)
        if last_arrival is not None and not is_unchanged:
            # Longer than the other camera's burst, so that the next alternation renews it.
            duration = min(max(2 * (now - last_arrival), _MIN_RECOVERY_TIME), _MAX_RECOVERY_TIME)
            self._recovery_deadline = max(self._recovery_deadline, now + duration)
        self._arrival_times[frame_id] = now
        if len(self._arrival_times) > _MAX_FRAME_ID_COUNT:
            del self._arrival_times[next(iter(self._arrival_times))]
        ends_steady_run, self._is_steady = self._is_steady and not is_unchanged, is_unchanged
        self.is_alternating = now < self._recovery_deadline
        return not (self.is_alternating or ends_steady_run)
