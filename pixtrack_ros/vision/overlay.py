"""The annotated image: the node's debug image, and the frames of videos and reports."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.canvas import Canvas

STATE_COLORS = {
    State.WAITING: (255, 255, 255),
    State.TRACKING: (90, 230, 60),
    State.COASTING: (0, 200, 255),
    State.LOST: (90, 90, 255),
}
"""BGR."""

TRAIL_COLOR = (255, 220, 80)
GOAL_COLOR = (255, 90, 255)
REGION_COLOR = (0, 230, 255)
OUTLIER_COLOR = (40, 40, 255)
MASK_COLOR = (0, 150, 255)

_WINDOW_COLOR = (200, 200, 200)
_TRAIL_LENGTH = 45


class Annotation(NamedTuple):
    """What the overlay draws in addition to the estimate."""

    size: tuple[float, float] | None = None
    """Width and height of the taught box."""
    goal: Estimate | None = None
    """The expected estimate at the goal."""
    region: Box | None = None
    offset: str = ""
    is_aligned: bool = False
    message: str = ""
    """Replaces the estimate's reason."""
    others: Sequence[tuple[Estimate, tuple[float, float] | None]] = ()
    """Additional targets, each with its `size`."""
    tilt: str = ""
    """The caption's line below `offset`."""
    mask_contours: Sequence[np.ndarray] = ()
    """The taught mask's closed contours, each (n, 2), as offsets from the taught box's center."""


class Overlay:
    """Call `extend_trail` for every estimate, and `draw` only for the frames to display."""

    def __init__(self) -> None:
        self._trail: deque[tuple[float, float]] = deque(maxlen=_TRAIL_LENGTH)

    def extend_trail(self, estimate: Estimate) -> None:
        if estimate.state == State.TRACKING:
            self._trail.append(estimate.center)
        elif estimate.state != State.COASTING:
            self._trail.clear()

    def draw(
        self,
        frame: Frame | np.ndarray,
        estimate: Estimate,
        max_width: int = 640,
        annotation: Annotation | None = None,
    ) -> np.ndarray:
        """Return a new `bgr8` image, whose size depends only on the frame size and `max_width`."""
        annotation = annotation or Annotation()
        size, goal, region, offset, is_aligned, message, others, tilt, mask_contours = annotation
        canvas, color = Canvas(Frame.from_array(frame), max_width), STATE_COLORS[estimate.state]
        has_position = estimate.state in (State.TRACKING, State.COASTING)
        if region:
            canvas.draw_rectangle(region, REGION_COLOR)
        if has_position and not estimate.refined:
            canvas.draw_rectangle(estimate.window, _WINDOW_COLOR)
        canvas.draw_polyline(list(self._trail), TRAIL_COLOR)
        if size and goal:
            canvas.draw_outline(goal, size, GOAL_COLOR)
            canvas.draw_polyline([estimate.center, goal.center] * has_position, GOAL_COLOR)
        if support := estimate.support:
            if goal and estimate.refined:
                canvas.draw_points(goal.project_offsets(support.points), GOAL_COLOR)
            positions = support.places()
            canvas.draw_points(positions[support.is_inlier], STATE_COLORS[State.TRACKING])
            canvas.draw_points(positions[~support.is_inlier], OUTLIER_COLOR, 2)
        for index, (target, target_size) in enumerate([(estimate, size), *others]):
            if target_size and target.state in (State.TRACKING, State.COASTING):
                label = str(index) if others else ""
                canvas.draw_outline(target, target_size, STATE_COLORS[target.state], label)
        if has_position:
            canvas.draw_contours(estimate, mask_contours, MASK_COLOR)

        headline = str(estimate.state)
        if estimate.state != State.WAITING:
            headline += (
                f"  score {estimate.score:.2f}" + has_position * f"  scale {estimate.scale:.3f}"
            )
        lines = [(headline, color)]
        offset_color = GOAL_COLOR if offset and not is_aligned else color
        lines += [(text, offset_color) for text in (offset, tilt) if text]
        # The console shows this image to operators, who have buttons instead of services.
        reason = estimate.reason.replace("call add_sample", "add a sample")
        canvas.draw_caption(lines, message or reason.replace("with add_negative", "as a negative"))
        return canvas.pixels
