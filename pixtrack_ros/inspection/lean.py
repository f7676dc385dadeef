"""Fit a calibrated camera's lean to one view of a part whose shape is known."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import least_squares

from pixtrack_ros.inspection import fitting
from pixtrack_ros.inspection.nominal import NominalContour
from pixtrack_ros.inspection.plane import PlaneMap, measure_pixel_size
from pixtrack_ros.inspection.silhouette import trace_silhouette
from pixtrack_ros.tracking.drawing import Drawing
from pixtrack_ros.tracking.image.frame import Frame

# Foreshortening alone has two solutions, and a saddle at 0.
_STARTS = (0.05, 0), (0, 0.05), (-0.05, 0), (0, -0.05)
_MAX_NORMAL = 0.4  # About 45°.
_ROBUST_SCALE = 0.2  # Pixels.


def fit_plane_normal(
    frame: Frame, drawing: Drawing, make_map: Callable[[complex], PlaneMap]
) -> complex:
    """Return the ζ at which the outline is most similar to the drawing's, whatever its size.

    Raises TargetError or GeometryError.
    """
    center = complex(drawing.project_points(drawing.contours[0]).mean())
    pixel_size = measure_pixel_size(make_map(0j), center)
    nominal = NominalContour(drawing.contours[0], pixel_size)
    anchors = nominal.points[::8]
    anchor_pixels = drawing.project_points(anchors)
    silhouette = trace_silhouette(frame, anchor_pixels)

    def compute_residuals(normal: np.ndarray) -> np.ndarray:
        plane_map = make_map(complex(*normal))
        measured_anchors = plane_map(anchor_pixels)
        factor = anchors.std() / measured_anchors.std()
        points = factor * plane_map(silhouette.points[silhouette.groups.slices[0]])
        points = fitting.align_points(points, factor * measured_anchors, anchors)
        fit = fitting.fit_outline(nominal, points, silhouette.blur * pixel_size)
        return fitting.remove_growth(nominal, fit) * (fit.comparison.allowances == 0) / pixel_size

    options = {"bounds": (-_MAX_NORMAL, _MAX_NORMAL), "loss": "soft_l1", "f_scale": _ROBUST_SCALE}
    results = [
        least_squares(compute_residuals, start, diff_step=1e-3, xtol=1e-4, **options)
        for start in _STARTS
    ]
    return complex(*min(results, key=lambda result: result.cost).x)
