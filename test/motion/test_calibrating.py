"""The calibrate job, in simulated time."""

import cmath
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cell_loop import TIGHT_DEADBANDS, CellLoop

from pixtrack_ros.sim.cell import DESIGNS, JOINTS, CellCamera, Design

VERSION_1 = Path(__file__).with_name("calibration_version_1.yaml")


# Every pair of values of the three flags occurs once. The seed draws the rest of the mounting.
@pytest.mark.parametrize(
    ("seed", "is_mirrored", "carries_camera", "has_joints"),
    [
        (0, False, False, True),
        (1, False, True, False),
        (2, True, False, False),
        (3, True, True, True),
    ],
)
def test_any_mounting_is_calibrated_and_aligned(seed, is_mirrored, carries_camera, has_joints):
    rng = np.random.default_rng(seed)
    roll, pivot_direction, load_direction = rng.uniform(-math.pi, math.pi, 3).tolist()
    pivot = cmath.rect(rng.uniform(0, 0.06), pivot_direction)
    load = cmath.rect(rng.uniform(0, 0.0025), load_direction), rng.uniform(-0.07, 0.07)
    camera = CellCamera(pivot, roll, rng.uniform(-0.2, 0.2), is_mirrored)
    loop = CellLoop(
        Design((camera,), ((0, pivot),), carries_camera=carries_camera),
        order=(1, 0, 2) if seed % 2 else (0, 1, 2),
        signs=rng.choice([1, -1], 3),
        joints=JOINTS if has_joints else (),
        **TIGHT_DEADBANDS,
    )
    job = loop.calibrate()
    assert job.succeeded and loop.job_duration < 40, job.message
    assert f"carries the {'camera' if carries_camera else 'part'}" in job.message
    assert (abs(np.array(loop.path)) <= (0.003, 0.003, 0.06)).all()
    assert (np.abs(loop.path[-1]) < (1e-5, 1e-5, 5e-5)).all()  # m, m, rad.

    loop.set_goal()
    loop.cell.load_part(*load)
    job = loop.align()
    assert job.succeeded and len(loop.moves) <= 2 and loop.job_duration < 4, job.message
    assert np.less(loop.get_error(), (2e-6, 0.015)).all()


@pytest.mark.parametrize("joints", [("x", "y"), ()])
def test_a_stage_without_theta_is_calibrated_and_never_rotated(joints):
    loop = CellLoop(DESIGNS["crooked"], joints=joints, axes="x,y", **TIGHT_DEADBANDS)
    assert loop.calibrate().succeeded
    loop.set_goal()
    loop.cell.load_part(0.002j, 0.05)
    assert loop.align().succeeded
    assert loop.get_error() == pytest.approx((0, math.degrees(0.05)), abs=2e-6)
    loop.configure_servo(axes="x,y,angle")
    assert "has no angle" in loop.align().message


def test_calibration_measures_the_pixel_size_and_the_delay():
    camera = CellCamera(0.005, meters_per_pixel=8e-6)
    loop = CellLoop(Design((camera,), ((0, 0.005),), lag=0.2))
    job = loop.calibrate()
    assert job.succeeded and "8.00 µm a pixel" in job.message, job.message
    assert loop.controller.calibration.delay == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("axis", range(3))
def test_a_jammed_axis_is_reported_and_the_stage_returns_to_its_start(axis):
    loop = CellLoop(DESIGNS["crooked"], joints=())
    loop.stage.jam_axis(axis)
    job = loop.calibrate()
    assert not job.succeeded and f"did not see {JOINTS[axis]} move" in job.message
    loop.run_for(0.6)
    assert abs(np.array(loop.stage.joints)).max() < 1e-5 and loop.controller.calibration is None


def test_a_slipping_part_is_reported():
    loop = CellLoop(DESIGNS["crooked"])

    def shift_part(seconds):
        if seconds == pytest.approx(12):
            shift, angle = loop.cell.get_offset()
            loop.cell.load_part(shift + 1e-4, angle)

    job = loop.calibrate(on_tick=shift_part)
    assert not job.succeeded and "came back" in job.message and "slips" in job.message


def test_a_target_near_the_image_border_is_not_moved_out_of_view():
    design = Design((CellCamera(0.0),), ((0, 0.0128),))
    job = CellLoop(design).calibrate()
    assert not job.succeeded and "too near the edge" in job.message
    assert CellLoop(replace(design, targets=((0, 0.011),))).calibrate().succeeded


def test_a_saved_calibration_survives_a_restart_and_is_rejected_for_another_cell(tmp_path):
    path = tmp_path / "cell.yaml"
    loop = CellLoop(DESIGNS["two_cameras"], calibration_file=str(path))
    assert f"saved {path}" in loop.calibrate().message
    loop.set_goal()
    loop.cell.load_part(0.001, 0.03)
    loop.restart(joints="y,x,theta")
    assert "for the joints" in loop.align().message and not loop.moves
    loop.restart()
    assert loop.align().succeeded
    first_content = path.read_text()
    assert (
        loop.calibrate().succeeded and path.with_name("cell.yaml.bak").read_text() == first_content
    )
    loop.trackers = ["t0"]
    loop.restart(trackers="t0")
    assert "for the cameras" in loop.align().message and not loop.moves


def test_a_version_1_file_still_aligns():
    loop = CellLoop(DESIGNS["crooked"], calibration_file=str(VERSION_1), **TIGHT_DEADBANDS)
    loop.set_goal()
    loop.cell.load_part(0.002, 0.05)
    assert loop.align().succeeded and loop.get_error()[0] < 2e-6
