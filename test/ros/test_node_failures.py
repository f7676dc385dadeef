"""Failure records, their replay, and a product that outlasts a restart, over DDS."""

import json
import os
from pathlib import Path

import cv2
from diagnostic_msgs.msg import DiagnosticArray
from example_helpers import BOX, WasherImages
from inspection_helpers import render_image, teach_drawing
from offline_helpers import get_cli_error, run_cli
from rclpy.qos import DurabilityPolicy, QoSProfile
from ros_harness import get_values, make_raw_image
from sensor_msgs.msg import CompressedImage, JointState
from std_srvs.srv import Trigger

from pixtrack_ros.ros.common import job_report
from pixtrack_ros.ros.common.job_report import JobReport
from pixtrack_ros.sim.backlit import HOLES
from pixtrack_ros.vision.target_file import load_target

LATCHED_QOS = QoSProfile(depth=8, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def wait_for_records(harness, count):
    """In the default directory, which the tests of one process share."""
    directory = Path(os.environ["ROS_HOME"], "pixtrack/failures")
    pattern = f"*{harness.namespace[1:]}_pixtrack*"
    harness.wait_until(f"{count} records", lambda: len(list(directory.glob(pattern))) >= count)
    return sorted(directory.glob(pattern))


def read_header(record):
    return json.loads((record / "record.json").read_text())


def explain_record(capfd, harness, record, *options):
    result = run_cli(capfd, "explain", record, "-o", harness.directory / "explained.png", *options)
    assert result.status == 0 and "same verdict" in result.out, result
    return result.out


def test_a_lasting_fault_makes_one_record_that_replays_and_teaches(harness, capfd):
    images, path = WasherImages(), harness.directory / "washer.npz"
    harness.start_tracker(initial_box=BOX, target_file=str(path), goal="100,100")
    joint_publisher = harness.connect(JointState, "joint_states")
    joint_publisher.publish(JointState(name=["x"], position=[0.25]))
    scenes = images.render_nominal, lambda: images.render_nominal(None), images.render_wide_bore
    for render_scene, frame_count in zip(scenes, (4, 25, 40), strict=True):
        for _ in range(frame_count):
            harness.publish_and_wait(render_scene())
    assert harness.call_tracker_service("save_target").success
    values = get_values(harness.wait_for_diagnostic("'failed': '2'"))
    assert (values["passed.found"], values["failed.lost.not_in_view"]) == ("1", "1")
    lost, rejected = wait_for_records(harness, 2)
    assert [read_header(record)["kind"] for record in (lost, rejected)] == ["lost", "rejected"]
    assert read_header(rejected)["joints"] == {"x": 0.25}

    assert "replay: nothing like the target" in explain_record(capfd, harness, lost)
    output = explain_record(capfd, harness, rejected, "--add-sample", path)
    assert "replay: a match" in output and "samples: 1" in output
    assert cv2.imread(str(harness.directory / "explained.png")).shape == (400, 320, 3)
    assert load_target(path)[1]["center_x"] == 100
    assert harness.set_parameter("target_file", str(path)).successful
    harness.wait_until(
        "the sample",
        lambda: harness.publish_and_wait(images.render_wide_bore()).state == "tracking",
    )

    harness.stop("tracker_node")
    harness.start_tracker(camera=False)
    lists = harness.record_messages(DiagnosticArray, "pixtrack/failures", qos=LATCHED_QOS)
    jpegs = harness.record_messages(CompressedImage, "pixtrack/failure_image", qos=LATCHED_QOS)
    harness.wait_until(
        "the records", lambda: len(jpegs) > 1 and lists and len(lists[-1].status) > 1
    )
    assert [entry.name for entry in lists[-1].status][-2:] == [rejected.name, lost.name]
    assert jpegs[0].header.frame_id == lost.name and bytes(jpegs[0].data[:2]) == b"\xff\xd8"


def test_a_failed_inspection_is_recorded_once_for_each_piece(harness, capfd):
    teach_drawing(capfd, harness.directory)
    harness.start_triggered(target_file=str(harness.directory / "plate.npz"), tolerance=1e-4)
    for seed, angle in enumerate((1.0, 1.0, 2.0)):
        image = render_image(
            angle, cuts=(HOLES[0]._replace(center=8.2 + 8j), *HOLES[1:]), seed=seed
        )
        harness.publish_and_wait(make_raw_image(image, "mono8"))
        assert not harness.call_tracker_service("inspect").success
    harness.wait_for_diagnostic("'failed.inspection.hole1.x': '3'")
    first, _ = wait_for_records(harness, 2)
    assert f"replay: {read_header(first)['reason']}\n" in explain_record(capfd, harness, first)
    other_path = harness.directory / "other.npz"
    assert run_cli(capfd, "teach", first, "--box", "60,60,80,80", "-o", other_path).status == 0
    options = "-o", harness.directory / "explained.png", "--add-sample", other_path
    assert "not the target" in get_cli_error(capfd, "explain", first, *options)


def test_each_failed_job_is_logged_counted_and_recorded(harness, capfd):
    harness.start("servo_node")
    harness.wait_for_diagnostic(node="pixtrack_servo")
    assert not harness.call(Trigger, "pixtrack_servo/align").success
    (record,) = wait_for_records(harness, 1)
    assert "nothing to replay" in run_cli(capfd, "explain", record).out

    harness.start_tracker(initial_box=BOX)
    harness.publish_and_wait(WasherImages().render_nominal())
    harness.wait_for_diagnostic("'passed.found': '1'")
    for _ in range(2):
        assert not harness.call(Trigger, "pixtrack_servo/align").success
    harness.wait_for_diagnostic(
        "'failed.align.there_is_no_calibration", "'failed': '3'", node="pixtrack_servo"
    )
    assert harness.read_log("servo_node").count("there is no calibration") == 3
    *_, record = records = wait_for_records(harness, 3)
    assert len(records) == 3 and read_header(record)["job"]["settings"]["trackers"] == ["pixtrack"]
    assert "replay: tracking at" in explain_record(capfd, harness, record)


def test_the_goal_cannot_be_set_during_a_job(harness):
    harness.start_tracker(initial_box=[161, 141, 80, 80])
    harness.publish_scene(frames=12)
    publisher = harness.connect(DiagnosticArray, "pixtrack/job")
    publisher.publish(DiagnosticArray())
    publisher.publish(JobReport(job_report.RUNNING, "aligning", "", {}, {}).make_message(harness))
    harness.wait_until(
        "a refusal", lambda: "is aligning" in harness.call_tracker_service("set_goal").message
    )
    publisher.publish(JobReport(job_report.SUCCEEDED, "align", "", {}, {}).make_message(harness))
    harness.wait_for_diagnostic("'passed.align': '1'")
    assert harness.call_tracker_service("set_goal").success


def test_a_directory_that_cannot_be_written_stops_only_the_recording(harness):
    (path := harness.directory / "file").touch()
    harness.start_tracker(initial_box=[161, 141, 80, 80], failure_directory=str(path / "records"))
    harness.publish_scene()
    harness.publish_scene_until("lost", None)
    harness.wait_for_diagnostic("failures are not recorded", "'failed': '1'")
    harness.publish_scene_until("tracking")


def test_a_restart_keeps_the_selected_product_and_says_so(harness):
    first, second = (str(harness.directory / name) for name in ("first.npz", "second.npz"))

    def restart_tracker():
        harness.stop("tracker_node")
        harness.spin_for(0.2)  # Receives the stopped node's last diagnostics.
        harness.diagnostics.clear()
        harness.start_tracker(target_file=first, search_region="1,2,30,40", camera=False)
        return get_values(harness.wait_for_diagnostic("'target_file': '/"))

    harness.start_tracker(initial_box=[161, 141, 80, 80], target_file=first)
    assert "no target to save" in harness.set_parameter("save_as", second).reason
    harness.publish_scene()
    assert harness.call_tracker_service("save_target").success
    assert harness.set_parameter("goal", "10,20").successful
    assert "cannot save" in harness.set_parameter("save_as", f"{first}/x.npz").reason
    for _ in range(2):
        assert harness.set_parameter("save_as", second).successful
        assert load_target(second)[1]["center_x"] == 10 and load_target(first)[1] is None
        os.replace(second, f"{second}.copy")
    os.replace(f"{second}.copy", second)
    harness.wait_until(
        "save_as to be empty", lambda: not harness.read_parameter("save_as").string_value
    )

    values = restart_tracker()
    assert values["target_file"] == harness.read_parameter("target_file").string_value == second
    assert not harness.read_parameter("search_region").string_value
    assert "last selected product" in values["notice"]
    assert harness.set_parameter("target_file", first).successful
    harness.wait_for_diagnostic("'notice': ''")
    assert harness.set_parameter("goal", "30,40").successful
    values = restart_tracker()
    assert values["target_file"] == first and "not saved" in values["notice"]
    assert restart_tracker()["notice"] == ""
