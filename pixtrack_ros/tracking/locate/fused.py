"""The sum of SSTM's and SAOTPFW's responses, each weighted by its peak's margin over sidelobes."""

import cv2
import numpy as np

from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import Size
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.locate.color_weights import ColorWeights
from pixtrack_ros.tracking.locate.sstm import SstmLocator
from pixtrack_ros.tracking.settings import TrackerSettings

_MARGIN_LEARNING_RATE = 0.2
# Weights of the color response, relative to the filter's response.
_NOMINAL_COLOR_WEIGHT = 0.6  # At equal margins.
_MAX_COLOR_WEIGHT = 1.5
_PEAK_SEARCH_COLOR_WEIGHT = 0.3  # To select the peak at which the margins are measured.


class FusedLocator(SstmLocator):
    def __init__(self, frame: Frame, warp: Warp, size: Size, settings: TrackerSettings) -> None:
        super().__init__(frame, warp, size, settings)
        self._color_weights = ColorWeights(frame, warp, size)
        pitch_ratio = self._filter.pitch / self._color_weights.pitch
        offset = self._color_weights.center_cell - pitch_ratio * self._filter.center_cell
        self._filter_to_color_grid = np.column_stack([np.diag(pitch_ratio), offset])
        self._half_box_cells = [max(round(length / self._filter.pitch / 2), 1) for length in size]
        # Running means for the filter and for color. `update_model` commits the pending ones.
        self._margins = self._pending_margins = np.ones(2)

    def update_model(self, frame: Frame, warp: Warp) -> None:
        super().update_model(frame, warp)
        self._color_weights.update_model(frame, warp)
        self._margins = self._pending_margins

    def _compute_response(self, frame: Frame, prediction: Warp) -> np.ndarray:
        filter_response = super()._compute_response(frame, prediction)
        color_response = self._color_weights.compute_response(frame, prediction)
        color_response = cv2.warpAffine(
            color_response,
            self._filter_to_color_grid,
            filter_response.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=float(color_response.min()),
        )
        peak_cell = cv2.minMaxLoc(filter_response + _PEAK_SEARCH_COLOR_WEIGHT * color_response)[3]
        responses = filter_response, color_response
        margins = np.array([self._compute_margin(response, *peak_cell) for response in responses])
        self._pending_margins = self._margins + _MARGIN_LEARNING_RATE * (margins - self._margins)
        filter_margin, color_margin = (self._pending_margins + 0.02).tolist()
        color_weight = min(_NOMINAL_COLOR_WEIGHT * color_margin / filter_margin, _MAX_COLOR_WEIGHT)
        fused = filter_response + color_weight * color_response
        # The score derives from the peak's height, so offset that to the filter's height there.
        _, peak, _, (column, row) = cv2.minMaxLoc(fused)
        neighborhood = filter_response[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        return fused + (neighborhood.max() - peak)

    def _compute_margin(self, response: np.ndarray, column: int, row: int) -> float:
        """Return (peak - sidelobe) / peak, with the highest sidelobe beyond half a box."""
        (radius_x, radius_y), sidelobes = self._half_box_cells, response.copy()
        top, left = max(row - radius_y, 0), max(column - radius_x, 0)
        sidelobes[top : row + radius_y + 1, left : column + radius_x + 1] = 0
        peak = float(response[row, column])
        return max(peak - float(sidelobes.max()), 0) / max(peak, 1e-3)
