"""Cameras that start late, stall, restart or send malformed messages."""

import math
import re
import signal

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from rclpy.qos import qos_profile_sensor_data
from ros_harness import BOX, START_CENTER, START_PLACEMENT, get_values, make_raw_image
from sensor_msgs.msg import CameraInfo, Image, RegionOfInterest

from pixtrack_ros.sim.rig import Layout, Placement
from pixtrack_ros.station.freeze import FROZEN_MESSAGE
from pixtrack_ros.vision.encodings import ENCODINGS


def test_own_image_topics_are_not_suggested_as_a_camera(harness):
    harness.start_tracker(camera=False, initial_box=BOX)
    harness.set_parameter("stall_time", 0.5)
    relay_topic = f"{harness.namespace}/pixtrack/full_image"
    harness.wait_until("the relay", lambda: harness.count_publishers(relay_topic))
    harness.create_publisher(Image, "late/image_raw", 1)
    assert (
        relay_topic
        not in harness.wait_for_diagnostic(f"{harness.namespace}/late/image_raw").message
    )


def test_missing_images_and_a_stall_are_reported(harness):
    harness.create_publisher(Image, "camera/image_raw", 1)
    harness.start_tracker(camera=False, initial_box=BOX)
    harness.set_parameter("stall_time", 0.5)
    harness.wait_for_diagnostic(
        f"no images on {harness.namespace}/image", f"{harness.namespace}/camera/image_raw"
    )

    harness.connect_camera()
    assert harness.publish_scene().state == "tracking"
    harness.status.clear()
    harness.wait_until("two stalled statuses", lambda: len(harness.status) >= 2)
    assert {message.status[0].message for message in harness.status} == {"stalled"}
    harness.wait_for_diagnostic("have stalled", "check the camera")
    assert len(harness.center) == 1
    assert harness.publish_scene().state == "tracking"


def test_tracker_reconnects_to_a_camera_with_another_reliability_or_size(harness):
    harness.start_tracker(initial_box=BOX)
    harness.publish_scene()
    image = harness.rig.render(Layout(START_PLACEMENT))

    for qos in (qos_profile_sensor_data, 10):
        harness.connect_camera(qos=qos)
        harness.center.clear()
        harness.wait_until(
            "a center",
            lambda: harness.publish_image(image) and harness.spin_for(0.05) or harness.center,
        )

    def is_reliable():
        subscriptions = harness.get_subscriptions_info_by_topic(f"{harness.namespace}/image")
        return [info.qos_profile.reliability.name for info in subscriptions] == ["RELIABLE"]

    harness.wait_until("a reliable subscription", is_reliable)
    harness.connect_camera()
    assert harness.publish_and_wait(image[::2, ::2]).state == "lost"
    harness.wait_for_diagnostic("320x240", "640x480", "teach again")
    assert harness.get_center(harness.publish_scene_until("tracking")) == pytest.approx(
        START_CENTER, abs=0.05
    )


def test_incompatible_forced_reliability_is_reported(harness):
    harness.create_publisher(Image, "image", qos_profile_sensor_data)
    harness.start("tracker_node", reliability="reliable")
    assert (
        "set reliability to auto"
        in harness.wait_for_diagnostic("the camera is best effort").message
    )


def test_large_best_effort_images_arrive_with_the_shipped_profile(harness):
    harness.camera = harness.create_publisher(Image, "image", qos_profile_sensor_data)
    harness.start_tracker(camera=False)
    large_image = np.zeros((1024, 1280, 3), np.uint8)
    harness.status.clear()
    harness.wait_until(
        "the link",
        lambda: harness.publish_image(large_image[:8]) and harness.spin_for(0.05) or harness.status,
    )
    assert [harness.publish_and_wait(large_image).state for _ in range(8)] == ["waiting"] * 8


