"""Helpers of all benchmarks, and OpenCV's baseline trackers behind the interface of `Tracker`."""

import math
import os
import time
from contextlib import suppress
from types import SimpleNamespace

import cv2
import numpy as np

from pixtrack_ros import Tracker
from pixtrack_ros.ros.common.environment import build_isolated_environment
from pixtrack_ros.tracking.box import get_box_center
from pixtrack_ros.tracking.image.frame import to_gray

ALGORITHMS = ("sstm", "saotpfw", "fused")
QUIET_ROS_ARGS = ["--log-level", "error"]
_CHI_SQUARED_99 = 9.21  # The 99% quantile for two degrees of freedom.


class CsrtTracker:
    """With OpenCV's defaults. A failed update keeps the previous box."""

    def init(self, frame, box):
        self._tracker, self._box = cv2.TrackerCSRT_create(), tuple(round(value) for value in box)
        self._tracker.init(frame, self._box)
        return self._make_estimate(True)

    def update(self, frame):
        is_found, box = self._tracker.update(frame)
        self._box = box if is_found else self._box
        return self._make_estimate(is_found)

    def _make_estimate(self, is_found):
        return SimpleNamespace(box=self._box, state="tracking" if is_found else "lost")


class EccTracker:
    """Affine `findTransformECC` against the first frame, in a window around the previous result."""

    def init(self, frame, box):
        x, y, width, height = (round(value) for value in box)
        self._template = to_gray(frame)[y : y + height, x : x + width].astype(np.float32)
        self._center = (*np.subtract(get_box_center(box), (x, y)), 1)
        self._warp = np.array([[1, 0, x], [0, 1, y]], np.float32)
        return self._make_estimate()

    def update(self, frame):
        radius = max(self._template.shape) * self._make_estimate().scale
        left, top = np.maximum(self._warp @ self._center - radius, 0).astype(int)
        window = to_gray(frame[top : top + round(2 * radius), left : left + round(2 * radius)])
        offset = np.array([[0, 0, left], [0, 0, top]], np.float32)
        criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)
        with suppress(cv2.error):  # It did not converge.
            warp, window = self._warp - offset, window.astype(np.float32)
            fit = cv2.findTransformECC(self._template, window, warp, cv2.MOTION_AFFINE, criteria)
            self._warp = fit[1] + offset
        return self._make_estimate()

    def _make_estimate(self):
        (a, b, _), (c, d, _) = self._warp.tolist()
        center, scale = self._warp @ self._center, math.sqrt(abs(a * d - b * c))
        return SimpleNamespace(center=center, scale=scale, angle=math.atan2(c - b, a + d))


def make_tracker(name, **settings):
    """`name` is CSRT, ECC, an algorithm, or an algorithm and a preset separated by a space."""
    baseline_class = {"CSRT": CsrtTracker, "ECC": EccTracker}.get(name)
    return baseline_class() if baseline_class else Tracker(*name.split(), **settings)


def track_frames(name, frames, box, **settings):
    """Return every frame's estimate, and the milliseconds of every frame but the first."""
    tracker, frames = make_tracker(name, **settings), iter(frames)
    estimates, times_ms = [tracker.init(next(frames), box)], []
    for frame in frames:
        started_at = time.perf_counter()
        estimates.append(tracker.update(frame))
        times_ms.append(1000 * (time.perf_counter() - started_at))
    return estimates, times_ms


def time_call(function, *arguments):
    """Return the function's result, and its duration in milliseconds."""
    started_at = time.perf_counter()
    result = function(*arguments)
    return result, 1000 * (time.perf_counter() - started_at)


def init_ros(domain_id):
    """Confine DDS to this host. Importing rclpy selects the middleware, so it is imported last."""
    environment = build_isolated_environment(os.environ, domain_id)
    os.environ.clear()
    os.environ.update(environment)
    import rclpy

    rclpy.init(args=[])


def read_gray_images(paths):
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]


def compute_rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def is_inside_ellipse(error, covariance):
    """Whether a 2D error lies in the 99% confidence ellipse of its covariance."""
    return error @ np.linalg.solve(covariance, error) < _CHI_SQUARED_99


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
