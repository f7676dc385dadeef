"""Metric pose, goal, and target files."""

import math
from dataclasses import replace

import numpy as np
import pytest
from offline_helpers import read_csv, run_cli
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from ros_harness import BOX, START_CENTER, START_PLACEMENT
from sensor_msgs.msg import CameraInfo

from pixtrack_ros import Tracker
from pixtrack_ros.cli.simulate import write_bag
from pixtrack_ros.offline.readers.sources import open_source
from pixtrack_ros.ros.common import messages
from pixtrack_ros.ros.process.harness import DEFAULT_TIMEOUT
from pixtrack_ros.sim.rig import DISTANCE, FOCAL_LENGTH, PART_WIDTH, Layout, Placement, Rig
from pixtrack_ros.sim.scenes import make_scene
from pixtrack_ros.vision.target_file import save_target

METERS_PER_PIXEL = DISTANCE / FOCAL_LENGTH
START_POSITION = (
    (START_PLACEMENT.x - 319.5) * METERS_PER_PIXEL,
    (START_PLACEMENT.y - 239.5) * METERS_PER_PIXEL,
    DISTANCE,
)


def get_position(message):
    position = message.pose.pose.position
    return position.x, position.y, position.z


def test_latched_camera_info_gives_a_pose_with_a_valid_covariance(harness):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    harness.create_publisher(CameraInfo, "camera_info", latched).publish(harness.make_camera_info())
    harness.start_tracker(initial_box=BOX, teach_distance=DISTANCE, size_tolerance=0.0)
    harness.wait_until("a pose", lambda: harness.publish_scene() and harness.pose)

    assert get_position(harness.pose[-1]) == pytest.approx(START_POSITION, abs=2e-4)
    variances = harness.pose[-1].pose.covariance.reshape(6, 6).diagonal()
    assert (variances > 0).all() and (variances[:3] < 1e-6).all() and (variances < 1e6).all()


def test_invalid_camera_info_suppresses_only_the_pose(harness):
    harness.start_tracker(initial_box=BOX, teach_distance=DISTANCE)
    harness.publish_scene()
    harness.wait_for_diagnostic("no pose", "camera_info")
    info_publisher, large_info = (
        harness.connect(CameraInfo, "camera_info"),
        harness.make_camera_info(),
    )
    large_info.width, large_info.height = 1280, 960
    for info, cause in [
        (CameraInfo(width=640, height=480), "not calibrated"),
        (large_info, "1280x960"),
    ]:
        info_publisher.publish(info)
        harness.publish_scene_until_logged(cause)
    assert harness.get_center(harness.publish_scene()) == pytest.approx(START_CENTER, abs=0.05)
    assert not harness.pose

    large_info.binning_x = large_info.binning_y = 2
    large_info.k[:] = [1600, 0, 639.5, 0, 1600, 479.5, 0, 0, 1]
    harness.publish_camera_info(large_info)
    assert get_position(harness.pose[-1]) == pytest.approx(START_POSITION, abs=2e-4)


def test_goal_is_taught_at_rest_and_gives_offset_and_alignment(harness):
    harness.start_tracker(initial_box=BOX, target_width=PART_WIDTH)
    assert "refined" in harness.call_tracker_service("set_goal").message
    harness.publish_camera_info()
    for step in range(12, -1, -1):
        harness.publish_scene(Placement(START_PLACEMENT.x + step / 2, START_PLACEMENT.y))
    refusal = harness.call_tracker_service("set_goal")
    assert not refusal.success and "not at rest" in refusal.message
    assert not harness.offset

    harness.publish_scene(frames=12)
    assert harness.call_tracker_service("set_goal").success
    harness.publish_scene_until_aligned()
    harness.set_parameter("stall_time", 0.1)
    harness.wait_until("a stall to end alignment", lambda: not harness.aligned[-1].data)

    offset = harness.get_offset(
        harness.publish_scene(
            Placement(START_PLACEMENT.x + 4, START_PLACEMENT.y - 2, 1, 0.05), frames=2
        )
    )
    assert offset == pytest.approx(
        [4 * METERS_PER_PIXEL, -2 * METERS_PER_PIXEL, 0, 0, 0, 0.05], abs=3e-4, rel=0.02
    )

    harness.set_target(*BOX)
    harness.wait_until(
        "the second target",
        lambda: harness.publish_scene() and harness.read_log().count("taught ") == 2,
    )
    assert "without a goal" in save_to_file(harness).message


def test_saved_target_and_goal_survive_a_restart_with_new_geometry(harness):
    harness.start_tracker(initial_box=BOX)
    assert "target_file" in harness.call_tracker_service("save_target").message
    harness.publish_scene(frames=12)
    assert harness.call_tracker_service("set_goal").success
    assert save_to_file(harness).success
    harness.stop("tracker_node")

    path = str(harness.directory / "part.npz")
    harness.start_tracker(target_file=path, initial_box=[400, 20, 60, 60], meters_per_pixel=1e-4)
    status = harness.publish_scene(
        Placement(START_PLACEMENT.x + 160, START_PLACEMENT.y + 120), frames=10
    )
    assert harness.get_offset(status)[:2] == pytest.approx([0.016, 0.012], abs=0.1e-4)

    assert harness.call_tracker_service("reset").success
    assert not harness.call_tracker_service("save_target").success
    assert harness.publish_scene().state == "waiting"


