"""The align job and the calibrated servo, in simulated time."""

import math
from dataclasses import replace

import numpy as np
import pytest
from cell_loop import CellLoop, make_calibrated_loop

from pixtrack_ros.errors import MotionError
from pixtrack_ros.sim.cell import DESIGNS, JOINTS

for_each_stage_type = pytest.mark.parametrize("joints", [JOINTS, ()], ids=["position", "velocity"])


def get_rejection_message(loop):
    job = loop.align()
    assert not job.succeeded and not loop.moves and not np.any(loop.twists)
    return job.message


@pytest.mark.parametrize(
    ("design", "max_angle_error"), [("crosses", 0.005), ("two_cameras", 0.001)]
)
def test_two_round_targets_determine_the_angle_and_one_does_not(design, max_angle_error):
    loop = make_calibrated_loop(design, is_round=True, deadband=1.2e-6, deadband_angle=1.5e-5)
    assert loop.align().succeeded
    assert np.less(loop.get_error(), (2e-6, max_angle_error)).all()
    assert "no angle shows" in get_rejection_message(make_calibrated_loop(is_round=True))


@pytest.mark.parametrize("axis", ["z", "tilt_x", "tilt_y"])
def test_an_axis_that_the_calibration_does_not_model_is_rejected(axis):
    loop = make_calibrated_loop()
    loop.controller.settings = replace(loop.controller.settings, axes=("x", "y", axis))
    assert f"the calibration has no {axis}" in get_rejection_message(loop)


def test_an_aligned_part_is_not_moved():
    loop = make_calibrated_loop()
    assert loop.align().succeeded
    assert loop.align().message.endswith("in 0 moves") and not loop.moves


def test_align_is_rejected_without_a_calibration_a_goal_or_a_target():
    with pytest.raises(MotionError, match="no calibration"):
        CellLoop(DESIGNS["crooked"]).align()
    loop = make_calibrated_loop("crosses")
    loop.muted = {"t1"}
    assert "t1 does not measure its target: nothing like" in get_rejection_message(loop)
    loop.muted, loop.goals["t0"] = set(), None
    assert "t0 has no goal" in get_rejection_message(loop)


def test_align_is_rejected_for_excess_travel_or_spacing_error():
    loop = make_calibrated_loop("two_cameras", max_travel=0.005, shift=0.0055, angle=0.0)
    assert "max_travel" in get_rejection_message(loop)
    loop.move_camera(1, center=loop.cell.design.cameras[1].center + 3e-4)
    assert "spacing" in get_rejection_message(loop)


@pytest.mark.parametrize("degrees", [3, 90, 180])
def test_a_camera_rotated_after_calibration_is_reported_with_bounded_travel(degrees):
    loop = make_calibrated_loop(shift=0.004, angle=0.0)
    loop.move_camera(0, roll=loop.cell.design.cameras[0].roll + math.radians(degrees))
    loop.configure_servo(axes="x,y")
    job = loop.align()
    assert not job.succeeded and "camera" in job.message and "calibrate" in job.message
    assert np.hypot(*np.array(loop.path)[:, :2].T).max() < 0.0042


def test_align_fails_after_max_tries():
    job = (loop := make_calibrated_loop(deadband=0.0, max_tries=2)).align()
    assert not job.succeeded and "after 2 moves" in job.message and len(loop.moves) == 2


@for_each_stage_type
@pytest.mark.parametrize("fault", ["t0", "joints", "stop"])
def test_a_fault_ends_the_job_with_the_stage_stopped(joints, fault):
    loop = make_calibrated_loop(joints=joints, shift=0.008, angle=0.0, max_speed=0.003)

    def inject_fault(seconds):
        if seconds > 0.8 and (fault == "stop" or (fault == "joints" and not joints)):
            loop.request_stop()
        elif seconds > 0.8:
            loop.muted = {fault}

    job = loop.align(on_tick=inject_fault)
    final_joints = np.array(loop.stage.joints)
    loop.run_for(2.0)
    assert not job.succeeded and loop.controller.state == "disabled"
    assert loop.job_duration < (8 if joints and fault == "joints" else 2.2)
    assert (
        abs(np.array(loop.stage.joints) - final_joints).max() < 3e-5 and loop.get_error()[0] > 0.004
    )


@for_each_stage_type
def test_no_command_exceeds_the_limits(joints):
    limits = {"max_speed": 0.004, "max_angular_speed": 0.03, "max_acceleration": 0.02}
    loop = make_calibrated_loop(shift=0.005, angle=0.02, joints=joints, **limits)
    assert loop.align().succeeded
    velocities = np.diff(loop.path, axis=0) * 100
    assert (
        0.003 < np.hypot(*velocities[:, :2].T).max() <= 0.004
        and abs(velocities[:, 2]).max() <= 0.03
    )
    assert np.hypot(*np.diff(velocities[:, :2], axis=0).T).max() * 100 <= 0.02


@pytest.mark.parametrize("is_stage_rotated", [False, True])
def test_a_velocity_stage_rotates_about_the_part(is_stage_rotated):
    """Either the part is rotated on the stage, or the stage was rotated by an external command."""
    loop, angle = make_calibrated_loop("far_pivot", 0.0, 0.0, joints=()), math.radians(10)
    if is_stage_rotated:
        loop.run_for(0.6)
        for _ in range(10):
            loop.stage.set_velocity(
                (0.15 * (1 - math.cos(angle)), -0.15 * math.sin(angle), angle), loop.now
            )
            loop.run_for(0.1)
        loop.stage.set_velocity((0, 0, 0), loop.now)
        loop.run_for(1.0)
    loop.cell.load_part(0.0, angle)
    loop.run_for(0.1)
    loop.controller.enable(loop.now)
    position_errors = []
    for _ in range(140):
        loop.run_for(0.1)
        position_errors.append(loop.get_error()[0])
    assert loop.controller.state == "enabled", loop.controller.fault
    assert max(position_errors) < 5e-4 and np.less(loop.get_error(), (3e-5, 0.05)).all()
    assert max(np.hypot(*twist[0, :2]) for twist in loop.twists) <= 0.01 + 1e-12


def test_align_and_the_continuous_servo_are_mutually_exclusive():
    loop = make_calibrated_loop(joints=())
    loop.controller.enable(loop.now)
    with pytest.raises(MotionError, match="is enabled"):
        loop.align()
    with pytest.raises(MotionError, match="~/align"):
        CellLoop(DESIGNS["crooked"]).controller.enable(0.0)


def test_align_fails_if_one_target_is_lost_while_waiting_for_another():
    loop = make_calibrated_loop("two_cameras")
    assert loop.align().succeeded

    def alternate_muted_tracker(seconds):
        loop.muted = {"t1"} if seconds < 0.6 else {"t0"}

    job = loop.align(on_tick=alternate_muted_tracker)
    assert not job.succeeded and "t0 does not measure" in job.message and not loop.moves
