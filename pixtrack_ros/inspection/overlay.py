"""Draw an inspection: each contour in green or red, with its deviations magnified."""

import numpy as np

from pixtrack_ros.inspection.polygons import compute_size, to_rows
from pixtrack_ros.inspection.result import Inspection
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.canvas import Canvas

PASSED_COLOR, FAILED_COLOR, _NOMINAL_COLOR = (40, 190, 20), (40, 40, 255), (255, 160, 60)
# Of the part's diagonal: how long the outline's tolerance is drawn, and any deviation at most.
_TOLERANCE_FRACTION, _MAX_FRACTION = 0.012, 0.04
_MAX_LABEL_COUNT = 30  # With more holes, only the failed ones are numbered.


def draw_inspection(frame: Frame, inspection: Inspection, max_width: int) -> np.ndarray:
    """Return a new `bgr8` image, of the same size as `Overlay.draw`'s."""
    canvas, headline = Canvas(frame, max_width), "PASSED" if inspection.passed else "FAILED"
    if inspection.locate_drawing:
        drawing = inspection.locate_drawing()
        features, size = inspection.features, abs(compute_size(drawing.contours[0]))
        tolerance = next(item.tolerance for item in features if item.name == "outline.deviation")
        magnification = max(float(f"{_TOLERANCE_FRACTION * size / tolerance:.1g}"), 1.0)
        headline += f"  deviations x{magnification:g}, nominal in blue"
        failed_names = {item.name.partition(".")[0] for item in features if not item.passed}
        for name, points, deviations in inspection.traces:
            lengths = abs(deviations) + 1e-30
            # A deviation that is visible without magnification is drawn as it is.
            factors = np.clip(_MAX_FRACTION * size / lengths, 1, magnification)
            nominal, measured = (
                to_rows(drawing.project_points(np.append(vertices, vertices[0])))
                for vertices in (points, points + factors * deviations)
            )
            color = FAILED_COLOR if name in failed_names else PASSED_COLOR
            canvas.draw_polyline(nominal, _NOMINAL_COLOR)
            canvas.draw_polyline(measured, color, 1 + (name in failed_names))
            is_labeled = name in failed_names or len(drawing.contours) <= _MAX_LABEL_COUNT
            if name.startswith("hole") and is_labeled:
                position = nominal[:, 0].max(), nominal[:, 1].min()
                canvas.draw_label(name.removeprefix("hole"), position, color)
    color = PASSED_COLOR if inspection.passed else FAILED_COLOR
    summary = inspection.format_summary(3).removeprefix("passed").removeprefix("failed:")
    canvas.draw_caption([(headline, color)], summary.strip())
    return canvas.pixels
