"""The debug image's annotation of a measurement: mask, goal, search region, offset and tilt."""

import math
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from pixtrack_ros.station.goal import Goal
from pixtrack_ros.station.station import Measurement
from pixtrack_ros.tracking.box import Box, get_box_center
from pixtrack_ros.tracking.estimate import Estimate, State
from pixtrack_ros.tracking.target import Target
from pixtrack_ros.vision.overlay import Annotation

_mask_contours: WeakKeyDictionary[Target, list[np.ndarray]] = WeakKeyDictionary()


def make_annotation(measurement: Measurement, region: Box | None) -> Annotation:
    estimate, product = measurement.estimate, measurement.product
    if product is None or estimate.state == State.WAITING:
        return Annotation(region=region)
    size, goal = product.target.box[2:], product.goal
    annotation = Annotation(
        size,
        region=region,
        tilt=_format_tilt(measurement),
        mask_contours=_get_mask_contours(product.target),
    )
    if goal is None:
        return annotation
    # A fit's distortion comes from the camera's tilt, so it also applies at the goal.
    reference = estimate if estimate.refined else Estimate.make_unmeasured(estimate.state, "")
    caption = _format_offset(measurement, goal) if estimate.refined else ""
    goal_estimate = goal.predict_estimate(reference)
    return annotation._replace(goal=goal_estimate, offset=caption, is_aligned=measurement.aligned)


def _get_mask_contours(target: Target) -> list[np.ndarray]:
    """Return `Annotation.mask_contours`, which are computed once per target."""
    if target.mask is None:
        return []
    if target not in _mask_contours:
        contours, _ = cv2.findContours(target.mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        shift = np.subtract(target.origin, get_box_center(target.box))
        _mask_contours[target] = [
            np.vstack([contour[:, 0], contour[0]]) + shift for contour in contours
        ]
    return _mask_contours[target]


def _format_tilt(measurement: Measurement) -> str:
    """The tilt and the depth relative to the goal, or without a goal the tilt since teaching."""
    pose, offset = measurement.pose, measurement.offset
    if pose is None or not (pose.tilt_measured or pose.is_ambiguous):
        return ""
    if offset is None:
        (tilt_x, tilt_y), depth_text, label = pose.rotation[:2], "", "tilt since teaching"
    else:
        _, _, z, tilt_x, tilt_y, _ = offset.value
        depth_text = f"z {1000 * z:+.3f} mm  " if math.isfinite(offset.sigma[2]) else ""
        label = "tilt"
    if pose.is_ambiguous:
        return f"{depth_text}tilt ambiguous"
    if offset and not offset.sigma[3:5].max() < math.inf:
        return f"{depth_text}tilt not measured"
    x_text, y_text = (f"{math.degrees(tilt):+.2f} deg" for tilt in (tilt_x, tilt_y))
    return f"{depth_text}{label}  x {x_text}  y {y_text}"


def _format_offset(measurement: Measurement, goal: Goal) -> str:
    """The text is ASCII, because OpenCV 4's fonts have no other glyphs."""
    estimate = measurement.estimate
    if measurement.offset:
        x, y, *_, angle = measurement.offset.value
        label = "ALIGNED" if measurement.aligned else "not aligned"
        x_text, y_text = f"{1e6 * x:+.1f} um", f"{1e6 * y:+.1f} um"
    else:
        (x, y), angle = estimate.center, math.remainder(estimate.angle - goal.angle, math.tau)
        label = "offset"
        x_text, y_text = f"{x - goal.center_x:+.2f} px", f"{y - goal.center_y:+.2f} px"
    x_text = x_text if estimate.has_x else "not measured"
    y_text = y_text if estimate.has_y else "not measured"
    angle_text = f"{math.degrees(angle):+.3f} deg" if estimate.has_angle else "angle not measured"
    return f"{label}  x {x_text}  y {y_text}  {angle_text}"
