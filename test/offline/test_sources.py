"""The readers of bags, videos and image files."""

import shutil
import sqlite3
import sys

import cv2
import numpy as np
import pytest
from offline_helpers import (
    FRAME_COUNT,
    get_scene_frames,
    get_scene_images,
    make_bag,
    make_image_directory,
    write_video,
)

from pixtrack_ros.errors import PixtrackError
from pixtrack_ros.offline.readers.sources import open_source
from pixtrack_ros.vision.video import VideoWriter


def assert_matches_scene(recording, start_time):
    frames = list(recording)
    assert recording.frame_count == len(frames) == FRAME_COUNT
    for recorded, scene_frame in zip(frames, get_scene_frames(), strict=True):
        assert np.array_equal(recorded.frame.read_all(), scene_frame.image)
        assert recorded.stamp == pytest.approx(start_time + scene_frame.stamp)


def make_ros1_bag(path, topics):
    """Write compressed images, whose receive times are much later than their stamps."""
    pytest.importorskip("rosbags")
    from rosbags.rosbag1 import Writer
    from rosbags.typesys import Stores, get_typestore

    store, message_type = get_typestore(Stores.ROS1_NOETIC), "sensor_msgs/msg/CompressedImage"
    with Writer(path) as bag:
        for topic, images in topics.items():
            connection = bag.add_connection(topic, message_type, typestore=store)
            for index, image in enumerate(images):
                stamp = store.types["builtin_interfaces/msg/Time"](5, round(index / 30 * 1e9))
                header = store.types["std_msgs/msg/Header"](index, stamp, "camera")
                message = store.types[message_type](
                    header, "png", cv2.imencode(".png", image)[1].ravel()
                )
                bag.write(connection, 10**12 + index, store.serialize_ros1(message, message_type))
    return path


def make_video(path):
    with VideoWriter(path, rate=10) as video:
        for image in get_scene_images():
            video.write(image)
    return path


@pytest.mark.parametrize(("storage", "suffix"), [("mcap", "mcap"), ("sqlite3", "db3")])
def test_ros2_bag_is_read_as_directory_and_as_single_file(tmp_path, storage, suffix):
    directory = make_bag(tmp_path / "named_like_ros1.bag", storage)
    assert_matches_scene(open_source(directory), start_time=1)
    single_file = shutil.copy(next(directory.glob(f"*.{suffix}")), tmp_path)
    assert_matches_scene(open_source(single_file), start_time=1)
    assert next(open_source(single_file).iter_with_camera()).camera.k[0] == 800


@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
def test_single_file_of_a_compressed_bag_is_read(tmp_path, mode):
    uncompressed = make_bag(tmp_path / "plain")
    from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, Writer
    from rosbags.typesys import Stores, get_typestore

    writer, store = Writer(tmp_path / "bag", version=8), get_typestore(Stores.ROS2_HUMBLE)
    writer.set_compression(CompressionMode[mode], CompressionFormat.ZSTD)
    with Reader(uncompressed) as reader, writer:
        connections = {
            source.id: writer.add_connection(source.topic, source.msgtype, typestore=store)
            for source in reader.connections
        }
        for source, time, data in reader.messages():
            writer.write(connections[source.id], time, data)
    single_file = shutil.copy(next((tmp_path / "bag").glob("*.db3*")), tmp_path)
    assert_matches_scene(open_source(single_file), start_time=1)


def test_ros1_bag_yields_compressed_images_with_header_stamps(tmp_path):
    bag = make_ros1_bag(tmp_path / "a.bag", {"/a/compressed": get_scene_images()})
    assert_matches_scene(open_source(bag), start_time=5)


def test_topic_is_selected_or_the_choices_are_listed(tmp_path):
    gray, depth = np.zeros((9, 9), np.uint8), np.zeros((9, 9), np.uint16)
    bag = make_ros1_bag(tmp_path / "a.bag", {"/left": [gray] * 2, "/depth": [depth], "/empty": []})
    for topic in (None, "/right", "/empty"):
        with pytest.raises(PixtrackError, match=r"from /depth \(1 frames\), /left \(2 frames\)$"):
            open_source(bag, topic)
    assert len(list(open_source(bag, "left"))) == 2
    with pytest.raises(PixtrackError, match="holds depth"):
        list(open_source(bag, "/depth"))


def test_directory_is_sorted_naturally_and_other_files_are_ignored(tmp_path):
    directory = make_image_directory(tmp_path / "frames")
    (directory / "frame3.bmp").rename(directory / "Frame3.BMP")
    for other in ("notes.txt", "._frame1.bmp", "out.mp4"):
        (directory / other).write_text("no image")
    assert_matches_scene(open_source(directory), start_time=0)


