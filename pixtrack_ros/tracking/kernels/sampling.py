"""Blur an image, and interpolate it under a warp.

A warp is an `image.warp.Warp`. A polynomial is 12 values from `BlurredImage.localize_warp`.
"""

import cython
import numpy as np


class BlurredImage:
    """A Gaussian-blurred crop of a pyramid level. Positions outside it are clamped to it.

    `left` and `top` are the frame position of its first sample, and `stride` the frame pixels per
    sample. Cubic interpolation is for measuring. Linear is faster, and good to 1/10 of a sample.
    A template offset q is moved to q·(1 + `barrel`·|q|²) before it is warped.
    """

    def __init__(
        self,
        level: cython.float[:, ::1],
        crop: tuple,
        variance: cython.double,
        origin: tuple,
        stride: cython.int,
        is_cubic: cython.bint,
    ) -> None:
        """Blur `crop` (left, top, right, bottom) of `level`, whose first sample is at `origin`."""
        left: cython.Py_ssize_t
        top: cython.Py_ssize_t
        right: cython.Py_ssize_t
        bottom: cython.Py_ssize_t
        left, top, right, bottom = crop
        if not (0 <= left <= right - 4 <= level.shape[1] - 4):
            raise ValueError("crop must be at least 4 columns inside level")
        if not (0 <= top <= bottom - 4 <= level.shape[0] - 4):
            raise ValueError("crop must be at least 4 rows inside level")
        self.left, self.top = origin[0] + left * stride, origin[1] + top * stride
        self.stride, self.is_cubic = stride, is_cubic
        self.values = np.empty((bottom - top, right - left), np.float32)
        weights = cython.declare(cython.float[5])
        _fill_gaussian(variance, weights)
        if weights[3]:  # With a constant radius, the compiler unrolls the taps.
            _convolve_image(level, left, top, weights, 4, self.values)
        elif weights[1]:
            _convolve_image(level, left, top, weights, 2, self.values)
        else:
            self.values[:, :] = level[top:bottom, left:right]

    def __reduce__(self) -> tuple:
        crop, origin = (0, 0, self.values.shape[1], self.values.shape[0]), (self.left, self.top)
        return BlurredImage, (self.pixels, crop, 0, origin, self.stride, self.is_cubic)

    @property
    def pixels(self) -> object:
        return self.values.base

    def make_linear(self) -> object:
        """Return an image that shares these pixels, and interpolates them linearly."""
        image: BlurredImage = BlurredImage.__new__(BlurredImage)
        image.values, image.left, image.top = self.values, self.left, self.top
        image.stride, image.is_cubic, image.barrel = self.stride, False, self.barrel
        return image

    def sample_points(self, warp: object, points: object) -> object:
        """Return the values at template offsets `points`, which is float32 and (2, ...)."""
        flat: cython.float[:, ::1] = points.reshape(2, -1)
        if points.shape[0] != 2 or flat.shape[1] < 1:
            raise ValueError("points must be (2, ...), and not empty")
        values: cython.float[::1] = np.empty(flat.shape[1], np.float32)
        self.fill_points(warp, flat, cython.address(values[0]))
        return values.base.reshape(points.shape[1:])

    def sample_profiles(
        self, warp: object, rays: cython.float[:, ::1], sample_count: int, spacing: cython.float
    ) -> object:
        """Return (sample_count, n) values, `spacing` steps apart, centered on `rays` (4, n)."""
        polynomial = cython.declare(cython.double[12])
        self.localize_warp(warp, polynomial)
        profiles = np.empty((sample_count, rays.shape[1]), np.float32)
        self.fill_profiles(polynomial, rays, np.zeros(rays.shape[1], np.float32), spacing, profiles)
        return profiles

    def localize_warp(self, warp: object, polynomial: cython.p_double) -> cython.bint:
        """Fill `polynomial` with the map from template offsets to coordinates in `pixels`."""
        return fill_polynomial(warp, self.left, self.top, self.stride, polynomial)

    def fill_points(
        self, warp: object, points: cython.float[:, ::1], values: cython.p_float
    ) -> cython.bint:
        """Fill n `values` with the image at the template offsets `points` (2, n)."""
        polynomial = cython.declare(cython.double[12])
        x = cython.declare(cython.float[64])
        y = cython.declare(cython.float[64])
        self.localize_warp(warp, polynomial)
        for start in range(0, points.shape[1], 64):
            size = min(points.shape[1] - start, 64)
            _project_points(polynomial, self.barrel, points, start, size, 0, x)
            _project_points(polynomial, self.barrel, points, start, size, 1, y)
            _interpolate(self.values, x, y, size, self.is_cubic, values + start)
        return True

    def fill_profiles(
        self,
        polynomial: cython.p_double,
        rays: cython.float[:, ::1],
        centers: cython.float[::1],
        spacing: cython.float,
        profiles: cython.float[:, ::1],
    ) -> cython.bint:
        """Fill each column of `profiles` (samples, n) with the image along one ray.

        `rays` (4, n) holds the x and y of each ray's origin, and of the point one step along it.
        The samples are `spacing` steps apart, and centered `centers` steps from the origin.
        """
        sample_count, count = profiles.shape[0], profiles.shape[1]
        if rays.shape[0] != 4 or rays.shape[1] != count or centers.shape[0] != count:
            raise ValueError("rays must be (4, n) and centers (n), for profiles (samples, n)")
        origins: cython.float[:, ::1] = rays[:2]
        tips: cython.float[:, ::1] = rays[2:]
        ends = cython.declare(cython.float[256])  # Of 64 rays: origin x, origin y, tip x, tip y.
        x = cython.declare(cython.float[64])
        y = cython.declare(cython.float[64])
        for start in range(0, count, 64):
            size = min(count - start, 64)
            for axis in range(2):
                _project_points(
                    polynomial, self.barrel, origins, start, size, axis, ends + 64 * axis
                )
                _project_points(
                    polynomial, self.barrel, tips, start, size, axis, ends + 64 * (2 + axis)
                )
            for sample in range(sample_count):
                offset: cython.float = spacing * (sample - 0.5 * (sample_count - 1))
                for i in range(size):
                    distance: cython.float = centers[start + i] + offset
                    x[i] = ends[i] + distance * (ends[128 + i] - ends[i])
                    y[i] = ends[64 + i] + distance * (ends[192 + i] - ends[64 + i])
                _interpolate(
                    self.values, x, y, size, self.is_cubic, cython.address(profiles[sample, start])
                )
        return True


