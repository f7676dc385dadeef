"""Product changes, triggered cameras, ~/find and TF, over DDS."""

import importlib.util
import itertools
import math

import numpy as np
import pytest
from geometry_msgs.msg import PoseArray
from rcl_interfaces.msg import Parameter
from rcl_interfaces.srv import GetParameters, ListParameters, SetParameters
from ros_harness import BOX, START_PLACEMENT, get_values
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool

from pixtrack_ros import Tracker
from pixtrack_ros.ros.common import messages
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.vision.target_file import load_target, save_target

HAS_TF2_MSGS = importlib.util.find_spec("tf2_msgs") is not None


def write_target_file(path, rig, goal_x, region=None):
    tracker = Tracker(search_region=region)
    tracker.init(rig.render(Layout(START_PLACEMENT)), BOX)
    save_target(
        path,
        tracker.target,
        {"center_x": goal_x, "center_y": START_PLACEMENT.y, "scale": 1, "angle": 0},
    )
    return str(path)


def test_product_change_during_a_stream_is_atomic(harness):
    rigs = Rig("bracket"), Rig("gear")
    paths = [
        write_target_file(harness.directory / "a", rigs[0], START_PLACEMENT.x + 10, "0,0,320,480"),
        write_target_file(harness.directory / "b", rigs[1], START_PLACEMENT.x - 20),
    ]
    harness.start_tracker(target_file=paths[0], meters_per_pixel=1e-4, every_frame=True)
    assert harness.read_parameter("search_region").string_value == "0,0,320,480"
    refusal = harness.set_parameter("target_file", __file__)
    assert not refusal.successful and "no target file" in refusal.reason
    assert harness.publish_scene().values["target_file"] == paths[0]

    product_by_frame = {}
    for change_index in range(1, 5):
        for frame_index in range(6):
            header = harness.publish_image(rigs[frame_index % 2].render(Layout(START_PLACEMENT)))
            product_by_frame[header.frame_id] = frame_index % 2
        assert harness.set_parameter("target_file", paths[change_index % 2]).successful
        region = harness.read_parameter("search_region").string_value
        assert region == ("" if change_index % 2 else "0,0,320,480")
    harness.get_offset(harness.publish_scene())
    file_by_frame = {
        message.header.frame_id: get_values(message.status[0])["target_file"]
        for message in harness.status
    }
    offsets = [message for message in harness.offset if message.header.frame_id in product_by_frame]
    assert {product_by_frame[message.header.frame_id] for message in offsets} == {0, 1}
    for offset in offsets:
        product = product_by_frame[offset.header.frame_id]
        assert offset.pose.position.x == pytest.approx((-1e-3, 2e-3)[product], abs=1e-5)
        assert file_by_frame[offset.header.frame_id] == paths[product]

    assert harness.set_parameter("target_file", str(harness.directory / "typo")).successful
    assert harness.publish_scene().values["target_file"] == paths[0]


def test_product_change_disables_the_servo(harness):
    paths = [write_target_file(harness.directory / name, harness.rig, 0) for name in "ab"]
    harness.start("servo_node", disable_after=600.0)
    harness.start_tracker(camera=False, target_file=paths[1])
    next_paths = itertools.cycle(paths)

    def enable_and_change_product():
        """Repeated, because the servo may not have discovered the tracker yet."""
        assert harness.call(SetBool, "pixtrack_servo/enable", data=True).success
        assert harness.set_parameter("target_file", next(next_paths)).successful
        harness.spin_for(0.1)

    harness.wait_for_diagnostic(
        "pixtrack has changed its target",
        "disabled",
        node="pixtrack_servo",
        on_poll=enable_and_change_product,
    )


def test_reselecting_target_file_reloads_it_but_loading_a_dump_does_not(harness):
    path = write_target_file(
        harness.directory / "a.npz", harness.rig, START_PLACEMENT.x + 10, "0,0,320,480"
    )
    harness.start_triggered(target_file=path, meters_per_pixel=1e-4)
    harness.publish_scene()
    assert harness.call_tracker_service("set_goal").success
    assert harness.set_parameter("search_region", "0,0,400,400").successful

    names = harness.call(ListParameters, "pixtrack/list_parameters").result.names
    values = harness.call(GetParameters, "pixtrack/get_parameters", names=names).values
    dump = [Parameter(name=name, value=value) for name, value in zip(names, values, strict=True)]
    results = harness.call(SetParameters, "pixtrack/set_parameters", parameters=dump).results
    assert results[names.index("target_file")].successful
    assert harness.get_offset(harness.publish_scene())[0] == pytest.approx(0, abs=1e-5)

    for change in (
        lambda: None,
        lambda: harness.set_parameter("goal", "100,100"),
        lambda: harness.call_tracker_service("reset"),
    ):
        change()
        assert harness.set_parameter("target_file", path).successful
        assert harness.get_offset(harness.publish_scene())[0] == pytest.approx(-1e-3, abs=1e-5)
        assert harness.read_parameter("search_region").string_value == "0,0,320,480"

    (harness.directory / "a.npz").unlink()
    assert harness.set_parameter("target_file", path).successful
    assert harness.publish_scene().values["target_file"] == ""


