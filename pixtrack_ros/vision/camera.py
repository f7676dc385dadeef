"""A camera's calibration, from `CameraInfo` or from the YAML file that calibration tools write."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pixtrack_ros.errors import FileFormatError, GeometryError, SettingError
from pixtrack_ros.settings.schema import DECIMAL_COMMA_HINT, split_list
from pixtrack_ros.settings.yaml_file import read_yaml
from pixtrack_ros.vision.lens import COEFFICIENT_COUNTS, Lens, RectifiedLens

_ROI_FIELDS = ("x_offset", "y_offset", "width", "height")
_MIN_FOCAL_LENGTH = 1.0  # Pixels.
_MAX_MAGNITUDE = 1e9  # Of an element of K, P or D. It keeps the lens model finite.


@dataclass(frozen=True)
class Camera:
    """The fields of `CameraInfo`, not validated. `get_lens` validates them."""

    size: tuple[int, int]
    """`(width, height)` at calibration, before ROI and binning."""
    k: tuple[float, ...]
    p: tuple[float, ...] = ()
    model: str = "plumb_bob"
    d: tuple[float, ...] = ()
    binning: tuple[int, int] = (0, 0)
    roi: tuple[int, ...] = (0, 0, 0, 0)
    do_rectify: bool = False
    r: tuple[float, ...] = ()

    @classmethod
    def from_info(cls, message: Any) -> "Camera":
        """Read a `sensor_msgs/CameraInfo` of ROS 2, or of ROS 1, whose fields are K, P, D and R."""
        names = "kpdr" if hasattr(message, "k") else "KPDR"
        k, p, d, r = (getattr(message, name) for name in names)
        return cls(
            (int(message.width), int(message.height)),
            _to_floats(k),
            _to_floats(p),
            message.distortion_model,
            _to_floats(d),
            (int(message.binning_x), int(message.binning_y)),
            tuple(int(getattr(message.roi, name)) for name in _ROI_FIELDS),
            bool(message.roi.do_rectify),
            _to_floats(r),
        )

    @classmethod
    def from_yaml(cls, path: str | Path) -> "Camera":
        """Raises OSError if the file is unreadable, and FileFormatError if it is invalid."""
        try:
            content = read_yaml(path)
        except SettingError as error:
            raise FileFormatError(str(error)) from None
        try:
            roi = content.get("roi", {})
            model = str(content.get("distortion_model", content.get("camera_model", "plumb_bob")))
            coefficient_count = COEFFICIENT_COUNTS.get(model.lower(), 0)
            has_rectification = "data" in content.get("rectification_matrix", {})
            return cls(
                (_to_uint32(content["image_width"]), _to_uint32(content["image_height"])),
                _read_matrix(content, "camera_matrix", 9),
                _read_matrix(content, "projection_matrix", 12),
                model,
                _read_matrix(content, "distortion_coefficients", coefficient_count),
                (_to_uint32(content.get("binning_x", 0)), _to_uint32(content.get("binning_y", 0))),
                tuple(_to_uint32(roi.get(name, 0)) for name in _ROI_FIELDS),
                bool(roi.get("do_rectify")),
                _read_matrix(content, "rectification_matrix", 9) if has_rectification else (),
            )
        except KeyError as error:
            raise FileFormatError(
                f"{path} is not a camera calibration: the key {error} is missing"
            ) from None
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise FileFormatError(f"{path} is not a camera calibration: {error}") from None

    @property
    def has_distortion(self) -> bool:
        return any(self.k) and (any(self.d) or self.model.lower() in ("equidistant", "fisheye"))

    def get_lens(self, image_size: tuple[int, int], rectified: bool = False) -> Lens:
        """Return the lens model for images of `image_size`. Raises GeometryError."""
        return _build_lens(self, image_size, rectified)


def _to_floats(values: Any) -> tuple[float, ...]:
    return tuple(map(float, values))


def _to_uint32(value: Any) -> int:
    """The type of these fields in `CameraInfo`."""
    if not 0 <= (number := int(value)) < 2**32:
        raise FileFormatError(f"a size, binning or ROI value must be a uint32, not {value!r}")
    return number


def _read_matrix(content: dict[str, Any], key: str, standard_count: int) -> tuple[float, ...]:
    """Surplus elements are an error: `[-0,28, 0,07]` would otherwise be four coefficients."""
    matrix = content[key]
    elements = _to_floats(split_list(matrix["data"]))
    declared_count = int(matrix.get("rows", 0)) * int(matrix.get("cols", 0))
    if 0 < (max_count := max(declared_count, standard_count)) < len(elements):
        raise FileFormatError(
            f"{key} has {len(elements)} numbers instead of {max_count}; {DECIMAL_COMMA_HINT}"
        )
    return elements


@functools.lru_cache(maxsize=4)
def _build_lens(camera: Camera, image_size: tuple[int, int], rectified: bool) -> Lens:
    matrix = _make_camera_matrix(camera.k, "K", column_count=3)
    if rectified:
        matrix = _make_camera_matrix(camera.p, "P", column_count=4)
        # P's last column, (Tx, Ty, 0), holds the baseline of a stereo pair's second camera.
        translation = np.linalg.solve(matrix, camera.p[3::4])
        matrix = _compute_sensor_to_image(camera, image_size, rectified) @ matrix
        return RectifiedLens(matrix, _make_rotation_matrix(camera.r), translation)
    matrix = _compute_sensor_to_image(camera, image_size, rectified) @ matrix
    model = camera.model.lower().replace("fisheye", "equidistant")
    if model != "equidistant" and not any(camera.d):
        return Lens(matrix, "plumb_bob", ())
    if model not in COEFFICIENT_COUNTS:
        raise GeometryError(
            f"unknown distortion model {camera.model!r}: calibrate with one of "
            f"{', '.join(COEFFICIENT_COUNTS)}, or track rectified images and set rectified"
        )
    if any(camera.d[COEFFICIENT_COUNTS[model] :]) or not np.all(np.abs(camera.d) < _MAX_MAGNITUDE):
        raise GeometryError(
            f"the calibration's D must be {COEFFICIENT_COUNTS[model]} finite numbers "
            f"for the model {model}: calibrate the camera again"
        )
    return Lens(matrix, model, camera.d)


def _make_camera_matrix(values: tuple[float, ...], name: str, column_count: int) -> np.ndarray:
    if len(values) == 3 * column_count and np.all(np.abs(values) < _MAX_MAGNITUDE):
        (fx, skew, cx), (_, fy, cy) = np.reshape(values, (3, column_count))[:2, :3]
        if min(fx, fy) >= _MIN_FOCAL_LENGTH:
            return np.array([[fx, skew, cx], [0, fy, cy], [0, 0, 1]])
    raise GeometryError(
        f"the camera is not calibrated (its {name} is zero or not a camera matrix): "
        "calibrate it, or set meters_per_pixel"
    )


def _make_rotation_matrix(values: tuple[float, ...]) -> np.ndarray:
    if not any(values):  # Monocular drivers leave R zero.
        return np.eye(3)
    if len(values) == 9 and np.all(np.abs(values) < 2):
        rotation = np.reshape(values, (3, 3))
        if np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01) and np.linalg.det(rotation) > 0:
            return rotation
    raise GeometryError("the calibration's R is not a rotation matrix: calibrate the camera again")


def _compute_sensor_to_image(
    camera: Camera, image_size: tuple[int, int], rectified: bool
) -> np.ndarray:
    """Return the 3x3 transform from sensor pixels to image pixels: the ROI, then the binning."""
    left, top, width, height = camera.roi
    width, height = width or camera.size[0], height or camera.size[1]
    binning_x, binning_y = (max(factor, 1) for factor in camera.binning)
    if (width // binning_x, height // binning_y) != image_size:
        raise GeometryError(
            f"the calibration is for {width // binning_x}x{height // binning_y} images, but the "
            f"image is {image_size[0]}x{image_size[1]}: calibrate at this size, or have the "
            "driver report its binning and ROI"
        )
    if rectified and camera.do_rectify and (width, height) != camera.size:
        raise GeometryError(
            "a ROI with do_rectify=true has a different offset in the rectified image: "
            "track the raw image instead"
        )
    # A binned pixel's center is the centroid of the sensor pixels that it combines.
    return np.array(
        [
            [1 / binning_x, 0, (0.5 - left) / binning_x - 0.5],
            [0, 1 / binning_y, (0.5 - top) / binning_y - 0.5],
            [0, 0, 1],
        ]
    )
