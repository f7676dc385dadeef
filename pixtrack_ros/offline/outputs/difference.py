"""Draws a replayed failure: the annotated image, above the taught part and the piece."""

import numpy as np

from pixtrack_ros.inspection.overlay import draw_inspection
from pixtrack_ros.offline.explanation import Explanation
from pixtrack_ros.station.annotation import make_annotation
from pixtrack_ros.tracking.box import get_box_center
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import sample_patch
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.vision.canvas import TEXT_COLOR, Canvas
from pixtrack_ros.vision.overlay import OUTLIER_COLOR, Overlay

_MAX_WIDTH = 1280
_PATCH_SIDES = 1.4  # Of the taught box's longer side.
_MARKER = np.exp(1j * np.linspace(0, 2 * np.pi, 33)).view(float).reshape(-1, 2) * 0.09


def draw_explanation(explanation: Explanation) -> np.ndarray:
    frame, measurement, inspection, _ = explanation
    if inspection:
        return draw_inspection(frame, inspection, _MAX_WIDTH)
    estimate, product = measurement.estimate, measurement.product
    assert product is not None
    annotation = make_annotation(measurement, product.search_region)
    overview = Overlay().draw(frame, estimate, _MAX_WIDTH, annotation)
    target, side = product.target, overview.shape[1] // 2
    extent = _PATCH_SIDES * max(target.box[2:])
    taught_warp = Warp(*np.subtract(get_box_center(target.box), target.origin))
    views = [("taught", Frame.from_array(target.pixels), taught_warp)]
    views += [("this piece", frame, estimate.support.warp)] if estimate.support else []
    details = np.zeros((side, overview.shape[1], 3), np.uint8)
    for index, (label, source, warp) in enumerate(views):
        canvas = Canvas(Frame(sample_patch(source, warp, (extent, extent), (side, side))), side)
        if support := estimate.support:
            points = support.points[~support.is_inlier]
            canvas.draw_points((points / extent + 0.5) * side - 0.5, OUTLIER_COLOR, 2)
        if support and estimate.difference:
            offset = np.array(support.warp.offset_to(Warp(*estimate.difference[1:3])))
            canvas.draw_polyline((offset / extent + 0.5 + _MARKER) * side, OUTLIER_COLOR)
        canvas.draw_caption([(label, TEXT_COLOR)], "")
        details[:, index * side : (index + 1) * side] = canvas.pixels[:side, :side]
    return np.vstack([overview, details])
