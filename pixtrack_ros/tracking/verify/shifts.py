"""Find a feature that lies whole at another position: a moved hole, or the end of a longer arm."""

import math

import numpy as np

from pixtrack_ros.tracking.fit.fitter import Fit
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.sampling import compute_bounds
from pixtrack_ros.tracking.image.template import compute_frame_blur
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.kernels.sampling import BlurredImage
from pixtrack_ros.tracking.verify.contours import EdgeSet
from pixtrack_ros.tracking.verify.coverage import CoverageModel

_MIN_WHOLE_FRACTION = 0.85  # Of a feature's points.
_MAX_END_SHIFT = 0.35  # In sides.
_HOLE_OFFSETS = np.mgrid[-9:10, -9:10].reshape(2, -1).T  # Steps.


def measure_hole_shift(hole: EdgeSet, image: BlurredImage, warp: Warp, gain: float) -> float:
    """Return the distance in steps to where `hole` lies whole, or infinity."""
    fractions = hole.match_offsets(image, warp, gain, _HOLE_OFFSETS)
    offsets = _HOLE_OFFSETS[fractions > max(_MIN_WHOLE_FRACTION, fractions.max() - 0.1)]
    if not len(offsets):
        return math.inf
    # Neighboring offsets match too, so average those around the nearest.
    nearest = offsets[np.hypot(*offsets.T).argmin()]
    return math.hypot(*offsets[np.hypot(*(offsets - nearest).T) < 2.5].mean(axis=0))


def measure_end_shift(end: EdgeSet, model: CoverageModel, frame: Frame, fit: Fit) -> float:
    """Return the distance in steps along its normal at which a gap's edge lies whole, or infinity.

    A touching neighbor leaves a gap in the outline too, but no such edge.
    """
    step, scale = end.grid.step, fit.warp.scale
    max_steps = math.ceil(_MAX_END_SHIFT * model.template.side / step)
    shifts = np.outer((-1, 1), np.arange(1, max_steps + 1)).ravel()
    normal = end.normals.sum(axis=0)
    offsets = np.outer(shifts, normal / (math.hypot(*normal) + 1e-9))
    region = compute_bounds(frame, fit.warp, model.template.extent, (max_steps + 4) * step * scale)
    image = fit.blur.blur_region(frame, region, compute_frame_blur(step, scale), is_cubic=False)
    fractions = end.match_offsets(image, fit.warp, 2.5 * fit.gain, offsets)
    if fractions.max() <= _MIN_WHOLE_FRACTION:
        return math.inf
    # Not an edge that the template has too, such as a body's behind its pins.
    taught = end.match_offsets(model.image.source, model.image.warp, 1.0, offsets)
    is_whole = (fractions > _MIN_WHOLE_FRACTION) & (fractions > taught + 0.15)
    return float(np.median(abs(shifts[is_whole]))) if is_whole.any() else math.inf
