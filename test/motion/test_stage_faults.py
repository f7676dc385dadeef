"""Faulty controllers, encoders and cameras, in simulated time."""

import math

import numpy as np
import pytest
from cell_loop import TIGHT_DEADBANDS, CellLoop, make_calibrated_loop

from pixtrack_ros.sim.cell import DESIGNS, JOINTS


@pytest.fixture
def loop():
    return make_calibrated_loop(**TIGHT_DEADBANDS)


def get_max_speed(loop):
    return np.hypot(*np.array(loop.setpoint_velocities)[:, :2].T).max()


def get_travel(loop):
    return np.hypot(*(np.array(loop.path) - loop.path[0])[:, :2].T).max()


def make_timed_callback(time, action):
    return lambda seconds: seconds == pytest.approx(time) and action()


@pytest.mark.parametrize("origin", [0.0, 0.0003, 0.002, 0.05])
@pytest.mark.parametrize("period", [0.1, 1.0])
def test_a_second_publisher_of_zeros_is_reported_and_causes_no_jump(origin, period):
    loop = CellLoop(DESIGNS["crooked"], max_travel=0.01)
    loop.joint_origin[:2], loop.zeros_period = origin, period
    loop.configure_stage(theta_origin=0.0)
    job = loop.calibrate()
    assert not job.succeeded and "joint_state_publisher" in job.message
    assert get_max_speed(loop) <= 0.01 and get_travel(loop) < 0.0045


def test_zeros_are_rejected_after_the_real_publisher_stops(loop):
    loop.zeros_period = 0.1
    loop.run_for(1.0)
    loop.muted = {"encoders"}
    loop.run_for(5.0)
    assert "second publisher" in loop.align().message and not loop.moves
    loop.muted, loop.zeros_period = set(), None
    assert loop.align().succeeded


def test_joint_states_with_old_stamps_are_rejected(loop):
    loop.muted = {"joints"}
    loop.run_for(1.0)
    job = loop.align(on_tick=lambda _: loop.controller.add_joints(JOINTS, [0.2] * 3, 30, loop.now))
    assert "30.000 s old" in job.message and not loop.moves


@pytest.mark.parametrize(("wrap", "origin"), [("pi", math.pi - 0.01), ("two_pi", 0.01)])
def test_a_wrapping_angle_takes_the_shortest_rotation(wrap, origin):
    loop = CellLoop(DESIGNS["crooked"], **TIGHT_DEADBANDS)
    loop.configure_stage(theta_wrap=wrap, theta_origin=origin)
    assert loop.calibrate().succeeded and np.abs(loop.path)[:, 2].max() <= 0.06
    loop.set_goal()
    for angle in 0.05, -0.07, 0.05:
        loop.cell.load_part(0.001, angle)
        assert loop.align().succeeded and loop.get_error()[0] < 2e-6
        assert np.ptp(np.array(loop.path)[:, 2]) < 0.075


@pytest.mark.parametrize(
    "behavior",
    [
        {"speed_scale": 0.15},
        {"command_delay": 1.0},
        {"encoder_offset": 6e-6},
        {"dead_zone": 15e-6},
    ],
    ids=str,
)
def test_a_slow_delayed_or_imprecise_controller_calibrates_and_aligns(behavior):
    loop = CellLoop(DESIGNS["crooked"], **TIGHT_DEADBANDS)
    loop.configure_stage(**behavior)
    assert (job := loop.calibrate()).succeeded, job.message
    loop.set_goal()
    loop.restart_with_calibration()
    loop.cell.load_part(0.002 - 0.001j, 0.05)
    assert (job := loop.align()).succeeded, job.message
    assert loop.get_error()[0] < 2e-6 and len(loop.moves) <= 3


@pytest.mark.parametrize("time", [0.0, 0.8])
def test_an_inactive_controller_is_reported(loop, time):
    job = loop.align(
        on_tick=make_timed_callback(time, lambda: loop.configure_stage(controller_active=False))
    )
    assert not job.succeeded and "the controller" in job.message and "camera" not in job.message


def test_one_jammed_joint_stops_the_others(loop):
    loop.cell.load_part(0.006 + 0.004j, 0.0)
    loop.stage.jam_axis(0)
    job = loop.align()
    assert "left the commanded path" in job.message and get_travel(loop) < 0.0035


@pytest.mark.parametrize("lost_stops", [0, 1, 3])
def test_a_lost_stop_is_repeated(loop, lost_stops):
    loop.cell.load_part(0.009, 0.0)
    loop.configure_stage(lost_stops=lost_stops)
    job = loop.align(on_tick=make_timed_callback(0.75, loop.request_stop))
    assert job.message == "stopped by the test" and not loop.controller.fault
    positions = np.array(loop.path)[:, 0]
    assert 0.002 < abs(positions[75]) < 0.005 and np.ptp(positions[75:]) < 0.002


