import contextlib
import struct
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixtrack_ros import Tracker
from pixtrack_ros.errors import ImageError
from pixtrack_ros.sim.scenes import make_scene
from pixtrack_ros.vision.encodings import (
    ENCODINGS,
    decode_compressed,
    decode_image,
    get_stamp_seconds,
)

GRAY_ENCODINGS = ("mono8", "mono16", "8UC1", "16UC1", "32FC1")


def encode_pixels(bgr, encoding):
    """Return the samples that a camera with `encoding` would send for this image."""
    if encoding in GRAY_ENCODINGS:
        stored = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    elif encoding.startswith("bayer"):
        stored = np.empty(bgr.shape[:2], np.uint8)
        for site, color in enumerate(encoding[6:10]):
            rows, columns = slice(site // 2, None, 2), slice(site % 2, None, 2)
            stored[rows, columns] = bgr[rows, columns, "bgr".index(color)]
    elif encoding.startswith(("nv", "yu", "uy")):
        stored = encode_yuv(bgr, encoding)
    else:
        order = encoding.rstrip("168") if encoding[0] in "rb" else "bgr"
        stored = cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA)[:, :, list(map("bgra".index, order))]
    if encoding == "32FC1":
        return stored.astype(np.float32) / 255
    return stored.astype(np.uint16) * 257 if "16" in encoding else stored


def encode_yuv(bgr, encoding):
    height, width = bgr.shape[:2]
    planes = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
    luma, (u, v) = planes[:height], planes[height:].reshape(2, height // 2, width // 2)
    chroma = np.dstack([v, u] if encoding == "nv21" else [u, v]).reshape(height // 2, width)
    if encoding.startswith("nv"):
        return np.vstack([luma, chroma])
    pair = [luma, chroma.repeat(2, axis=0)]
    return np.dstack(pair if encoding in ("yuyv", "yuv422_yuy2") else pair[::-1])


def make_image_message(stored, encoding, padding=0, big_endian=False):
    ordered = np.ascontiguousarray(stored, stored.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.pad(ordered.reshape(len(stored), -1).view(np.uint8), ((0, 0), (0, padding)))
    return SimpleNamespace(
        encoding=encoding,
        width=stored.shape[1],
        height=len(stored) * 2 // 3 if encoding.startswith("nv") else len(stored),
        step=rows.shape[1],
        is_bigendian=big_endian,
        data=rows.tobytes(),
    )


def make_compressed_message(pixels, suffix=".png", format="png"):
    return SimpleNamespace(format=format, data=cv2.imencode(suffix, pixels)[1].tobytes())


def make_noise_image(height=12, width=16):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def sequence():
    """The box, the images, and the tracked centers in `mono8` and in `bgr8`."""
    scene = make_scene("creep", frames=3, size=(320, 240))
    images = [frame.image for frame in scene]
    centers = {
        encoding: track_centers(scene.box, [encode_pixels(image, encoding) for image in images])
        for encoding in ("mono8", "bgr8")
    }
    return scene.box, images, centers


def track_centers(box, frames):
    tracker = Tracker()
    estimates = [tracker.init(frames[0], box), *map(tracker.update, frames[1:])]
    assert all(estimate.state == "tracking" for estimate in estimates)
    return np.array([estimate.center for estimate in estimates])


# One encoding for each sample type and frame class. Exact pixel comparisons cover the others.
@pytest.mark.parametrize(
    "encoding", ["32FC1", "rgba16", "bayer_rggb8", "bayer_gbrg16", "yuyv", "nv12"]
)
def test_encoding_is_tracked_like_the_reference(sequence, encoding):
    box, images, centers = sequence
    samples = [encode_pixels(image, encoding) for image in images]
    frames = [decode_image(make_image_message(pixels, encoding, 3, True)) for pixels in samples]
    expected = centers["mono8" if encoding in GRAY_ENCODINGS else "bgr8"]
    tolerance = 0.2 if encoding.startswith("bayer") else 0.1
    assert np.abs(track_centers(box, frames) - expected).max() < tolerance


@pytest.mark.parametrize("bit_depth", [10, 12])
def test_partial_range_in_mono16_is_tracked_like_mono8(sequence, bit_depth):
    box, images, centers = sequence
    samples = [encode_pixels(image, "mono8").astype(np.uint16) << bit_depth - 8 for image in images]
    frames = [decode_image(make_image_message(pixels, "mono16")) for pixels in samples]
    assert np.abs(track_centers(box, frames) - centers["mono8"]).max() < 0.1


@pytest.mark.parametrize("encoding", GRAY_ENCODINGS)
def test_gray_samples_are_unchanged(encoding):
    pixels = encode_pixels(make_noise_image(), encoding)
    assert np.array_equal(decode_image(make_image_message(pixels, encoding)).read_all(), pixels)


@pytest.mark.parametrize("encoding", [name for name in ENCODINGS if name not in GRAY_ENCODINGS])
def test_colors_are_converted_to_bgr(encoding):
    orange = np.full((8, 8, 3), (20, 120, 230), np.uint8)
    decoded = decode_image(make_image_message(encode_pixels(orange, encoding), encoding)).read_all()
    assert np.abs(decoded / (257 if "16" in encoding else 1) - orange).max() <= 2


@pytest.mark.parametrize(
    "encoding", ["mono8", "mono16", "8UC1", "32FC1", "bayer_rggb8", "bayer_bggr8", "bayer_gbrg8"]
)
def test_decoding_agrees_with_cv_bridge(encoding):
    """Only encodings that all its builds support: the PyPI build decodes the others wrongly."""
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    message = make_image_message(encode_pixels(make_noise_image(), encoding), encoding)
    expected = bridge.imgmsg_to_cv2(
        message, "passthrough" if encoding in GRAY_ENCODINGS else "bgr8"
    )
    assert np.array_equal(decode_image(message).read_all(), expected)


@settings(max_examples=60)
@given(
    encoding=st.sampled_from(ENCODINGS),
    columns=st.lists(st.integers(0, 70), min_size=2, max_size=2, unique=True).map(sorted),
    rows=st.lists(st.integers(0, 12), min_size=2, max_size=2, unique=True).map(sorted),
    padding=st.integers(0, 5),
    big_endian=st.booleans(),
)
def test_region_equals_the_crop_of_the_full_image(encoding, columns, rows, padding, big_endian):
    stored = encode_pixels(make_noise_image(12, 70), encoding)
    if stored.dtype == np.uint16:
        stored = stored // 3  # So that its two bytes differ.
    full_image = decode_image(make_image_message(stored, encoding)).read_all()
    frame = decode_image(make_image_message(stored, encoding, padding, big_endian))
    for source in (frame, frame.copy()):
        region = source.read_region(columns[0], rows[0], columns[1], rows[1])
        assert region.dtype == full_image.dtype
        assert np.array_equal(region, full_image[slice(*rows), slice(*columns)])


def test_big_endian_samples_are_swapped():
    message = make_image_message(np.array([[1]], np.uint16), "mono16")
    assert message.data == b"\x01\x00"
    message.is_bigendian = True
    assert decode_image(message).read_all().tolist() == [[256]]


def test_frame_shares_memory_with_the_message():
    message = make_image_message(make_noise_image(), "bgr8", padding=2)
    assert np.shares_memory(decode_image(message).read_all(), np.frombuffer(message.data, np.uint8))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"encoding": "h264"}, "unknown encoding 'h264'.*mono8.*16UC1"),
        ({"step": 47}, "step 47"),
        ({"data": bytes(100)}, "truncated"),
        ({"width": 0}, "empty"),
        ({"width": 2**31, "height": 2**31}, "too large"),
        ({"encoding": "yuyv", "width": 15}, "odd size"),
    ],
)
def test_invalid_image_is_rejected_with_its_cause(change, cause):
    with pytest.raises(ImageError, match=cause):
        decode_image(
            SimpleNamespace(**vars(make_image_message(make_noise_image(), "bgr8")) | change)
        )