def test_saving_a_new_target_archives_the_replaced_one_once(harness):
    path = write_target_file(harness.directory / "a.npz", harness.rig, START_PLACEMENT.x + 10)
    harness.start_tracker(target_file=path)
    harness.set_target(166, 146, 70, 70)
    harness.wait_until("the new target", lambda: not harness.publish_scene().values["target_file"])
    for _ in range(2):
        assert harness.call_tracker_service("save_target").success
    (archived_path,) = (harness.directory / "a.npz.replaced").iterdir()
    target, goal = load_target(archived_path)
    assert (list(target.box), goal["center_x"]) == (BOX, START_PLACEMENT.x + 10)
    assert str(archived_path) in harness.read_log()
    assert harness.call_tracker_service("list_targets").message == "a.npz"


def test_each_triggered_image_gets_one_result_and_find_lists_all_instances(harness):
    matches = harness.record_messages(PoseArray, "pixtrack/matches")
    harness.start_triggered(initial_box=BOX, stall_time=0.1)
    assert not harness.call_tracker_service("find").success
    harness.publish_scene()
    assert harness.set_parameter("meters_per_pixel", 1e-4).successful
    harness.publish_scene(goal := Placement(400, 300, 1, 2.0))
    assert harness.call_tracker_service("set_goal").success
    harness.spin_for(0.4)  # Exceeds stall_time, which must not apply to a triggered camera.
    layouts = [
        Layout(goal),
        Layout(None),
        Layout(START_PLACEMENT),
        Layout(START_PLACEMENT, twin=goal),
    ]
    headers = [harness.publish_image(image) for image in list(map(harness.rig.render, layouts))]
    harness.wait_for_message(harness.status, headers[-1])
    # A viewer that subscribes late still receives the last image.
    harness.wait_for_message(harness.record_messages(Image, "pixtrack/debug_image"), headers[-1])
    harness.wait_until("every ~/aligned", lambda: len(harness.aligned) >= 6)
    assert [message.header for message in harness.status][2:] == headers
    assert [message.status[0].message for message in harness.status][2:] == 2 * ["tracking", "lost"]
    assert [message.data for message in harness.aligned][2:] == [True, False, False, False]

    for meters_per_pixel, unit, origin in (1e-4, "meters", (319.5, 239.5)), (0.0, "pixels", (0, 0)):
        matches.clear()
        assert harness.set_parameter("meters_per_pixel", meters_per_pixel).successful
        assert harness.call_tracker_service("find").message == f"2 found, in {unit}"
        poses = sorted(
            messages.read_pose(pose).tolist()
            for pose in harness.wait_for_message(matches, headers[-1]).poses
        )
        centers = np.array(poses)[:, :2] / (meters_per_pixel or 1) + origin
        assert centers.ravel() == pytest.approx(
            [START_PLACEMENT.x, START_PLACEMENT.y, 400, 300], abs=0.1
        )
        assert poses[1][5] == pytest.approx(2.0, abs=0.003)


def render_chip_images(harness):
    harness.rig = Rig("chip", "plain")
    complete_image = harness.rig.render(Layout(START_PLACEMENT))
    occluded_image, x, y = complete_image.copy(), round(START_PLACEMENT.x), round(START_PLACEMENT.y)
    occluded_image[y - 3 : y + 11, x - 50 : x - 23] = 20  # A finger, which covers the dot.
    return complete_image, occluded_image, ",".join(map(str, harness.rig.make_box(START_PLACEMENT)))


