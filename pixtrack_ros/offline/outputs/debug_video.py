"""Annotates a run's frames as the node annotates its debug image."""

import numpy as np

from pixtrack_ros.offline.replay import MeasuredFrame, Replay
from pixtrack_ros.station.annotation import make_annotation
from pixtrack_ros.vision.overlay import Overlay


class DebugRenderer:
    def __init__(self, replay: Replay) -> None:
        self._overlay = Overlay()
        self._search_region = replay.settings.tracker.search_region

    def extend_trail(self, measured: MeasuredFrame) -> None:
        """Call this for every frame, including those that are not drawn."""
        self._overlay.extend_trail(measured.measurements[0].estimate)

    def draw_frame(self, measured: MeasuredFrame) -> np.ndarray:
        """Draw all targets, with the caption of the first."""
        primary, *extras = measured.measurements
        others = [(extra.estimate, make_annotation(extra, None).size) for extra in extras]
        annotation = make_annotation(primary, self._search_region)._replace(others=others)
        return self._overlay.draw(measured.frame, primary.estimate, annotation=annotation)