@settings(max_examples=60)
@given(
    encoding=st.sampled_from([*ENCODINGS, ""]),
    width=st.integers(0, 7),
    height=st.integers(0, 7),
    step=st.integers(0, 60),
    is_bigendian=st.booleans(),
    data=st.binary(max_size=9).map(lambda pattern: pattern * 60),
)
def test_any_image_is_finite_or_rejected(**fields):
    with contextlib.suppress(ImageError):
        pixels = decode_image(SimpleNamespace(**fields)).read_all()
        assert pixels.shape[:2] == (fields["height"], fields["width"])
        assert np.isfinite(pixels).all()


@pytest.mark.parametrize(
    "topic", ["/cam/depth/image_rect_raw", "/cam/aligned_depth_to_color/image", "/ir_cam/depth"]
)
def test_depth_is_rejected(topic):
    stored = encode_pixels(make_noise_image(), "16UC1")
    with pytest.raises(ImageError, match="holds depth"):
        decode_image(make_image_message(stored, "16UC1"), topic)
    with pytest.raises(ImageError, match="holds depth"):
        decode_compressed(make_compressed_message(stored), topic + "/compressed")


def test_compressed_depth_is_rejected_by_its_format():
    with pytest.raises(ImageError, match="holds depth"):
        decode_compressed(SimpleNamespace(format="16UC1; compressedDepth png", data=bytes(40)))