@cython.cfunc
def _fill_gaussian(variance: cython.double, weights: cython.p_float) -> cython.bint:
    """Fill five taps, from the center outward. They suffice for a `variance` of up to 2.2."""
    total: cython.float = 1
    weights[0] = 1
    for tap in range(1, 5):
        if variance < 0.35:  # A sampled Gaussian this narrow would have too little variance.
            weights[tap] = variance / (2 - 2 * variance) if tap == 1 and variance > 0.05 else 0
        else:
            weights[tap] = exp(-tap * tap / (2 * variance)) if tap * tap < 10.6 * variance else 0
        total += 2 * weights[tap]
    for tap in range(5):
        weights[tap] /= total
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _convolve_image(
    pixels: cython.float[:, ::1],
    left: cython.Py_ssize_t,
    top: cython.Py_ssize_t,
    weights: cython.p_float,
    radius: cython.Py_ssize_t,
    blurred: cython.float[:, ::1],
) -> cython.bint:
    """Convolve runs of up to 504 pixels: vertically into `line`, and then horizontally."""
    height, width = blurred.shape[0], blurred.shape[1]
    taps = cython.declare(cython.float[5])
    above = cython.declare(cython.Py_ssize_t[5])
    below = cython.declare(cython.Py_ssize_t[5])
    line = cython.declare(cython.float[512])  # Index 4 is the run's first pixel.
    for y in range(height):
        for tap in range(radius + 1):
            taps[tap], above[tap], below[tap] = (
                weights[tap],
                max(y - tap, 0),
                min(y + tap, height - 1),
            )
        for start in range(0, width, 504):
            end = min(start + 504, width)
            first, last = max(start - 4, 0), min(end + 4, width)
            for x in range(first, last):
                total: cython.float = taps[0] * pixels[top + y, left + x]
                for tap in range(1, radius + 1):
                    total += taps[tap] * (
                        pixels[top + above[tap], left + x] + pixels[top + below[tap], left + x]
                    )
                line[x - start + 4] = total
            for i in range(first - start + 4):
                line[i] = line[4]
            for i in range(last - start + 4, end - start + 8):
                line[i] = line[last - start + 3]
            for i in range(end - start):
                total = taps[0] * line[i + 4]
                for tap in range(1, radius + 1):
                    total += taps[tap] * (line[i + 4 - tap] + line[i + 4 + tap])
                blurred[y, start + i] = total
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _project_points(
    polynomial: cython.p_double,
    barrel: cython.float,
    points: cython.float[:, ::1],
    start: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
    axis: cython.Py_ssize_t,
    coordinates: cython.p_float,
) -> cython.bint:
    """Fill `coordinates` with the image x (`axis` 0) or y of `count` points from `start`."""
    c = cython.declare(cython.float[6])
    for term in range(6):
        c[term] = polynomial[6 * axis + term]
    for i in range(count):
        u: cython.float = points[0, start + i]
        v: cython.float = points[1, start + i]
        factor: cython.float = 1 + barrel * (u * u + v * v)
        u, v = factor * u, factor * v
        coordinates[i] = c[0] + u * (c[1] + u * c[3] + v * c[4]) + v * (c[2] + v * c[5])
    return True


