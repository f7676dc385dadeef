"""ROS image messages as frames: views of the message's memory, converted a region at a time.

Messages are duck-typed, so that rclpy's and rosbags' take the same path.
"""

import io
import re
import warnings
from typing import Any, NamedTuple

import cv2
import numpy as np

from pixtrack_ros.errors import ImageError
from pixtrack_ros.tracking.image.frame import Frame, check_image_size


class _PixelFrame(Frame):
    """Independent pixels, in any channel order and byte order."""

    def __init__(
        self, pixels: np.ndarray, to_bgr: int | None, size: tuple[int, int] | None = None
    ) -> None:
        super().__init__(pixels, size)
        self._to_bgr = to_bgr

    def _convert(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        raw = self._read_raw(left, top, right, bottom)
        if not (raw.dtype.isnative and raw.flags.aligned):
            raw = raw.astype(raw.dtype.newbyteorder("="))
        if self._to_bgr == cv2.COLOR_RGB2BGR and raw.size == 3:
            return raw[..., ::-1].copy()  # OpenCV 4.5 fails to convert a single RGB pixel.
        return raw if self._to_bgr is None else cv2.cvtColor(raw, self._to_bgr)

    def _read_raw(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        return self.pixels[top:bottom, left:right]


class _CellFrame(_PixelFrame):
    """Bayer and YUV, where neighbors share color: converts whole 2x2 cells, plus a margin."""

    def _convert(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        x0, y0 = (max(start - 2, 0) & ~1 for start in (left, top))
        x1, y1 = min((right + 3) & ~1, self.size[0]), min((bottom + 3) & ~1, self.size[1])
        return super()._convert(x0, y0, x1, y1)[top - y0 : bottom - y0, left - x0 : right - x0]


class _PlanarFrame(_CellFrame):
    """NV12 and NV21: the luma plane, then an interleaved chroma plane of half its height."""

    def _read_raw(self, left: int, top: int, right: int, bottom: int) -> np.ndarray:
        chroma = self.pixels[self.size[1] :][top // 2 : bottom // 2, left:right]
        return np.vstack([self.pixels[top:bottom, left:right], chroma])


class _Layout(NamedTuple):
    dtype: str
    channel_count: int = 1
    to_bgr: int | None = None
    frame_type: type[_PixelFrame] = _PixelFrame


def _build_layouts() -> dict[str, _Layout]:
    # ROS names a Bayer pattern from its corner, OpenCV from its second row and column.
    patterns = {
        "rggb": cv2.COLOR_BayerBG2BGR,
        "bggr": cv2.COLOR_BayerRG2BGR,
        "gbrg": cv2.COLOR_BayerGR2BGR,
        "grbg": cv2.COLOR_BayerGB2BGR,
    }
    layouts = {}
    for bits, dtype in ((8, "u1"), (16, "u2")):
        layouts[f"mono{bits}"] = layouts[f"{bits}uc1"] = _Layout(dtype)
        layouts[f"bgr{bits}"] = layouts[f"{bits}uc3"] = _Layout(dtype, 3)
        layouts[f"rgb{bits}"] = _Layout(dtype, 3, cv2.COLOR_RGB2BGR)
        layouts[f"bgra{bits}"] = _Layout(dtype, 4, cv2.COLOR_BGRA2BGR)
        layouts[f"rgba{bits}"] = _Layout(dtype, 4, cv2.COLOR_RGBA2BGR)
        for pattern, to_bgr in patterns.items():
            layouts[f"bayer_{pattern}{bits}"] = _Layout(dtype, 1, to_bgr, _CellFrame)
    layouts["32fc1"] = _Layout("f4")
    layouts["yuyv"] = layouts["yuv422_yuy2"] = _Layout("u1", 2, cv2.COLOR_YUV2BGR_YUY2, _CellFrame)
    layouts["uyvy"] = layouts["yuv422"] = _Layout("u1", 2, cv2.COLOR_YUV2BGR_UYVY, _CellFrame)
    layouts["nv12"] = _Layout("u1", 1, cv2.COLOR_YUV2BGR_NV12, _PlanarFrame)
    layouts["nv21"] = _Layout("u1", 1, cv2.COLOR_YUV2BGR_NV21, _PlanarFrame)
    return layouts


_LAYOUTS = _build_layouts()
ENCODINGS = tuple(name.upper() if name[0].isdigit() else name for name in _LAYOUTS)

_DEPTH_MESSAGE = "holds depth data, which cannot be tracked: use the color or infrared topic"
_DAMAGED_MESSAGE = "the image is damaged or truncated"
_INTENSITY_PATTERN = re.compile(r"(?<![a-z])(ir|infra|infrared|intensity|amplitude|mono)(?![a-z])")
_PNG_SIGNATURE, _JPEG_SIGNATURE = b"\x89PNG", b"\xff\xd8"
_TIFF_SIGNATURES = b"II*\0", b"MM\0*"
_SIGNATURES = _PNG_SIGNATURE, _JPEG_SIGNATURE, *_TIFF_SIGNATURES
_JPEG_END_MARKER = b"\xff\xd9"


def get_stamp_seconds(header: Any) -> float:
    return header.stamp.sec + header.stamp.nanosec / 1e9


def decode_image(message: Any, topic: str = "") -> Frame:
    """Return a view of a `sensor_msgs/Image`. Raises ImageError.

    `topic` identifies depth images, whose encodings do not.
    """
    layout = _LAYOUTS.get(message.encoding.lower())
    if layout is None:
        raise ImageError(
            f"unknown encoding {message.encoding!r}: set the camera to one of "
            + ", ".join(ENCODINGS)
        )
    width, height, step = int(message.width), int(message.height), int(message.step)
    check_image_size(width, height)
    name = f"the {width}x{height} {message.encoding} image"
    is_planar = layout.frame_type is _PlanarFrame
    if (width % 2 and (is_planar or layout.channel_count == 2)) or (height % 2 and is_planar):
        raise ImageError(f"{name} has an odd size, which its encoding does not allow")

    dtype = np.dtype((">" if message.is_bigendian else "<") + layout.dtype)
    pixel_bytes = dtype.itemsize * layout.channel_count
    row_count = height * 3 // 2 if is_planar else height
    if step < width * pixel_bytes:
        raise ImageError(f"{name} has step {step}, but a row needs {width * pixel_bytes} bytes")
    data = np.frombuffer(message.data, np.uint8)
    if data.size < row_count * step:
        raise ImageError(f"{name} is truncated: it has {data.size} of {row_count * step} bytes")

    pixels: np.ndarray = np.ndarray(
        (row_count, width, layout.channel_count),
        dtype,
        data,
        strides=(step, pixel_bytes, dtype.itemsize),
    )
    if layout.channel_count == 1:
        pixels = pixels[:, :, 0]
    _reject_depth(pixels, topic)
    return layout.frame_type(pixels, layout.to_bgr, (width, height))


def decode_compressed(message: Any, topic: str = "") -> Frame:
    """Decode a JPEG, PNG or TIFF `sensor_msgs/CompressedImage`. Raises ImageError."""
    # The format is "<camera encoding>; <codec> compressed <stored encoding>".
    # An empty stored encoding equals the camera encoding.
    encoding, _, compression = message.format.lower().partition(";")
    if "compresseddepth" in encoding + compression:
        raise ImageError(f"the image ({message.format.strip()}) {_DEPTH_MESSAGE}")
    data = bytes(message.data)
    if not data.startswith(_SIGNATURES):
        raise ImageError(
            f"the compressed image (format {message.format!r}) is not a JPEG, PNG or TIFF"
        )
    pixels = Frame.from_array(decode_image_file(data)).pixels
    _reject_depth(pixels, topic)
    stored_encoding = compression.partition("compressed")[2].strip() or encoding.strip()
    if pixels.ndim == 2 and stored_encoding.startswith("bayer") and stored_encoding in _LAYOUTS:
        if pixels.dtype == np.float32:  # OpenCV would fail later, in the conversion of a region.
            raise ImageError(f"the {stored_encoding} image must be uint8 or uint16, not float32")
        return _CellFrame(pixels, _LAYOUTS[stored_encoding].to_bgr)
    is_rgb = pixels.ndim == 3 and "compressed" in compression and stored_encoding.startswith("rgb")
    return _PixelFrame(pixels, cv2.COLOR_RGB2BGR if is_rgb else None)


def decode_image_file(data: bytes, upright: bool = False) -> np.ndarray:
    """Return gray or BGR pixels. Raises ImageError.

    The size of a JPEG, PNG or TIFF is checked before any pixel is decoded. `upright` applies the
    EXIF orientation, as an image viewer does; a camera calibration refers to the stored pixels.
    """
    if data.startswith(_SIGNATURES):
        check_image_size(*_read_image_size(data))
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    flags |= 0 if upright else cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise ImageError(_DAMAGED_MESSAGE)
    return pixels


def _read_image_size(data: bytes) -> tuple[int, int]:
    """Return `(width, height)` from the header of a JPEG, PNG or TIFF. Raises ImageError."""
    # Not Image.open, which applies a size limit of its own and does not report the size.
    from PIL import JpegImagePlugin, PngImagePlugin, TiffImagePlugin

    stream = io.BytesIO(data)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of damaged metadata.
            if data.startswith(_PNG_SIGNATURE):
                size = PngImagePlugin.PngImageFile(stream).size
            elif data.startswith(_JPEG_SIGNATURE):
                size = JpegImagePlugin.JpegImageFile(stream).size
            else:
                # Only the tags: TiffImageFile rejects sample formats that OpenCV decodes.
                tags = TiffImagePlugin.ImageFileDirectory_v2(data[:8])
                stream.seek(tags.next)
                tags.load(stream)
                size = int(tags[TiffImagePlugin.IMAGEWIDTH]), int(tags[TiffImagePlugin.IMAGELENGTH])
    except Exception:  # The exception types differ between formats and Pillow versions.
        raise ImageError(_DAMAGED_MESSAGE) from None
    # libjpeg fills the missing part of a truncated image with gray. The search starts after the
    # header, which may hold a thumbnail with an end marker of its own.
    if data.startswith(_JPEG_SIGNATURE) and data.rfind(_JPEG_END_MARKER, stream.tell()) < 0:
        raise ImageError(_DAMAGED_MESSAGE)
    return size


def _reject_depth(pixels: np.ndarray, topic: str) -> None:
    """Depth and intensity share 16UC1 and 32FC1. The last topic segment to name either decides."""
    if pixels.ndim != 2 or pixels.itemsize == 1:
        return
    for segment in reversed(topic.lower().split("/")):
        if "depth" in segment:
            raise ImageError(f"{topic} {_DEPTH_MESSAGE}")
        if _INTENSITY_PATTERN.search(segment):
            return