def test_backlog_is_dropped_for_the_newest_frame_and_counted(harness):
    harness.start_tracker(initial_box=BOX)
    harness.publish_scene(frames=5)
    image = harness.rig.render(Layout(START_PLACEMENT))
    harness.processes["tracker_node"].send_signal(signal.SIGSTOP)
    newest = [harness.publish_image(image) for _ in range(30)][-1]
    harness.processes["tracker_node"].send_signal(signal.SIGCONT)

    harness.wait_for_message(harness.center, newest)
    processed_count = len(harness.center)
    assert processed_count < 35
    counts = get_values(
        harness.wait_for_diagnostic("dropped", "Fast DDS profile", f"'frames': '{processed_count}'")
    )
    assert int(counts["dropped"]) == 35 - processed_count


def test_invalid_stamps_are_reported_and_a_looping_bag_restarts(harness):
    harness.start_tracker(initial_box=BOX)
    start_image = harness.rig.render(Layout(START_PLACEMENT))
    for stamp in (0, 0, 7, 7):
        assert harness.publish_and_wait(start_image, stamp).state == "tracking"
    for _ in range(2):
        for step in range(1, 11):
            harness.publish_and_wait(
                harness.rig.render(Layout(Placement(200.5 + 6 * step, 180.5))), 7 + step / 30
            )
        assert harness.get_center(harness.publish_and_wait(start_image, 7)) == pytest.approx(
            START_CENTER, abs=0.05
        )
    harness.wait_for_diagnostic("stamps are zero")
    harness.wait_for_diagnostic("stamps repeat")
    harness.wait_for_diagnostic("jumped back")
    assert harness.read_log().count("stamps are zero") == 1


def test_undecodable_frames_are_logged_once_and_tracking_continues(harness):
    harness.start_tracker(initial_box=BOX)
    harness.publish_scene()
    unknown_encoding = make_raw_image(np.zeros((480, 640), np.uint8), "mono12p")
    without_data = Image(encoding="bgr8", width=640, height=480, step=1920)
    for _ in range(3):
        assert harness.publish_and_wait(unknown_encoding).state == "lost"
        assert harness.publish_and_wait(without_data).state == "lost"
        assert harness.publish_scene().state == "tracking"
    harness.wait_for_diagnostic("unknown encoding 'mono12p'", "bgr8")
    assert harness.read_log().count("mono12p") == 1


