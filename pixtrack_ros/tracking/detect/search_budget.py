"""The one throttle on searching: how long a frame is searched, and at which extra scale.

Costs are nominal seconds, counted from the work done and not by a clock, so that a replay gives the
same results.
"""

from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

from pixtrack_ros.tracking.timeline import PREDICTION_HORIZON

SCALE_STEP = 1.22
"""One search finds scales within half of this factor."""
EXTRA_SCALES = [SCALE_STEP**power for power in (1, -1, 2, -2, 3, -3, 4, -4, -5, -6)]
"""With the template's own, they cover 0.28 to 2.5."""

_MAX_CREDIT = 1.0  # Seconds.
# One frame is searched for this many seconds, or for this fraction of a longer frame interval. The
# fraction is small, so that the frames which a node drops meanwhile do not raise the next limit.
_MIN_FRAME_ALLOWANCE, _INTERVAL_FRACTION = 0.05, 0.15
# A background search takes this fraction of the time, but recurs within this many seconds.
_BACKGROUND_FRACTION, _MAX_BACKGROUND_PERIOD = 0.005, 5.0
_EXTRA_SCALE_PERIOD = 3  # Searches, once every extra scale has been tried.

Result = TypeVar("Result")
Steps = Generator[float, None, Result]
"""A computation that can be suspended. It yields the cost of each step, after that step."""


def run_steps(steps: Steps[Result]) -> Result:
    """Run `steps` to the end."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


def compute_frame_allowance(interval: float) -> float:
    """Return the cost after which a search is suspended until the next frame."""
    return max(_MIN_FRAME_ALLOWANCE, _INTERVAL_FRACTION * interval)


class SearchBudget(NamedTuple):
    credit: float = _MAX_CREDIT
    """Nominal seconds of searching that are available. It accrues in real time."""
    time_since_search: float = 0.0
    failure_count: int = 0
    """Searches that found nothing at the known scales, since the last verified fit."""
    extra_scale_index: int = 0

    @property
    def is_exhausted(self) -> bool:
        return self.credit < 0

    @property
    def extra_scales(self) -> list[float]:
        """The scales that are due if the next search fails at the known ones, in order."""
        if self.extra_scale_index < len(EXTRA_SCALES):
            return EXTRA_SCALES[self.extra_scale_index :]
        is_due = (self.failure_count + 1) % _EXTRA_SCALE_PERIOD == 0
        return [EXTRA_SCALES[self.extra_scale_index % len(EXTRA_SCALES)]] * is_due

    def advance(self, interval: float) -> "SearchBudget":
        credit = self.credit + interval if interval <= PREDICTION_HORIZON else _MAX_CREDIT
        elapsed = self.time_since_search + interval
        return SearchBudget(min(credit, _MAX_CREDIT), elapsed, *self[2:])

    def allows_background_search(
        self, missing_time: float, has_vanished: bool, estimate_cost: Callable[[], float]
    ) -> bool:
        """For a deformable target, which rarely matches its template again."""
        is_missing = min(missing_time, self.time_since_search / 3) > PREDICTION_HORIZON
        if not (has_vanished or is_missing):
            return False
        period = estimate_cost() / _BACKGROUND_FRACTION
        return self.time_since_search > min(period, _MAX_BACKGROUND_PERIOD)

    def spend(self, cost: float) -> "SearchBudget":
        return self._replace(credit=self.credit - cost, time_since_search=0.0)

    def add_failure(self, failed_scale_count: int) -> "SearchBudget":
        """Call when the known scales have failed. An extra scale that matched is tried again."""
        index = self.extra_scale_index + failed_scale_count
        return self._replace(failure_count=self.failure_count + 1, extra_scale_index=index)

    def reset_extra_scales(self) -> "SearchBudget":
        return SearchBudget(self.credit, self.time_since_search)
