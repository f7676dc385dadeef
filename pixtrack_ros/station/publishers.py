"""Detect several publishers on one topic.

The graph's publisher count is not enough: a killed publisher is counted until its lease expires.
"""

import math

_MIN_RESTART_GAP = 0.25  # Seconds. No process restarts more quickly.
_MIN_RESTART_INTERVAL = 3.0  # Seconds. An earlier second change of publisher is not a restart.
_MAX_LEASE_DURATION = 25.0  # Seconds. Fast DDS's lease is 20 s, and Cyclone's 10 s.


class PublisherCheck:
    def __init__(self) -> None:
        self.is_shared = False
        """Whether the messages of several publishers are interleaved."""
        self._publisher_count = self._sequence_number = 0
        self._arrival_time = self._change_time = -math.inf
        self._shared_deadline = self._lease_deadline = -math.inf
        self._previous_gap = math.inf

    def accept_message(self, publisher_count: int, sequence_number: int | None, now: float) -> bool:
        """Call for each message, with the steady time. Returns whether the message may be used."""
        gap = now - self._arrival_time
        is_restart_gap = gap > max(_MIN_RESTART_GAP, 3 * self._previous_gap)
        is_abrupt_change = False
        if publisher_count <= 1:
            self._shared_deadline, self.is_shared = -math.inf, False
        elif sequence_number is None:
            # Humble and Cyclone provide no sequence numbers, so only a gap indicates a restart.
            if publisher_count > self._publisher_count:
                self._lease_deadline = now + _MAX_LEASE_DURATION if is_restart_gap else -math.inf
            self.is_shared = now > self._lease_deadline
        else:
            if sequence_number <= self._sequence_number:  # One publisher's numbers only increase.
                if now - self._change_time < _MIN_RESTART_INTERVAL:
                    self._shared_deadline = now + _MIN_RESTART_INTERVAL
                self._change_time, is_abrupt_change = now, not is_restart_gap
            self.is_shared = now < self._shared_deadline
        self._publisher_count, self._sequence_number = publisher_count, sequence_number or 0
        self._arrival_time, self._previous_gap = now, gap
        return not (self.is_shared or is_abrupt_change)