def test_malformed_messages_cause_no_crash_and_no_nonfinite_output(harness):
    harness.start_tracker(initial_box=BOX, target_width=0.05, goal=[300, 200])
    harness.publish_camera_info()
    info_publisher = harness.connect(CameraInfo, "camera_info")
    box_publisher = harness.connect(RegionOfInterest, "pixtrack/set_target")
    pixels = harness.rig.render(Layout(START_PLACEMENT))
    sides = st.integers(0, 700) | st.integers(0, 2**32 - 1)
    malformed_boxes = st.builds(
        RegionOfInterest, x_offset=sides, y_offset=sides, width=sides, height=sides
    )
    sizes = st.sampled_from([0, 1, 2, 480, 640, 1920, 2**31, 2**32 - 1])
    malformed_images = st.builds(
        Image,
        encoding=st.sampled_from([*ENCODINGS, "", "ü"]),
        width=st.just(640) | sizes,
        height=st.just(480) | sizes,
        step=st.just(1920) | sizes,
        is_bigendian=st.integers(0, 255),
        data=st.sampled_from([b"", b"\xff" * 64]) | st.builds(pixels.tobytes),
    )

    @settings(max_examples=60, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(
        image=st.builds(lambda: pixels) | malformed_images,
        stamp=st.none() | st.floats(-(2**31), 2**31 - 1),
        box=st.none() | malformed_boxes,
        k_index=st.integers(0, 8),
        k=st.floats(),
        d=st.lists(st.floats(), max_size=9),
    )
    def check_outputs_are_finite(image, stamp, box, k_index, k, d):
        if box:
            box_publisher.publish(box)
        info = harness.make_camera_info()
        info.k[k_index], info.d = k, d
        info_publisher.publish(info)
        status = harness.publish_and_wait(image, stamp)
        numbers = (status.values.get(key, 0) for key in ("score", "angle", "sigma"))
        assert all(math.isfinite(float(number)) for number in numbers)

    check_outputs_are_finite()
    for topic in (harness.center, harness.bbox, harness.scale, harness.pose, harness.offset):
        assert topic and not re.search(r"\b(nan|inf)\b", str(list(topic)))
    harness.set_target(*BOX)
    harness.publish_scene_until("tracking")


def test_repeated_noisy_image_is_reported_as_stalled(harness):
    harness.start_tracker(initial_box=BOX, meters_per_pixel=1e-4, goal=list(START_CENTER))
    harness.publish_scene_until_aligned()
    image = harness.rig.render(Layout(START_PLACEMENT))
    statuses = [harness.publish_and_wait(image, stamp) for stamp in (200, 201, 900)]
    assert [status.state for status in statuses] == ["tracking", "tracking", "stalled"]
    assert [status.values["repeated"] for status in statuses] == ["false", "true", "false"]
    assert [status.values["measured"] for status in statuses] == 2 * ["x,y,scale,angle"] + [""]
    harness.wait_for_diagnostic(FROZEN_MESSAGE)
    assert not harness.aligned[-1].data and harness.offset[-1].header == statuses[1].header
    assert (
        harness.publish_and_wait(harness.rig.render(Layout(START_PLACEMENT)), 901).state
        == "tracking"
    )


def test_two_cameras_on_one_topic_suppress_the_offset(harness):
    harness.start_tracker(initial_box=BOX, meters_per_pixel=1e-4, goal=list(START_CENTER))
    harness.publish_scene(frames=8)
    first, second = harness.camera, harness.connect(Image, "image")
    assert harness.publish_scene().state == "tracking"  # An idle publisher is ignored.
    for _ in range(5):
        harness.camera = second
        second_status = harness.publish_scene(Placement(START_PLACEMENT.x + 20, START_PLACEMENT.y))
        harness.camera = first
        first_status = harness.publish_scene()
    assert (
        "two cameras" in first_status.values["reason"]
        and "two cameras" in second_status.values["reason"]
    )
    harness.wait_for_diagnostic("two cameras publish on")
    assert not {first_status.header.frame_id, second_status.header.frame_id} & {
        message.header.frame_id for message in harness.offset
    }
    harness.destroy_publisher(second)
    assert harness.get_offset(harness.publish_scene_until("tracking"))[:2] == pytest.approx(
        [0, 0], abs=1e-5
    )


def test_alternating_frame_ids_suppress_the_offset(harness):
    harness.start_tracker(initial_box=BOX, meters_per_pixel=1e-4, goal=list(START_CENTER))

    def send_image(frame_id):
        image = make_raw_image(harness.rig.render(Layout(START_PLACEMENT)), "bgr8")
        harness.sent_count += 1
        image.header.frame_id, image.header.stamp.sec = frame_id, harness.sent_count
        harness.camera.publish(image)
        return get_values(harness.wait_for_message(harness.status, image.header).status[0])

    reasons = [send_image(frame_id)["reason"] for frame_id in "aababa"]
    assert reasons[:2] == ["", ""] and "new frame_id" in reasons[2]
    assert all("alternate between frame_ids" in reason for reason in reasons[3:])
    harness.wait_for_diagnostic("alternate between frame_ids")
    assert len(harness.offset) == 2
    harness.wait_until("recovery", lambda: harness.spin_for(0.3) or send_image("b")["measured"])


def test_two_trackers_with_one_name_suppress_the_offset(harness):
    harness.start_tracker(initial_box=BOX, meters_per_pixel=1e-4, goal=list(START_CENTER))
    harness.publish_scene()
    duplicate_publisher = harness.create_publisher(PoseStamped, "pixtrack/offset", 1)
    status = harness.publish_scene_until("lost")
    harness.wait_for_diagnostic("two trackers publish on")
    assert harness.offset[-1].header != status.header
    harness.destroy_publisher(duplicate_publisher)
    harness.get_offset(harness.publish_scene_until("tracking"))
