"""The tracker node's outputs, and the methods of teaching a target."""

import math

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import Point, PointStamped
from ros_harness import BOX, START_CENTER, START_PLACEMENT, make_raw_image
from sensor_msgs.msg import CompressedImage, Image

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement
from pixtrack_ros.sim.scenes import make_scene
from pixtrack_ros.vision.encodings import decode_image, get_stamp_seconds
from pixtrack_ros.vision.target_file import load_target


def test_every_frame_matches_the_python_api(harness):
    algorithm = "saotpfw"  # Not the default, to show that the parameter is applied.
    scene = make_scene("approach", frames=20)
    harness.start_tracker(algorithm=algorithm, initial_box=scene.box, every_frame=True)
    images = [scene_frame.image for scene_frame in scene]
    # One burst, at a much higher rate than a camera's.
    headers = [harness.publish_image(image) for image in images]

    tracker = Tracker(algorithm)
    stamps = [get_stamp_seconds(header) for header in headers]
    estimates = [tracker.init(images[0], scene.box, stamps[0])]
    estimates += map(tracker.update, images[1:], stamps[1:])
    for header, estimate in zip(headers, estimates, strict=True):
        center = harness.wait_for_message(harness.center, header).point
        scale = harness.wait_for_message(harness.scale, header).vector
        assert (center.x, center.y) == pytest.approx(estimate.center, abs=1e-6)
        assert (scale.x, scale.y) == pytest.approx(estimate.scale_xy, abs=1e-6)
    assert f"at stamp {stamps[0]:.6f}" in harness.read_log()


def test_measurements_are_published_only_while_the_part_is_visible(harness):
    harness.start_tracker(initial_box=BOX)
    taught = harness.publish_scene()
    corners = harness.wait_for_message(harness.bbox, taught.header).polygon.points
    assert [(corner.x, corner.y) for corner in corners] == [
        (161, 141),
        (240, 141),
        (240, 220),
        (161, 220),
    ]
    assert harness.get_center(taught) == pytest.approx(START_CENTER, abs=0.02)
    assert {"score", "refined", "angle", "sigma"} <= taught.values.keys()

    hidden = [harness.publish_scene(None) for _ in range(12)]
    assert (hidden[0].state, hidden[-1].state) == ("coasting", "lost")
    found = harness.publish_scene_until("tracking", Placement(420.25, 300.5))
    assert harness.get_center(found) == pytest.approx((420.25, 300.5), abs=0.1)
    assert not {message.header.frame_id for message in harness.center} & {
        status.header.frame_id for status in hidden
    }
    assert not harness.pose and not harness.offset
    assert not any(message.data for message in harness.aligned)


def test_tracker_waits_for_a_target_and_rejects_invalid_boxes(harness):
    harness.start_tracker(initial_box="1,2,3")
    assert harness.publish_scene(frames=3).state == "waiting"
    harness.wait_for_diagnostic("initial_box", "four numbers", "set_target")

    for box, cause in [((0, 0, 0, 0), "too small"), ((2**32 - 1, 5, 50, 50), "outside")]:
        harness.set_target(*box)
        harness.publish_scene_until_reason(cause)
        harness.publish_scene(frames=3)
        assert harness.read_log().count(cause) == 1

    harness.set_target(*BOX)
    assert harness.get_center(harness.publish_scene_until("tracking")) == pytest.approx(
        START_CENTER, abs=0.02
    )
    harness.set_target(5, 5, 3, 3)
    harness.publish_scene_until_logged("box 5,5,3,3")
    assert harness.publish_scene().state == "tracking"
    assert harness.call_tracker_service("reset").success
    assert harness.publish_scene().state == "waiting"


def test_two_clicks_on_the_debug_image_teach_only_while_waiting(harness):
    debug_images = harness.record_messages(Image, "pixtrack/debug_image")
    harness.start_tracker(debug_width=320)
    harness.wait_until("a debug image", lambda: harness.publish_scene() and debug_images)
    assert (debug_images[0].encoding, debug_images[0].width, debug_images[0].height) == (
        "bgr8",
        320,
        240,
    )
    expected = cv2.resize(harness.rig.render(Layout(START_PLACEMENT)), (320, 240))
    assert cv2.absdiff(decode_image(debug_images[0]).read_all(), expected)[:120].mean() < 4

    click_publisher = harness.connect(Point, "pixtrack/debug_image_mouse_left")
    click_publisher.publish(Point(x=120.0, y=110.0))
    click_publisher.publish(Point(x=80.0, y=70.0))
    assert harness.get_center(harness.publish_scene_until("tracking")) == pytest.approx(
        START_CENTER, abs=0.02
    )

    click_publisher.publish(Point(x=10.0, y=10.0))
    click_publisher.publish(Point(x=60.0, y=60.0))
    harness.wait_until("both refusals", lambda: harness.read_log().count("click ignored") == 2)
    assert harness.get_center(harness.publish_scene()) == pytest.approx(START_CENTER, abs=0.05)


