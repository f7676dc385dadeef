"""Find each edge point's nearest counterpart in an image. `verify/contours.py` has the terms."""

import cython
import numpy as np

NOT_FOUND = 1e3
"""The distance of an edge point that has no counterpart."""
_NOT_FOUND = cython.declare(cython.float, NOT_FOUND)
_MAX_TANGENT = cython.declare(cython.float, 0.7)  # Of the angle between the two gradients.


def measure_distances(
    image: BlurredImage,
    warp: object,
    rays: cython.float[:, ::1],
    slopes: cython.float[::1],
    min_gain: cython.float,
    radius: cython.Py_ssize_t,
) -> object:
    """Return the distance in steps to the nearest peak slope along each ray, or `NOT_FOUND`.

    A peak must exceed `min_gain` times the ray's entry in `slopes`, and have about the ray's
    direction. One beyond `radius` + 1/2 steps whose flank reaches inside counts as that far.
    """
    count = slopes.shape[0]
    if count < 1 or radius < 0:
        raise ValueError("slopes must not be empty, and radius not negative")
    polynomial = cython.declare(cython.double[12])
    image.localize_warp(warp, polynomial)
    work: cython.float[:, ::1] = np.empty((2 * radius + 9, count), np.float32)
    profiles: cython.float[:, ::1] = work[5:]
    distances: cython.float[::1] = np.zeros(count, np.float32)
    image.fill_profiles(polynomial, rays, distances, 1.0, profiles)
    distances[:] = _NOT_FOUND
    for row in range(1, 2 * radius + 2):
        center: cython.float = row - radius - 1
        for i in range(count):
            before: cython.float = profiles[row, i] - profiles[row - 1, i]
            peak: cython.float = profiles[row + 1, i] - profiles[row, i]
            after: cython.float = profiles[row + 2, i] - profiles[row + 1, i]
            before, after = (
                min(before, peak) if row == 1 else before,
                min(after, peak) if row == 2 * radius + 1 else after,
            )
            curvature: cython.float = 4 * peak - 2 * (before + after)
            distance: cython.float = center + ((after - before) / curvature if curvature else 0.5)
            is_nearest: cython.bint = (
                (peak > min_gain * slopes[i])
                & (peak >= before)
                & (peak >= after)
                & (fabsf(distance) < fabsf(distances[i]))
            )
            distances[i] = distance if is_nearest else distances[i]
            work[4, i] = peak if is_nearest else work[4, i]

    # Turn each ray by 90° at its peak, and sample the slope along the edge.
    for i in range(count):
        dx: cython.float = rays[2, i] - rays[0, i]
        dy: cython.float = rays[3, i] - rays[1, i]
        x: cython.float = rays[0, i] + distances[i] * dx
        y: cython.float = rays[1, i] + distances[i] * dy
        work[0, i], work[1, i], work[2, i], work[3, i] = x, y, x - dy, y + dx
        profiles[2, i] = 0
    image.fill_profiles(polynomial, work[:4], profiles[2], 1.0, profiles[:2])
    for i in range(count):
        is_parallel: cython.bint = (
            fabsf(profiles[1, i] - profiles[0, i]) < _MAX_TANGENT * work[4, i]
        )
        distances[i] = distances[i] if is_parallel else _NOT_FOUND
    return distances.base
