"""Track by the locator alone, and judge its score against its own recent mean."""

import itertools
import math
from collections.abc import Iterator

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.template import SCALE_LIMITS, Template
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.factory import make_locator
from pixtrack_ros.tracking.locate.locator import LocatorResult
from pixtrack_ros.tracking.settings import TrackerSettings

# Fractions of the mean score that accept a result near the last pose, and one elsewhere.
_NEAR_SCORE_FRACTION, _FAR_SCORE_FRACTION = 0.53, 0.7
_MIN_SCORE = 0.16
_AVERAGING_TIME = 7.0  # Seconds.
_SHAPE_DECAY = 0.99  # Per frame, of a stretch or skew that no fit confirms.
_MIN_SIDE_PX = 6
_WINDOW_STRIDE_DIVISOR = 2.5  # Neighboring search windows are a window's size over this apart.


class CoarseTracker:
    def __init__(self, template: Template, settings: TrackerSettings) -> None:
        self._locator = make_locator(template.patch, template.patch_warp, template.size, settings)
        self.window, self._side = self._locator.window, template.side
        self._image_size = template.target.image_size
        self._mean_score = self._averaged_time = 0.0
        self._search_windows: Iterator[Warp] | None = None

    def locate(self, frame: Frame, guess: Warp) -> LocatorResult:
        start = Warp(*guess[:4], _SHAPE_DECAY * guess.stretch, _SHAPE_DECAY * guess.skew)
        warp, score = self._locator.locate(frame, start)
        min_scale = max(SCALE_LIMITS[0], _MIN_SIDE_PX / self._side)
        max_scale = min(SCALE_LIMITS[1], max(math.hypot(*frame.size) / self._side, 1))
        warp = warp._replace(scale=min(max(warp.scale, min_scale), max_scale))
        return LocatorResult(warp.clamp_to_image(frame.size), score)

    def select_candidate(
        self, frame: Frame, located: LocatorResult, last_pose: Warp, missing_time: float
    ) -> LocatorResult | None:
        """Return `located` if its score suffices, or else try one more search window."""
        distance = located.warp.distance_to(last_pose)
        is_near = not missing_time or distance < self._side * last_pose.scale
        if self._is_accepted(located, _NEAR_SCORE_FRACTION if is_near else _FAR_SCORE_FRACTION):
            return located
        self._search_windows = self._search_windows or self._generate_windows(last_pose)
        other = self.locate(frame, next(self._search_windows))
        return other if self._is_accepted(other, _FAR_SCORE_FRACTION) else None

    def update_model(self, frame: Frame, result: LocatorResult, interval: float) -> None:
        self._locator.update_model(frame, result.warp)
        self._averaged_time = min(self._averaged_time + interval, max(_AVERAGING_TIME, interval))
        self._mean_score += (result.score - self._mean_score) * interval / self._averaged_time
        self._search_windows = None

    def _is_accepted(self, result: LocatorResult, fraction: float) -> bool:
        return result.score > max(fraction * self._mean_score, _MIN_SCORE)

    def _generate_windows(self, last_pose: Warp) -> Iterator[Warp]:
        """Alternate between the ring next to `last_pose` and a spiral over the whole image."""
        size = self._image_size
        dx, dy = (last_pose.scale * length / _WINDOW_STRIDE_DIVISOR for length in self.window)

        def generate_spiral(ring_count: int) -> Iterator[Warp]:
            for radius in itertools.cycle(range(1, ring_count + 1)):
                for column, row in _generate_ring(radius):
                    center = last_pose.with_center(
                        last_pose.x + column * dx, last_pose.y + row * dy
                    )
                    if radius == 1 or center.clamp_to_image(size) == center:
                        yield center.clamp_to_image(size)

        outer = generate_spiral(math.ceil(max(size[0] / dx, size[1] / dy)))
        return itertools.chain.from_iterable(zip(generate_spiral(1), outer, strict=True))


def _generate_ring(radius: int) -> Iterator[tuple[int, int]]:
    for step in range(-radius, radius):
        yield from ((step + 1, -radius), (radius, step + 1), (step, radius), (-radius, step))