def test_find_omits_a_part_whose_orientation_mark_is_hidden(harness):
    matches = harness.record_messages(PoseArray, "pixtrack/matches")
    complete_image, occluded_image, box = render_chip_images(harness)
    harness.start_triggered(initial_box=box)
    harness.publish_and_wait(complete_image)
    assert harness.call_tracker_service("find").message == "1 found, in pixels"
    header = harness.publish_and_wait(occluded_image).header
    assert harness.call_tracker_service("find").message.startswith(
        "0 found, in pixels; 1 more left out"
    )
    assert not harness.wait_for_message(matches, header).poses


def test_matches_have_no_uncertain_or_ambiguous_tilt(harness):
    matches = harness.record_messages(PoseArray, "pixtrack/matches")
    harness.start_triggered(initial_box=BOX, teach_distance=0.5)
    harness.publish_camera_info()

    def find_poses(placement):
        status = harness.publish_scene(placement)
        assert status.state == "tracking" and harness.call_tracker_service("find").success
        poses = harness.wait_for_message(matches, status.header).poses
        return status.values["tilt"], list(map(messages.read_pose, poses))

    assert find_poses(Placement(230, 190, tilt=0.4)) == ("ambiguous", [])
    assert harness.set_parameter("size_tolerance", 0.02).successful  # Resets the plane's normal.
    tilt_status, (pose,) = find_poses(Placement(400, 300, tilt=0.2))
    assert tilt_status == "uncertain" and pose[3:5].tolist() == [0, 0]
    assert pose[2] == pytest.approx(0.5, rel=0.02)


@pytest.mark.skipif(HAS_TF2_MSGS, reason="tf2_msgs is installed")
def test_publish_tf_is_refused_without_tf2_msgs(harness):
    harness.start_tracker(initial_box=BOX)
    result = harness.set_parameter("publish_tf", True)
    assert not result.successful and "tf2_msgs" in result.reason
    assert harness.publish_scene().state == "tracking"


def test_only_measured_poses_are_published_on_tf(harness):
    tf_messages = harness.record_messages(pytest.importorskip("tf2_msgs.msg").TFMessage, "/tf")
    harness.start_tracker(initial_box=BOX, teach_distance=0.5, target_frame="part")
    harness.publish_camera_info()
    assert harness.set_parameter("publish_tf", True).successful
    harness.wait_until("a transform", lambda: harness.publish_scene() and tf_messages)
    hidden = harness.publish_scene(None)
    status = harness.publish_scene_until("tracking", Placement(300, 200, 1, 1.0))
    pose = harness.wait_for_message(harness.pose, status.header).pose.pose
    harness.wait_until(
        "the last transform", lambda: tf_messages[-1].transforms[0].header == status.header
    )
    assert all(message.transforms[0].header != hidden.header for message in tf_messages)
    last = tf_messages[-1].transforms[0]
    assert last.child_frame_id == "part" and last.transform.rotation == pose.orientation
    assert last.transform.rotation.z == pytest.approx(math.sin(0.5), abs=0.003)
    translation = last.transform.translation
    assert (translation.x, translation.y, translation.z) == (
        pose.position.x,
        pose.position.y,
        pose.position.z,
    )


def test_ambiguous_angle_is_not_published_on_tf(harness):
    tf_messages = harness.record_messages(pytest.importorskip("tf2_msgs.msg").TFMessage, "/tf")
    complete_image, occluded_image, box = render_chip_images(harness)
    harness.start_triggered(initial_box=box, meters_per_pixel=1e-4, publish_tf=True)
    harness.wait_until(
        "a transform", lambda: harness.publish_and_wait(complete_image) and tf_messages
    )
    ambiguous, last = (
        harness.publish_and_wait(occluded_image),
        harness.publish_and_wait(complete_image),
    )
    harness.wait_until(
        "the last transform", lambda: tf_messages[-1].transforms[0].header == last.header
    )
    assert ambiguous.state == "tracking"
    assert all(message.transforms[0].header != ambiguous.header for message in tf_messages)


def test_same_goal_can_be_set_again_after_it_was_cleared(harness):
    harness.start_tracker(initial_box=BOX, meters_per_pixel=1e-4, goal="210.5,180.5")
    harness.publish_scene()
    for clear in (
        lambda: harness.call_tracker_service("reset") and harness.set_target(*BOX),
        lambda: harness.set_parameter(
            "target_file", write_target_file(harness.directory / "a", harness.rig, 0)
        ),
    ):
        clear()
        harness.publish_scene_until("tracking")
        assert harness.set_parameter("goal", "210.5,180.5").successful
        assert harness.get_offset(harness.publish_scene())[0] == pytest.approx(-1e-3, abs=1e-5)
