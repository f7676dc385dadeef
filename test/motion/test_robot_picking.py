"""Calibrating to the simulated arm, and its pick poses, without ROS."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pixtrack_ros.errors import RequestError
from pixtrack_ros.motion.robot.picker import Picker
from pixtrack_ros.motion.robot.settings import RobotSettings
from pixtrack_ros.motion.robot.tool import ToolPose
from pixtrack_ros.sim.arm import (
    FIRST_PART,
    GRASP_HEIGHT,
    TRAY_CENTER,
    VIEW_HEIGHT,
    VIEW_POSE,
    Arm,
    TrayPart,
    make_tool_pose,
    measure_pose_error,
    plan_samples,
)
from pixtrack_ros.sim.arm_session import ArmSession
from pixtrack_ros.station.snapshot import Snapshot

PART = TrayPart(TRAY_CENTER + 0.04 - 0.02j, 2.5)
TILT = Rotation.from_rotvec([0.01, 0, 0])


def make_session(mounting="fixed", shape="bracket", extent=1.0, **settings):
    session = ArmSession(Arm(mounting, shape), settings=RobotSettings(**settings))
    session.calibrate(extent)
    return session


@pytest.mark.parametrize(
    "mounting, shape", [("fixed", "bracket"), ("wrist", "flange"), ("fixed", "washer")]
)
def test_rendered_parts_are_picked(mounting, shape):
    session = ArmSession(Arm(mounting, shape), is_rendered=True)
    assert session.calibrate().startswith(f"{mounting} camera, held-out error 0.0")
    session.arm.load_tray()
    errors = session.measure_pick_errors(session.arm.parts)
    assert len(errors) == 6 and (errors < (0.15, 0.05)).all()


@pytest.mark.parametrize("mounting", ["fixed", "wrist"])
def test_any_base_frame_and_tool_frame_give_the_same_pick(mounting):
    base, flange = Rotation.from_rotvec([1.0, -2.0, 0.7]), Rotation.from_rotvec([0.3, 0.9, 2.0])

    def transform_tool(tool):
        position = base.apply(tool.position + tool.rotation.apply([0.03, 0.02, 0.1]))
        return ToolPose(position, base * tool.rotation * flange)

    arm = Arm(mounting)
    arm.read_tool = lambda: transform_tool(arm.tool)
    session = ArmSession(arm)
    assert session.calibrate().startswith(mounting)
    (pose,), _ = session.locate_parts([PART], make_tool_pose(TRAY_CENTER + 0.01, VIEW_HEIGHT, 3.1))
    assert max(measure_pose_error(pose, transform_tool(PART.grasp))) < 0.1


@pytest.mark.parametrize(
    "shape, expected", [("bracket", 2.5), ("flange", 2.5 - math.pi), ("washer", -1.0)]
)
def test_equivalent_grasp_is_nearest_to_the_tool(shape, expected):
    session = make_session(shape=shape)
    (pose,), _ = session.locate_parts([PART], make_tool_pose(0j, VIEW_HEIGHT, -1.0))
    assert max(measure_pose_error(pose, PART._replace(angle=expected).grasp)) < 0.1


def change_sample(tools, **changes):
    return [*tools[:5], tools[5]._replace(**changes), *tools[6:]]


@pytest.mark.parametrize(
    "change_tools, message",
    [
        (lambda tools: tools[:7], "too few samples"),
        (lambda tools: [tools[0], tools[3]] * 4, "along both x and y"),
        (lambda tools: [t._replace(rotation=tools[0].rotation) for t in tools], "rotation spans"),
        (
            lambda tools: change_sample(tools, position=tools[5].position + (0, 0, 0.002)),
            "height differs by .* in sample 6",
        ),
        (
            lambda tools: [
                t._replace(position=t.position + (0, 0, t.position[1] / 20)) for t in tools
            ],
            "height differs",
        ),
        (
            lambda tools: change_sample(tools, rotation=TILT * tools[5].rotation),
            "tilt differs by .* in sample 6",
        ),
    ],
)
def test_insufficient_samples_are_refused_with_the_cause(change_tools, message):
    session = ArmSession(Arm("fixed"))
    session.add_samples(change_tools(plan_samples(session.arm)))
    with pytest.raises(RequestError, match=message):
        session.picker.calibrate()
    assert session.picker.calibration is None


@pytest.mark.parametrize("index", [0, 5])
def test_slipped_part_is_refused_by_its_sample(index):
    session = ArmSession(Arm("fixed"))
    session.add_samples(plan_samples(session.arm))
    session.picker.samples[index].tool.position[0] += 0.001
    with pytest.raises(RequestError, match=f"disagree: sample {index + 1} "):
        session.picker.calibrate()


def test_samples_that_fit_both_mountings_are_refused():
    """A washer's positions on a circle, each with the rotation that matches its azimuth."""
    session = ArmSession(Arm("fixed", "washer", lean=0.0))
    angles = np.linspace(-3, 3, 12)
    session.add_samples(
        [make_tool_pose(TRAY_CENTER + 0.05 * np.exp(1j * a), GRASP_HEIGHT, a) for a in angles]
    )
    with pytest.raises(RequestError, match="each rotation at several positions"):
        session.picker.calibrate()