@cython.cfunc
def _interpolate(
    pixels: cython.float[:, ::1],
    x: cython.p_float,
    y: cython.p_float,
    count: cython.Py_ssize_t,
    is_cubic: cython.bint,
    values: cython.p_float,
) -> cython.bint:
    """Interpolate bilinearly, or by a cubic B-spline, at up to 64 positions. Overwrites x and y.

    Separate passes let the compiler vectorize all but the reading of pixels.
    """
    columns = cython.declare(cython.int[64])
    rows = cython.declare(cython.int[64])
    _split_coordinates(x, count, pixels.shape[1], is_cubic, columns)
    _split_coordinates(y, count, pixels.shape[0], is_cubic, rows)
    if not is_cubic:
        for i in range(count):
            row: cython.Py_ssize_t = rows[i]
            column: cython.Py_ssize_t = columns[i]
            top_left: cython.float = pixels[row, column]
            bottom_left: cython.float = pixels[row + 1, column]
            top: cython.float = top_left + x[i] * (pixels[row, column + 1] - top_left)
            bottom: cython.float = bottom_left + x[i] * (pixels[row + 1, column + 1] - bottom_left)
            values[i] = top + y[i] * (bottom - top)
        return True
    x_weights = cython.declare(cython.float[256])
    y_weights = cython.declare(cython.float[256])
    sums = cython.declare(cython.float[256])
    _compute_spline_weights(x, count, x_weights)
    _compute_spline_weights(y, count, y_weights)
    for i in range(count):
        row, column = rows[i], columns[i] - 1
        for tap in range(4):
            sums[4 * i + tap] = (
                y_weights[i] * pixels[row - 1, column + tap]
                + y_weights[64 + i] * pixels[row, column + tap]
                + y_weights[128 + i] * pixels[row + 1, column + tap]
                + y_weights[192 + i] * pixels[row + 2, column + tap]
            )
    for i in range(count):
        values[i] = (
            x_weights[i] * sums[4 * i]
            + x_weights[64 + i] * sums[4 * i + 1]
            + x_weights[128 + i] * sums[4 * i + 2]
            + x_weights[192 + i] * sums[4 * i + 3]
        )
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _split_coordinates(
    coordinates: cython.p_float,
    count: cython.Py_ssize_t,
    length: cython.Py_ssize_t,
    margin: cython.int,
    indices: cython.p_int,
) -> cython.bint:
    """Clamp `margin` pixels inside `length`. Leave the fractions, and put the rest in `indices`."""
    low: cython.float = margin
    high: cython.float = (length - 1 - margin) * 0.999999
    for i in range(count):
        coordinate: cython.float = (
            coordinates[i] if coordinates[i] > low else low
        )  # Also if it is NaN.
        coordinate = coordinate if coordinate < high else high
        indices[i] = cython.cast(cython.int, coordinate)
        coordinates[i] = coordinate - indices[i]
    return True


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _compute_spline_weights(
    fractions: cython.p_float, count: cython.Py_ssize_t, weights: cython.p_float
) -> cython.bint:
    """Fill `weights` (4, 64) with the cubic B-spline at distances 1 + t, t, 1 - t and 2 - t."""
    for i in range(count):
        t: cython.float = fractions[i]
        s: cython.float = 1 - t
        weights[i] = s * s * s * (1.0 / 6)
        weights[64 + i] = 2.0 / 3 - t * t * (1 - 0.5 * t)
        weights[128 + i] = 2.0 / 3 - s * s * (1 - 0.5 * s)
        weights[192 + i] = t * t * t * (1.0 / 6)
    return True