@pytest.mark.parametrize("cause", ["damaged", "for 640x480 images"])
def test_invalid_target_file_is_reported_and_not_modified(harness, cause):
    path, image = harness.directory / "part.npz", harness.rig.render(Layout(START_PLACEMENT))
    tracker = Tracker()
    tracker.init(image, BOX)
    save_target(path, tracker.target)
    if cause == "damaged":
        path.write_bytes(path.read_bytes()[:500])
    content = path.read_bytes()

    harness.start_tracker(target_file=str(path), initial_box=BOX)
    for _ in range(2):
        assert harness.publish_and_wait(np.ascontiguousarray(image[:400])).state == "waiting"
    harness.wait_for_diagnostic(str(path), cause)
    assert path.read_bytes() == content


def test_unmeasured_axis_is_never_aligned(harness):
    goal = [*START_CENTER, 1.0, math.tau]
    harness.start_tracker(initial_box=BOX, meters_per_pixel=1e-4, goal=goal, aligned_axes="x,y,z")
    assert harness.get_offset(harness.publish_scene(frames=15)) == pytest.approx([0] * 6, abs=1e-3)
    harness.wait_for_diagnostic("z can't be measured")
    assert not any(message.data for message in harness.aligned)


def save_to_file(harness):
    assert harness.set_parameter("target_file", str(harness.directory / "part.npz")).successful
    return harness.call_tracker_service("save_target")


def test_round_part_has_zero_angle_offset(harness):
    harness.rig = Rig("washer")
    harness.start_tracker(initial_box=BOX, meters_per_pixel=1e-4, goal="210.5,180.5,1,0.5")
    offset = harness.get_offset(harness.publish_scene(frames=5))
    assert offset == pytest.approx([-1e-3, 0, 0, 0, 0, 0], abs=1e-5)


def test_tilted_part_at_its_goal_is_aligned(harness):
    harness.start_tracker(initial_box=BOX, target_width=PART_WIDTH)
    harness.publish_camera_info()
    for degrees in range(16):
        harness.publish_scene(tilted := replace(START_PLACEMENT, tilt=math.radians(degrees)))
    harness.publish_scene(tilted, frames=12)
    assert harness.call_tracker_service("set_goal").success
    harness.publish_scene_until_aligned(tilted)
    assert harness.pose[-1].pose.covariance[14] > 1e-3**2


def test_rewriting_the_goal_parameter_keeps_a_taught_goal(harness):
    harness.start_tracker(initial_box=BOX, meters_per_pixel=1e-4, goal=[300.0, 200.0, 1.0, 1 / 7])
    harness.publish_scene(frames=12)
    assert harness.call_tracker_service("set_goal").success
    assert harness.set_parameter("goal", harness.read_parameter("goal").string_value).successful
    assert harness.get_offset(harness.publish_scene())[:2] == pytest.approx([0, 0], abs=1e-5)


def test_offline_tracking_of_a_bag_matches_the_node(harness, capfd, tmp_path):
    pytest.importorskip("rosbags")
    scene = make_scene("arm", 60)
    write_bag(scene, tmp_path / "bag")
    values = {
        "target_width": PART_WIDTH,
        "goal": "268.8,223.6",
        "tolerance_x": 0.002,
        "tolerance_y": 0.002,
    }
    flags = [word for name, value in values.items() for word in ("--set", f"{name}={value}")]
    box = ",".join(map(str, scene.box))
    run_cli(capfd, "track", tmp_path / "bag", "--box", box, *flags, "-o", tmp_path / "a.csv")
    rows = read_csv(tmp_path / "a.csv")
    assert {row["aligned"] for row in rows} == {"0", "1"} and not all(
        row["offset_x_m"] for row in rows
    )

    harness.start_tracker(initial_box=box, every_frame=True, **values)
    info_publisher = harness.connect(CameraInfo, "camera_info")
    info_publisher.publish(harness.make_camera_info())
    assert info_publisher.wait_for_all_acked(Duration(seconds=DEFAULT_TIMEOUT))
    harness.read_parameter("goal")  # The executor handles a received camera_info before this.
    headers = [
        harness.publish_and_wait(recorded.frame.read_all(), recorded.stamp).header
        for recorded in open_source(tmp_path / "bag")
    ]
    expected_count = sum(bool(row["offset_x_m"]) for row in rows)
    harness.wait_until(
        "all results",
        lambda: (
            len(harness.offset) >= expected_count and len(harness.aligned) >= len(harness.status)
        ),
    )
    assert [int(message.data) for message in harness.aligned][-60:] == [
        int(row["aligned"]) for row in rows
    ]
    published = {
        message.header.frame_id: messages.read_pose(message.pose) for message in harness.offset
    }
    for header, row in zip(headers, rows, strict=True):
        names = ("x_m", "y_m", "z_m", "tilt_x", "tilt_y", "angle") if row["offset_x_m"] else ()
        cells = [float(row[f"offset_{name}"] or 0) for name in names]
        assert list(published.get(header.frame_id, [])) == pytest.approx(cells, abs=2e-9)