@pytest.mark.parametrize(
    "stems",
    [
        ["1.25", "1.5", "2", "10.0"],
        ["t0.0", "t0.05", "t0.1", "t0.15"],
        ["0.050", "0.100", "0.125", "1.000"],
        [*(f"run1.{index}" for index in range(7, 13)), "run2.1", "run10.1"],
        ["frame.9", "frame.11", "frame.100"],
        ["frame.1.25", "frame.1.5"],
        ["1e9", "2e1"],
    ],
)
def test_stamps_and_counters_in_file_names_are_sorted_numerically(tmp_path, stems):
    names = [f"{stem}.png" for stem in stems]
    for name in names:
        (tmp_path / name).touch()
    assert [file.name for file in open_source(tmp_path).files] == names


def test_video_stamps_follow_its_frame_rate(tmp_path):
    stamps = [recorded.stamp for recorded in open_source(make_video(tmp_path / "a.mp4"))]
    assert stamps == pytest.approx(np.arange(FRAME_COUNT) / 10)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mov"])
def test_video_stamps_preserve_dropped_frames(tmp_path, name):
    ticks = [0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12]
    path = write_video(tmp_path / name, get_scene_images(), ticks, 25)
    for fps in None, 500:
        stamps = [recorded.stamp for recorded in open_source(path, fps=fps)]
        assert stamps == pytest.approx(np.divide(ticks, fps or 25))


def test_trimmed_video_or_longer_audio_is_not_truncation(tmp_path):
    images = get_scene_images()
    trimmed = write_video(tmp_path / "a.mp4", images, range(-4, 8), 25, movflags="faststart")
    with_audio = write_video(tmp_path / "a.mkv", images, range(12), 25, audio_duration=2)
    for path, frame_count in (trimmed, 8), (with_audio, 12):
        assert len(list(recording := open_source(path))) == frame_count < recording.frame_count
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        with pytest.raises(PixtrackError, match="is truncated"):
            list(open_source(path))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw", "bigtiff": True},
        {"imagej": True, "byteorder": ">"},
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"photometric": "rgb"},
    ],
    ids=str,
)
def test_tiff_stack_is_read_at_full_bit_depth(tmp_path, options):
    tifffile = pytest.importorskip("tifffile")
    pytest.importorskip("imagecodecs")
    shape = (6, 20, 30, 3) if "photometric" in options else (6, 20, 30)
    pages = np.random.default_rng(0).integers(0, 2**16, shape, np.uint16)
    for name in "a1.tif", "a2.TIFF":
        tifffile.imwrite(tmp_path / name, pages[..., ::-1] if pages.ndim == 4 else pages, **options)
    frames = list(recording := open_source(tmp_path, fps=100))
    assert np.array_equal([recorded.frame.read_all() for recorded in frames], [*pages, *pages])
    assert (recording.frame_count, frames[-1].stamp, frames[-1].file_name) == (12, 0.11, "a2.TIFF")
    path = tmp_path / "a1.tif"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(PixtrackError, match="a1.tif is truncated"):
        list(open_source(path))


def test_only_a_tiff_stack_needs_tifffile(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tifffile", None)
    cv2.imwrite(str(tmp_path / "one.tif"), get_scene_images()[0])
    assert len(list(open_source(tmp_path / "one.tif"))) == 1
    cv2.imwritemulti(str(tmp_path / "two.tif"), [get_scene_images()[0]] * 2)
    with pytest.raises(PixtrackError, match="needs the Python package tifffile"):
        list(open_source(tmp_path / "two.tif"))


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
def test_jpeg_exif_orientation_is_applied(tmp_path, orientation):
    from PIL import Image, ImageOps

    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(get_scene_images()[0][..., 0]).save(tmp_path / "a.jpg", exif=exif.tobytes())
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")))
    (recorded,) = open_source(tmp_path)
    assert cv2.absdiff(recorded.frame.read_all(), expected).max() <= 2


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.mp4", "a.avi", "a.mkv"])
def test_truncated_recording_is_reported(tmp_path, name):
    path = tmp_path / name
    if path.suffix in (".mcap", ".db3"):
        directory = make_bag(tmp_path / "bag", "mcap" if path.suffix == ".mcap" else "sqlite3")
        next(directory.glob(f"*{path.suffix}")).rename(path)
    elif path.suffix == ".bag":
        make_ros1_bag(path, {"/a": [get_scene_images()[0]] * 3})
    else:
        make_video(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(PixtrackError, match=f"{name} is truncated"):
        list(open_source(path))


def test_bag_with_missing_messages_is_reported_as_truncated(tmp_path):
    directory = make_bag(tmp_path / "bag", "sqlite3")
    database = sqlite3.connect(directory / "bag.db3")
    database.executescript("DELETE FROM messages WHERE id > 10")
    database.close()
    with pytest.raises(PixtrackError, match="truncated"):
        list(open_source(directory))


def test_bag_without_metadata_names_the_remedy(tmp_path):
    (make_bag(tmp_path / "bag") / "metadata.yaml").unlink()
    with pytest.raises(PixtrackError, match="ros2 bag reindex"):
        open_source(tmp_path / "bag")


def test_missing_rosbags_names_the_remedy(tmp_path, monkeypatch):
    bag = make_bag(tmp_path / "bag")
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(PixtrackError, match="rosbags.*venv"):
        open_source(bag)