@pytest.mark.parametrize("find_moving_part", [False, True])
def test_moving_part_is_taught_only_with_find_moving_part(harness, find_moving_part):
    harness.start_tracker(find_moving_part=find_moving_part)
    for step in range(45):
        part = Placement(150 + 5 * step, 200)
        status = harness.publish_scene(part)
    assert status.state == ("tracking" if find_moving_part else "waiting")
    if find_moving_part:
        assert math.dist(harness.get_center(status), (part.x, part.y)) < 20


def test_all_encodings_give_the_same_center(harness):
    harness.start_tracker()
    before, after = (
        harness.rig.render(Layout(part)) for part in (START_PLACEMENT, Placement(203.25, 178.75))
    )

    def to_gray(image):
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)

    def to_yuv(image, luma_first):
        planes = [to_gray(image), np.full_like(to_gray(image), 128)]
        return np.dstack(planes if luma_first else planes[::-1])

    def to_rggb(image):
        mosaic = image[:, :, 1].copy()
        mosaic[::2, ::2], mosaic[1::2, 1::2] = image[::2, ::2, 2], image[1::2, 1::2, 0]
        return mosaic

    encoders = [
        lambda image: make_raw_image(np.pad(to_gray(image), ((0, 0), (0, 3))), "mono8", width=640),
        lambda image: make_raw_image(
            (to_gray(image).astype(int) * 16).astype(">u2"), "mono16", is_bigendian=1
        ),
        lambda image: make_raw_image(to_gray(image), "8UC1"),
        lambda image: make_raw_image(to_yuv(image, True), "yuyv"),
        lambda image: make_raw_image(to_yuv(image, False), "yuv422"),
        lambda image: make_raw_image(to_rggb(image), "bayer_rggb8"),
    ]
    for encode in encoders:
        assert harness.call_tracker_service("reset").success
        harness.set_target(*BOX)
        harness.wait_until(
            "teaching",
            lambda encode=encode: harness.publish_and_wait(encode(before)).state == "tracking",
        )
        assert harness.get_center(harness.publish_and_wait(encode(after))) == pytest.approx(
            (203.25, 178.75), abs=0.2
        )


def test_compressed_images_are_tracked_and_a_corrupt_one_is_reported(harness):
    remap = ["-r", "image:=camera/image_raw"]
    harness.start_tracker(remap, camera=False, image_transport="compressed", initial_box=BOX)
    harness.connect_camera(CompressedImage, "camera/image_raw/compressed")
    jpeg = cv2.imencode(".jpg", harness.rig.render(Layout(START_PLACEMENT)))[1].tobytes()

    assert harness.publish_and_wait(CompressedImage(format="jpeg", data=jpeg)).state == "tracking"
    corrupt = harness.publish_and_wait(CompressedImage(format="jpeg", data=b"not a JPEG"))
    assert corrupt.state == "lost" and corrupt.values["reason"] in harness.read_log()
    assert harness.publish_and_wait(CompressedImage(format="jpeg", data=jpeg)).state == "tracking"
    assert f"{harness.namespace}/camera/camera_info" in harness.read_log()


def test_simulated_camera_publishes_a_scene_with_its_ground_truth(harness):
    truths = harness.record_messages(PointStamped, "sim_camera/truth")
    harness.start_tracker(camera=False, initial_box=make_scene("creep").box, every_frame=True)
    harness.start("sim_camera_node", scene="creep")
    harness.wait_until("10 frames", lambda: len(harness.center) >= 10)
    center = harness.center[-1]
    truth = harness.wait_for_message(truths, center.header).point
    assert (center.point.x, center.point.y) == pytest.approx((truth.x, truth.y), abs=0.5)


def test_mask_is_taught_and_saved_with_the_target(harness, tmp_path):
    harness.start_tracker(target_file=str(tmp_path / "part.npz"))
    mask_publisher = harness.connect(Image, "pixtrack/set_mask")
    for mask, cause in [(np.zeros((480, 640)), "zero everywhere"), (np.ones((48, 64)), "64x48")]:
        mask_publisher.publish(make_raw_image(mask.astype(np.uint8), "mono8"))
        harness.publish_scene_until_reason(cause)

    mask = np.zeros((480, 640), np.uint8)
    mask[136:226, 156:246], mask[170:190, 190:210] = 255, 0
    mask_publisher.publish(make_raw_image(mask, "mono8"))
    assert harness.get_center(harness.publish_scene_until("tracking")) == pytest.approx(
        START_CENTER, abs=0.02
    )
    assert harness.call_tracker_service("save_target").success
    assert load_target(tmp_path / "part.npz")[0].mask.sum() == 90 * 90 - 20 * 20

    assert harness.set_parameter("search_region", "300,0,300,400").successful
    assert "search_region" in harness.publish_scene().values["reason"]
