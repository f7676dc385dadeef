"""Limits that every fitted calibration meets, for files that no checksum protects."""

import numpy as np

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.motion.calibration.model import Mounting, StageCalibration

_MAX_ORIGIN = 1e4  # Meters or radians.
_MAX_PERSPECTIVE = 0.01  # Per pixel: ten times that of a camera tilted by 45°.
_MAX_IMAGE_SIDE = 2**15
_PIXEL_SIZE_LIMITS = (1e-9, 0.1)  # Meters.
_MAX_PIXEL_ASPECT = 10.0


def check_plausibility(calibration: StageCalibration) -> None:
    """Raises FileFormatError, which names the key in the file."""
    joints = calibration.joints
    if len(joints) not in (0, 2, 3) or len(set(joints)) < len(joints):
        raise FileFormatError(f"joints must be 0, 2 or 3 different names, not {list(joints)}")
    if calibration.has_turn and len(joints) == 2:
        raise FileFormatError("has_turn is true, but joints has no theta")
    if not calibration.has_turn and calibration.mounting != Mounting():
        raise FileFormatError("has_turn is false, so stage_carries must be part and turn_sense 1")
    if np.abs(calibration.origin).max() > _MAX_ORIGIN:
        raise FileFormatError(f"origin exceeds {_MAX_ORIGIN:g}")
    for name, view in calibration.views.items():
        if cause := _find_homography_fault(view.homography):
            raise FileFormatError(f"pixels_to_stage of tracker {name!r} {cause}")


def _find_homography_fault(homography: np.ndarray) -> str:
    perspective, w_offset = homography[2, :2], 1 - homography[2, 2]
    if np.abs(homography).max() > _MAX_ORIGIN or np.abs(perspective).max() > _MAX_PERSPECTIVE:
        return "has an element that is too large"
    # The fit scales the matrix to w = 1 at a pixel inside the image.
    w_terms = perspective * _MAX_IMAGE_SIDE
    if not w_terms.clip(max=0).sum() - 1e-9 <= w_offset <= w_terms.clip(min=0).sum() + 1e-9:
        return "has a last row that gives w = 1 nowhere in the image"
    pixel = np.linalg.lstsq(perspective[None], [w_offset], rcond=None)[0]
    if not np.isfinite(pixel).all():  # A subnormal perspective overflows, and the SVD would fail.
        return "has a last row that gives w = 1 nowhere in the image"
    jacobian = homography[:2, :2] - np.outer(homography[:2] @ (*pixel, 1), perspective)
    max_size, min_size = np.linalg.svd(jacobian, compute_uv=False)
    lower_limit, upper_limit = _PIXEL_SIZE_LIMITS
    if not (lower_limit < min_size and max_size < min(upper_limit, _MAX_PIXEL_ASPECT * min_size)):
        return f"gives a pixel of {max_size:.3g} m by {min_size:.3g} m"
    return ""
