"""Inspect images of one target: locate the piece, and gauge it."""

import functools

import numpy as np

from pixtrack_ros.errors import GeometryError, ImageError, TargetError
from pixtrack_ros.inspection.gauge import Gauge
from pixtrack_ros.inspection.nominal import NominalContour
from pixtrack_ros.inspection.plane import PlaneMap, measure_pixel_size
from pixtrack_ros.inspection.polygons import (
    fit_circle,
    orient_counterclockwise,
    to_complex,
    to_rows,
)
from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.inspection.settings import InspectionSettings
from pixtrack_ros.inspection.silhouette import find_outline, trace_silhouette
from pixtrack_ros.tracking.box import get_box_center
from pixtrack_ros.tracking.drawing import Drawing, compute_area
from pixtrack_ros.tracking.estimate import Estimate
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.reject_reason import RejectReason
from pixtrack_ros.tracking.target import Target
from pixtrack_ros.tracking.tracker import Tracker

SCALE_RANGE = (0.91, 1.1)
"""A piece that is out of size must be measured too. One scale of the search covers this."""
_RIVAL_SCORE_MARGIN = 0.2  # A match that scores lower still is clutter.
_MAX_FORM_ERROR, _MAX_FORM_FRACTION = 0.3, 0.03  # RMS of a round hole: pixels, and of its radius.


class Inspector:
    def __init__(self, target: Target, plane_map: PlaneMap) -> None:
        """Without a drawing, the taught piece is the nominal. Raises TargetError, GeometryError."""
        drawing = target.drawing or _trace_nominal(target, plane_map)
        self._gauge, self._target = Gauge(drawing, plane_map), target
        self._list_features = functools.lru_cache(maxsize=1)(self._gauge.list_features)
        taught_pixels = drawing.project_points(self._gauge.anchors)
        self._anchor_offsets = to_rows(taught_pixels) - get_box_center(target.box)

    def inspect_frame(
        self, frame: Frame, tracker: Tracker, settings: InspectionSettings
    ) -> Inspection:
        """`tracker` holds the target. Raises SettingError; a bad image is a failed inspection."""
        features = self._list_features(settings)
        try:
            self._target.check_size(frame.size)
            estimate = _select_piece(tracker.locate(frame, SCALE_RANGE))
            anchor_pixels = to_complex(estimate.project_offsets(self._anchor_offsets))
            return self._gauge.inspect_piece(frame, anchor_pixels, features)
        except (ImageError, TargetError, GeometryError) as error:
            return Inspection(features, str(error))


def _select_piece(estimates: list[Estimate]) -> Estimate:
    """A second piece fails the inspection, since a pass would seem to cover both."""
    if not estimates:
        raise TargetError(RejectReason.NOT_IN_VIEW.value)
    best, *others = estimates
    min_score = best.score - _RIVAL_SCORE_MARGIN
    if any(other.score > min_score for other in others):
        raise TargetError(RejectReason.SEVERAL.value)
    return best


def _trace_nominal(target: Target, plane_map: PlaneMap) -> Drawing:
    """Return the taught piece's contours about the box's center."""
    frame, origin = Frame.from_array(target.pixels), complex(*target.origin)
    center, (width, height) = complex(*get_box_center(target.box)), target.box[2:]
    corners = center - origin + np.array([-0.5, 0.5]) * complex(width, height)
    silhouette = trace_silhouette(frame, find_outline(frame, corners)[::4])
    pixel_size = measure_pixel_size(plane_map, center)
    pixels = [silhouette.points[span] + origin for span in silhouette.groups.slices]
    plane_center = plane_map(np.array([center]))[0]
    measured = [plane_map(points) - plane_center for points in pixels]
    outline, *holes = (
        NominalContour(_idealize_contour(points, pixel_size), pixel_size)
        for points in measured
        if abs(compute_area(points)) > pixel_size**2
    )
    # In reading order: by rows of 10 px, and then from the left.
    holes.sort(key=lambda hole: (round(hole.center.imag / (10 * pixel_size)), hole.center.real))
    blur = silhouette.blur * pixel_size
    drawing = Drawing(tuple(contour.remove_blur(blur) for contour in [outline, *holes]))
    return drawing.fit_placement(np.concatenate(measured), np.concatenate(pixels))


def _idealize_contour(points: np.ndarray, pixel_size: float) -> np.ndarray:
    circle = fit_circle(points)
    form_error = np.std(abs(points - circle.center))
    if form_error < min(_MAX_FORM_ERROR * pixel_size, _MAX_FORM_FRACTION * circle.radius):
        return circle.make_vertices()
    return orient_counterclockwise(points)