@pytest.mark.parametrize(
    ("topic", "encoding"),
    [("/thermal/image", "16UC1"), ("/depth_cam/infra1/image", "16UC1"), ("/depth_cam/i", "rgb8")],
)
def test_intensity_is_not_mistaken_for_depth(topic, encoding):
    assert decode_image(
        make_image_message(encode_pixels(make_noise_image(), encoding), encoding), topic
    ).size == (16, 12)


@pytest.mark.parametrize(
    ("encoding", "format"),
    [
        ("bgr8", "rgb8; png compressed bgr8"),
        ("rgb8", "rgb8; png compressed rgb8"),
        ("bgra8", "png"),
        ("mono16", "mono16; png compressed "),
        ("bayer_grbg8", "bayer_grbg8; png compressed "),
    ],
)
def test_png_equals_the_raw_image(encoding, format):
    stored = np.ascontiguousarray(encode_pixels(make_noise_image(), encoding))
    raw = decode_image(make_image_message(stored, encoding)).read_all()
    assert np.array_equal(
        decode_compressed(make_compressed_message(stored, format=format)).read_all(), raw
    )


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8", "rgba8", "mono16", "32FC1", "bayer_rggb8"])
def test_tiff_equals_the_raw_image(encoding):
    stored = np.ascontiguousarray(encode_pixels(make_noise_image(), encoding))
    message = make_compressed_message(stored, ".tiff", f"{encoding}; tiff compressed ")
    raw = decode_image(make_image_message(stored, encoding)).read_all()
    assert np.array_equal(decode_compressed(message).read_all(), raw)


def test_float_color_tiff_is_decoded():
    """Pillow has no mode for it, but must still provide its size."""
    pixels = make_noise_image().astype(np.float32)
    data = cv2.imencode(".tiff", pixels, [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1].tobytes()
    assert decode_compressed(SimpleNamespace(format="tiff", data=data)).size == (16, 12)


def test_float_bayer_image_is_rejected():
    pixels = encode_pixels(make_noise_image(), "32FC1")
    with pytest.raises(ImageError, match="not float32"):
        decode_compressed(make_compressed_message(pixels, ".tiff", "bayer_rggb8; tiff compressed "))


def test_bayer_image_stored_as_mono_is_not_demosaiced():
    gray = encode_pixels(make_noise_image(), "mono8")
    message = make_compressed_message(gray, format="bayer_rggb8; png compressed mono8")
    assert np.array_equal(decode_compressed(message).read_all(), gray)


def test_jpeg_is_tracked_like_the_raw_image(sequence):
    box, images, centers = sequence
    frames = [decode_compressed(make_compressed_message(image, ".jpg", "jpeg")) for image in images]
    assert np.abs(track_centers(box, frames) - centers["bgr8"]).max() < 0.1


def test_oversized_image_is_rejected_by_its_header():
    png, jpeg = (
        make_compressed_message(make_noise_image()),
        make_compressed_message(make_noise_image(), ".jpg"),
    )
    header = b"IHDR" + struct.pack(">II", 20000, 20000) + png.data[24:29]
    png.data = png.data[:12] + header + struct.pack(">I", zlib.crc32(header)) + png.data[33:]
    jpeg.data = jpeg.data.replace(struct.pack(">BHH", 8, 12, 16), struct.pack(">BHH", 8, 9, 20000))
    tiff = make_compressed_message(make_noise_image(), ".tiff")
    tiff.data = tiff.data.replace(*(struct.pack("<HHIH", 256, 3, 1, side) for side in (16, 20000)))
    for message in (png, jpeg, tiff):
        with pytest.raises(ImageError, match=r"too large \(20000x"):
            decode_compressed(message)


@settings(max_examples=40)
@given(suffix=st.sampled_from([".png", ".jpg", ".tiff"]), fraction=st.floats(0, 0.9))
def test_truncated_compressed_image_is_rejected(suffix, fraction):
    message = make_compressed_message(make_noise_image(), suffix)
    message.data = message.data[: int(fraction * len(message.data))]
    with pytest.raises(ImageError, match="truncated|not a JPEG"):
        decode_compressed(message)


@settings(max_examples=60)
@given(
    suffix=st.sampled_from([".png", ".jpg", ".tiff"]),
    damage=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=4),
)
def test_damaged_compressed_image_is_decoded_or_rejected(suffix, damage):
    message = make_compressed_message(make_noise_image(), suffix)
    message.data = bytearray(message.data)
    for position, value in damage:
        message.data[position] = value
    with contextlib.suppress(ImageError):
        frame = decode_compressed(message)
        assert frame.read_all().shape[1::-1] == frame.size


def test_stamp_is_converted_to_seconds():
    header = SimpleNamespace(stamp=SimpleNamespace(sec=7, nanosec=250_000_000))
    assert get_stamp_seconds(header) == 7.25
