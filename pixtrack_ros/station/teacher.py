"""Pending teach requests: a box, a mask, or the moving part. Each is served on the next frame."""

from collections.abc import Callable

import numpy as np

from pixtrack_ros.errors import PixtrackError
from pixtrack_ros.station.product_store import ProductStore
from pixtrack_ros.station.settings import InputSettings
from pixtrack_ros.tracking.box import Box
from pixtrack_ros.tracking.detect.moving_part import MovingPartDetector
from pixtrack_ros.tracking.estimate import Estimate
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.target import compute_mask_box
from pixtrack_ros.tracking.tracker import Tracker

_NO_TARGET_MESSAGE = (
    "no target: drag a box in the console, click two corners of the part on ~/debug_image in "
    "rqt_image_view, publish a box on ~/set_target, or set initial_box"
)
_NO_MOTION_MESSAGE = "no target: move the part, and nothing else, until it is found"


class Teacher:
    def __init__(
        self,
        settings: InputSettings,
        tracker: Tracker,
        product_store: ProductStore,
        log: Callable[[str], None],
    ) -> None:
        self.attempt_count = 0
        """The number of boxes and masks that were taught or refused."""
        self._tracker, self._product_store, self._log = tracker, product_store, log
        self._moving_part_detector = MovingPartDetector() if settings.find_moving_part else None
        self._pending_box = settings.initial_box
        self._pending_mask: np.ndarray | None = None
        self._is_first_target = True
        """Only the first target may be the moving part, or keep a goal that was set before it."""

    @property
    def problem(self) -> str:
        """The last refusal, or instructions if there is neither a target nor a request."""
        store = self._product_store
        if store.refusal or store.target or self._pending_box:
            return store.refusal
        return _NO_MOTION_MESSAGE if self._moving_part_detector else _NO_TARGET_MESSAGE

    def request_box(self, box: Box) -> None:
        self._pending_box, self._pending_mask = box, None

    def request_mask(self, read_mask: Callable[[], np.ndarray]) -> None:
        """Request the mask's nonzero pixels. A PixtrackError from `read_mask` is a refusal."""
        try:
            mask = read_mask()
            self._pending_box, self._pending_mask = compute_mask_box(mask), mask
        except PixtrackError as error:
            self.attempt_count += 1
            self._product_store.set_refusal(f"mask refused: {error}")

    def clear_requests(self, is_first_target: bool = False) -> None:
        """`is_first_target` applies to the next target that is taught."""
        self._pending_box = self._pending_mask = None
        self._moving_part_detector = self._moving_part_detector and MovingPartDetector()
        self._is_first_target = is_first_target

    def serve_request(self, frame: Frame, stamp: float) -> Estimate | None:
        """Call for every frame. Returns the first estimate if a target was taught on it."""
        detector = self._moving_part_detector
        if box := self._pending_box:
            mask, self._pending_box, self._pending_mask = self._pending_mask, None, None
            self.attempt_count += 1
            try:
                return self._teach_target(frame, box, stamp, mask)
            except PixtrackError as error:
                self._product_store.set_refusal(f"target refused: {error}")
        elif detector and self._is_first_target and (box := detector.update(frame)):
            try:
                return self._teach_target(frame, box, stamp)
            except PixtrackError as error:
                self._log(f"the moving part cannot be taught: {error}")
        return None

    def _teach_target(
        self, frame: Frame, box: Box, stamp: float, mask: np.ndarray | None = None
    ) -> Estimate:
        estimate = self._tracker.init(frame, box, stamp, mask)
        self._log("taught {:g},{:g},{:g},{:g} at stamp {:.9f}".format(*box, stamp))
        goal = self._product_store.goal if self._is_first_target else None
        self._product_store.set_target(self._tracker.target, goal)
        self.clear_requests()
        return estimate