def test_sample_needs_one_part_of_one_product():
    session = make_session()
    capture = session.capture_image()
    for changes, message in (
        ({"instances": ()}, "but 0 were found"),
        ({"instances": capture.snapshot.instances * 2}, "but 2 were found"),
        ({"product_id": "other"}, "the target has changed"),
    ):
        with pytest.raises(RequestError, match=message):
            session.picker.add_sample(
                capture._replace(snapshot=capture.snapshot._replace(**changes))
            )
    assert session.picker.clear_samples() == "cleared 16 samples"


def test_doubtful_parts_are_withheld_with_the_reason():
    session = make_session(extent=0.4)
    corner = TrayPart(session.arm.unproject_pixel(55, 55))
    poses, message = session.locate_parts([FIRST_PART, corner, FIRST_PART._replace(height=0.003)])
    assert len(poses) == 1 and message.startswith("3 found, 1 to pick")
    assert "exceeds max_pick_error" in message and "another height" in message
    capture = session.capture_image()
    instances = (capture.snapshot.instances[0]._replace(measured_axes=("x", "y")),)
    snapshot = capture.snapshot._replace(instances=instances)
    poses, message = session.picker.locate(capture._replace(snapshot=snapshot))
    assert not poses and "angle is not measured" in message


def test_another_pose_frame_or_camera_is_refused():
    session = make_session("wrist")
    for changes, message in (
        ({"position": VIEW_POSE.position + (0, 0, 0.001)}, "calibrated height"),
        ({"rotation": TILT * VIEW_POSE.rotation}, "calibrated tilt"),
        ({"frame_id": "world"}, "frame_id 'world'"),
    ):
        with pytest.raises(RequestError, match=message):
            session.locate_parts([PART], VIEW_POSE._replace(**changes))
    capture = session.capture_image()
    with pytest.raises(RequestError, match="for the camera"):
        session.picker.locate(capture._replace(snapshot=capture.snapshot._replace(frame_id="b")))
    with pytest.raises(RequestError, match="no part is located"):
        session.picker.set_grasp(PART.grasp)


def test_grasp_needs_one_part_at_the_calibrated_height():
    session = make_session()
    for parts, message in (
        ([PART, FIRST_PART], "but 2 were found"),
        ([PART._replace(height=-0.005)], "another height"),
    ):
        session.locate_parts(parts)
        with pytest.raises(RequestError, match=message):
            session.picker.set_grasp(PART.grasp)


def test_grasps_are_kept_by_product_until_the_next_calibration(tmp_path):
    session = make_session("wrist", calibration_file=str(tmp_path / "robot.yaml"))
    session.locate_parts([PART])
    capture = session.capture_image()
    other = capture._replace(snapshot=capture.snapshot._replace(product_id="01234e56"))
    assert session.picker.locate(other) == (
        [],
        "1 found; this product has no grasp: call ~/set_grasp",
    )
    session.picker.set_grasp(VIEW_POSE)
    restarted = Picker(session.picker.settings)
    for product_capture, expected in (capture, PART.grasp), (other, VIEW_POSE):
        (pose,) = restarted.locate(product_capture).poses
        assert max(measure_pose_error(pose, expected)) < 0.15
    assert "grasps are dropped" in session.picker.calibrate()
    assert not session.picker.grasps and not Picker(session.picker.settings).grasps


def test_foreign_damaged_or_unwritable_file_is_reported(tmp_path):
    path, stage_path = tmp_path / "a.yaml", Path(__file__).with_name("calibration_version_2.yaml")
    shutil.copy(stage_path, path)
    settings = RobotSettings(calibration_file=str(path))
    with pytest.raises(RequestError, match="a.yaml is a stage calibration"):
        Picker(settings).start_locating()
    make_session(calibration_file=str(path))
    (archived_path,) = tmp_path.glob("a.yaml.replaced/*")
    assert archived_path.read_text() == stage_path.read_text()
    text = path.read_text()
    for old, new, message in (
        ("fixed", "wrist", "checksum"),
        ("version: 1", "version: 2", "up to 1"),
    ):
        path.write_text(text.replace(old, new))
        assert message in Picker(settings).file_problem
    with pytest.raises(RequestError, match="cannot save"):
        make_session(calibration_file=str(tmp_path / "missing/a.yaml"))


def test_snapshot_is_encoded_without_loss():
    snapshot = ArmSession(Arm("fixed")).capture_image().snapshot
    entries = snapshot.to_values()
    np.testing.assert_equal(tuple(Snapshot.from_values(entries)), tuple(snapshot))
    entries[1]["warp"] = "1,0,0,nan"
    with pytest.raises(RequestError, match="malformed"):
        Snapshot.from_values(entries)