def test_a_controller_that_ignores_every_stop_is_a_fault(loop):
    loop.cell.load_part(0.009, 0.0)
    loop.configure_stage(lost_stops=1000)
    job = loop.align(on_tick=make_timed_callback(0.6, loop.request_stop))
    assert "did not obey the stop" in job.message and "did not obey" in loop.controller.fault


def test_a_delayed_controller_is_at_rest_when_a_stopped_job_responds(loop):
    loop.cell.load_part(0.009, 0.0)
    loop.configure_stage(command_delay=1.0)
    assert not loop.align(on_tick=make_timed_callback(0.8, loop.request_stop)).succeeded
    final_joints = list(loop.stage.joints)
    loop.run_for(3.0)
    assert (
        loop.stage.joints == pytest.approx(final_joints, abs=3e-5) and get_max_speed(loop) <= 0.01
    )


@pytest.mark.parametrize(
    ("latency", "skew", "distance"),
    [(0.9, 0.0, 0.008), (0.3, 0.4, 0.001), (0.03, 0.9, 0.008)],
)
def test_the_servo_does_not_overshoot_under_latency_or_skew(latency, skew, distance):
    loop = make_calibrated_loop(shift=distance, angle=0.0, joints=(), axes="x,y")
    loop.latency, loop.stamp_skew = latency, skew
    loop.restart_with_calibration()
    loop.run_for(1.5)
    loop.controller.enable(loop.now)
    offsets = []
    for _ in range(120):
        loop.run_for(0.1)
        offsets.append(loop.get_offset()[0].real)
    assert loop.controller.state == "enabled", loop.controller.fault
    assert min(offsets) > -5e-5 and abs(offsets[-1]) < 2e-5


def test_a_change_of_the_camera_frame_id_disables_the_servo():
    loop = CellLoop(DESIGNS["crooked"], joints=())
    loop.controller.enable(loop.now)
    for frame_id in "left", "left", "right":
        assert loop.controller.state == "enabled"
        loop.controller.check_identity("t0", "camera's frame_id", frame_id, loop.now)
    assert loop.controller.state == "disabled" and "frame_id" in loop.controller.fault


@pytest.mark.parametrize("design", ["crosses", "two_cameras"])
@pytest.mark.parametrize("error", [0.002, 0.002j])
def test_one_misplaced_target_is_rejected_on_a_stage_without_rotation(design, error):
    loop = make_calibrated_loop(design, 0.001, 0.0, joints="x,y", axes="x,y")
    assert loop.align().succeeded
    loop.target_errors = {1: error}
    assert "spacing" in loop.align().message and not loop.moves


def test_a_rigid_rotation_of_the_targets_is_no_spacing_error():
    loop = make_calibrated_loop("crosses", 0.001, 0.05, joints="x,y", axes="x,y")
    assert (job := loop.align()).succeeded and loop.get_error()[0] < 1e-5, job.message


def test_an_unmeasured_position_is_rejected(loop):
    loop.sigma_px = 107.0
    assert "sigma is 107 px" in loop.align().message and not loop.moves


@pytest.mark.parametrize("size", [1.33, 0.96])
def test_a_target_of_another_size_is_rejected(loop, size):
    loop.cell.load_part(0.001, 0.0)
    loop.size = size
    assert "max_size_error" in loop.align().message and not loop.moves


def test_the_reported_uncertainty_includes_vibration(loop):
    def get_uncertainty(job):
        assert job.succeeded, job.message
        return float(job.message.split("uncertainty of ")[1].split()[0])

    assert get_uncertainty(loop.align()) < 2
    loop.vibration_px = 0.1
    assert 5 < get_uncertainty(loop.align()) < 15


def test_a_drifting_part_is_not_aligned(loop):
    assert loop.align().succeeded
    job = loop.align(on_tick=lambda seconds: loop.target_errors.update({0: 2e-5 * seconds}))
    assert "does not come to rest" in job.message and not loop.moves


@pytest.mark.parametrize("search_time", [0.02, 0.25])
def test_a_triggered_camera_may_also_stream(search_time):
    loop = CellLoop(DESIGNS["crooked"], camera_trigger="trigger", **TIGHT_DEADBANDS)
    loop.is_streaming, loop.search_time = True, search_time
    assert (job := loop.calibrate()).succeeded, job.message
    loop.set_goal()
    loop.cell.load_part(0.002, 0.05)
    assert loop.align().succeeded and loop.get_error()[0] < 2e-6
