"""Find and measure image edges along rays. `fit/edges.py` defines the terms."""

import cython
import numpy as np

# Light that a part reflects onto the background moves its lit edges outward, and a shadow moves the
# others inward. In steps per unit of Michelson contrast, as measured on path-traced steel.
_SHADOW_SHIFT = cython.declare(cython.float, 0.2)


def measure_edges(
    image: BlurredImage, warp: object, rays: cython.float[:, ::1], is_refined: cython.bint
) -> object:
    """Return (6, n): the result of `search_edges`, or with `is_refined` of `refine_edges`."""
    polynomial = cython.declare(cython.double[12])
    image.localize_warp(warp, polynomial)
    edges: cython.float[:, ::1] = np.zeros((6, rays.shape[1]), np.float32)
    profiles: cython.float[:, ::1] = np.empty((8, rays.shape[1]), np.float32)
    search_edges(image, polynomial, rays, profiles, edges)
    if is_refined:
        refine_edges(image, polynomial, rays, profiles[:6], edges)
    return edges.base


def search_edges(
    image: object,
    polynomial: cython.p_double,
    rays: cython.float[:, ::1],
    profiles: cython.float[:, ::1],
    edges: cython.float[:, ::1],
) -> cython.bint:
    """Fill the first two rows of `edges` with each peak slope's distance in steps, and its height.

    The height is 0 where it is not a positive local maximum. `profiles` (8, n) is a work buffer.
    """
    count = edges.shape[1]
    if profiles.shape[0] != 8 or edges.shape[0] < 2:
        raise ValueError("profiles must have 8 rows, and edges at least 2")
    edges[0, :] = 0
    image.fill_profiles(polynomial, rays, edges[0], 1.0, profiles)
    for i in range(count):
        distance: cython.float = -2
        before: cython.float = profiles[1, i] - profiles[0, i]
        peak: cython.float = profiles[2, i] - profiles[1, i]
        after: cython.float = profiles[3, i] - profiles[2, i]
        for row in range(2, 6):  # Selections, since a branch would often be mispredicted.
            previous: cython.float = profiles[row, i] - profiles[row - 1, i]
            slope: cython.float = profiles[row + 1, i] - profiles[row, i]
            following: cython.float = profiles[row + 2, i] - profiles[row + 1, i]
            distance = row - 3 if slope > peak else distance
            before, after = (
                previous if slope > peak else before,
                following if slope > peak else after,
            )
            peak = max(slope, peak)
        is_peak: cython.bint = (peak > 0) & (peak > 0.999 * before) & (peak > 0.999 * after)
        edges[0, i], edges[1, i] = distance + _interpolate_peak(before, peak, after), is_peak * peak
    return True


def refine_edges(
    image: object,
    polynomial: cython.p_double,
    rays: cython.float[:, ::1],
    values: cython.float[:, ::1],
    edges: cython.float[:, ::1],
) -> cython.bint:
    """Resample around the peaks of `search_edges`. Fill `edges`: distance, slope and four flanks.

    `values` (6, n) is a work buffer.
    """
    count = edges.shape[1]
    if values.shape[0] != 6 or edges.shape[0] != 6:
        raise ValueError("values and edges must have 6 rows")
    image.fill_profiles(polynomial, rays, edges[0], 1.0, values)
    min_slope: cython.float = 0
    for i in range(count):
        min_slope += edges[1, i]
    min_slope = 0.1 * min_slope / count + 1e-20
    for i in range(count):
        before: cython.float = values[2, i] - values[1, i]
        peak: cython.float = values[3, i] - values[2, i]
        after: cython.float = values[4, i] - values[3, i]
        dark: cython.float = fabsf(values[1, i])
        bright: cython.float = fabsf(values[4, i])
        shadow_shift: cython.float = _SHADOW_SHIFT * (bright - dark) / (bright + dark + 1e-30)
        edges[0, i] += _interpolate_peak(before, peak, after) - shadow_shift
        edges[1, i] = peak * ((peak > 0) & (edges[1, i] > 0))
    for flank in range(4):
        row = flank + flank // 2  # The slopes 0, 1, 3 and 4.
        for i in range(count):
            edges[2 + flank, i] = (values[row + 1, i] - values[row, i]) / max(
                edges[1, i], min_slope
            )
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _interpolate_peak(
    before: cython.float, peak: cython.float, after: cython.float
) -> cython.float:
    """Return the peak of the Gaussian through slopes at -1, 0 and 1: a parabola in log space."""
    inverse: cython.float = 1 / _clamp_value(peak, 1e-20, 1e20)
    log_before: cython.float = _compute_log(_clamp_value(before * inverse, 0.02, 50))
    log_after: cython.float = _compute_log(_clamp_value(after * inverse, 0.02, 50))
    curvature: cython.float = _clamp_value(2 * (log_before + log_after), -1e20, -1e-3)
    return _clamp_value((log_before - log_after) / curvature, -0.6, 0.6)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compute_log(value: cython.float) -> cython.float:
    """Return ln x = 8·atanh((y - 1) / (y + 1)) for y⁴ = x, to 0.2%. `logf` is a slow call."""
    root: cython.float = sqrtf(sqrtf(value))
    z: cython.float = (root - 1) / (root + 1)
    return z * (8 + z * z * (8.0 / 3 + z * z * (8.0 / 5)))


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _clamp_value(value: cython.float, low: cython.float, high: cython.float) -> cython.float:
    return min(max(value, low), high)
