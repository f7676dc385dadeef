"""Learn from other pieces: what the good ones share, and where a negative differs."""

from collections.abc import Sequence

import cv2
import numpy as np

from pixtrack_ros.tracking.image.frame import Frame, to_gray
from pixtrack_ros.tracking.image.grid import GridImage
from pixtrack_ros.tracking.image.sampling import compute_bounds
from pixtrack_ros.tracking.image.template import Foreground, Template, compute_frame_blur
from pixtrack_ros.tracking.target import Example
from pixtrack_ros.tracking.verify.contours import MIN_FEATURE_STEPS, EdgeSet
from pixtrack_ros.tracking.verify.coverage import CoverageModel
from pixtrack_ros.tracking.verify.rivals import Rival, View

# Fractions of the reference slope: for an example's edges, and for those that mask their region.
_MIN_SLOPE, _MIN_VARIABLE_SLOPE = 0.15, 0.45
_WEAK_MASKED_STEPS, _STRONG_MASKED_STEPS = 1.5, 5.0  # Around a variable edge.
_TOLERANCE_STEPS = 1.7  # As at the default shape_tolerance.
# The fraction of the samples that must show an edge, and that edge's neighbors on average. A burr
# hides an edge in one sample, whereas different digits have single strokes in common.
_MIN_RECURRENCE, _MIN_LOCAL_RECURRENCE = 0.7, 0.88
_MAX_VARIABLE_RATIO = 0.06  # Of most pieces' differing edges to the template's, near a shared one.
_NEIGHBORHOOD_STEPS, _MAX_BURR_STEPS = 4.0, 7.0


def compute_median_image(template: Template, pieces: Sequence[Example]) -> np.ndarray:
    """Return the target's pixels with the median of `pieces`, aligned, in and around the box."""
    pose, pixels = template.patch_warp, template.target.pixels.copy()
    left, top, right, bottom = compute_bounds(
        template.patch, pose, template.extent, get_example_margin(template.size)
    )
    x, y = np.meshgrid(np.arange(left, right) - pose.x, np.arange(top, bottom) - pose.y)
    offsets, region = np.dstack([x, y]), pixels[top:bottom, left:right]
    gray = to_gray(np.ascontiguousarray(region)).astype(np.float32)
    changes = np.empty((len(pieces), *gray.shape), np.float32)
    for change, (piece, warp, gain) in zip(changes, pieces, strict=True):
        positions = warp.project_points(offsets).astype(np.float32)
        piece = piece.astype(np.float32) / gain
        aligned = cv2.remap(piece, positions, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)
        change[:] = aligned - gray
        change -= np.median(change)
    median = region + np.median(changes, axis=0).reshape(*gray.shape, *[1] * (region.ndim - 2))
    is_integer = region.dtype != np.float32
    region[:] = np.rint(median).clip(0, np.iinfo(region.dtype).max) if is_integer else median
    return pixels


def get_example_margin(size: tuple[float, float]) -> float:
    """Return the template pixels that are kept around an example's box."""
    return 0.1 * min(size) + 6


def _find_recurring(edges: EdgeSet, is_found: list[np.ndarray]) -> np.ndarray:
    """Return which `edges` recur. `is_found` has a flag for each of them in each piece."""
    grid, recurrence = edges.grid, np.mean(is_found, axis=0)
    cells, sums = grid.find_cells(edges.points), np.zeros((*grid.shape, 2), np.float32)
    sums[cells] = np.column_stack([recurrence * edges.slopes**2, edges.slopes**2])
    found, total = cv2.GaussianBlur(sums, (0, 0), _NEIGHBORHOOD_STEPS)[cells].T
    is_shared = (recurrence >= _MIN_RECURRENCE) & (found >= _MIN_LOCAL_RECURRENCE * total)
    for missing in (np.flatnonzero(~flags) for flags in is_found):  # Every piece must be accepted.
        absent = edges.select(missing)
        holes = filter(absent.is_closed, absent.split_contours(MIN_FEATURE_STEPS))
        for indices in (*holes, *absent.split_contours(_MAX_BURR_STEPS)):
            is_shared[missing[indices]] = False
    return np.asarray(is_shared)


def find_shared_region(model: CoverageModel, pieces: Sequence[Example]) -> Foreground:
    """Return the box without the edges that only some of the `pieces` have."""
    edges, grid, source, pose = model.edges, model.image.grid, model.image.source, model.image.warp
    views = [_make_view(model, piece) for piece in pieces]
    is_found = [edges.find_counterparts(*view[:3], _TOLERANCE_STEPS) for view in views]
    is_shared, cells = _find_recurring(edges, is_found), grid.find_cells(edges.points)
    is_strong = edges.slopes > _MIN_VARIABLE_SLOPE * model.reference_slope
    differences = []
    for view, flags in zip(views, is_found, strict=True):
        is_new = ~view.edges.find_counterparts(source, pose, 1.0, _TOLERANCE_STEPS)
        is_new &= view.edges.slopes > _MIN_VARIABLE_SLOPE * model.reference_slope
        is_absent = is_strong & ~flags
        differences.append(
            view.edges.select(is_new).mark_cells() | edges.select(is_absent).mark_cells()
        )
    # Where most pieces differ, an edge recurs by chance. Dust and burrs are on few at one position.
    own, *densities = (
        cv2.GaussianBlur(marks.astype(np.float32), (0, 0), _NEIGHBORHOOD_STEPS)[cells]
        for marks in (edges.select(is_strong).mark_cells(), *differences)
    )
    is_shared &= np.median(densities, axis=0) <= _MAX_VARIABLE_RATIO * own + 0.01
    is_variable = np.any(differences, axis=0) | edges.select(is_strong & ~is_shared).mark_cells()
    distances = np.minimum(
        grid.compute_distances(is_variable) * _WEAK_MASKED_STEPS / _STRONG_MASKED_STEPS,
        grid.compute_distances(edges.select(~is_shared).mark_cells()),
    )
    shared_distances = grid.compute_distances(edges.select(is_shared).mark_cells())
    is_inside = (distances > _WEAK_MASKED_STEPS * grid.step) | (shared_distances == 0)
    return Foreground(grid, grid.compute_distances(is_inside))


def make_negative_rival(model: CoverageModel, negative: Example) -> Rival:
    return Rival(model, _make_view(model, negative), model.edges)


def _make_view(model: CoverageModel, example: Example) -> View:
    (pixels, warp, gain), template, grid = example, model.template, model.image.grid
    frame, sigma = Frame.from_array(pixels), compute_frame_blur(grid.step, warp.scale)
    image = GridImage(
        grid, frame.blur_region((0, 0, frame.size[0], frame.size[1]), sigma, is_cubic=True), warp
    )
    is_selected = template.shows_edge(grid.points, grid.step)
    is_selected &= image.slopes >= _MIN_SLOPE * model.reference_slope * gain
    edges = EdgeSet.from_image(image, is_selected)
    return View(
        image.source, warp, gain, EdgeSet(grid, edges.points, edges.normals, edges.slopes / gain)
    )
