"""Calibration over a wide field and under a microscope, and its return after a failure."""

import cmath
import itertools
from dataclasses import replace

import numpy as np
import pytest
from cell_loop import CellLoop

from pixtrack_ros.motion.correction import compute_correction
from pixtrack_ros.sim.cell import DESIGNS, JOINTS

WIDE_LIMITS = {"calibration_travel": 0.2, "max_travel": 0.3, "max_speed": 0.1}


def test_corrections_hold_across_a_wide_field_after_an_off_center_start():
    loop = CellLoop(DESIGNS["wide"], **WIDE_LIMITS)
    loop.position_noise = 2e-5
    loop.cell.load_part(0.05 - 0.01j, 0.0)
    assert (job := loop.calibrate()).succeeded, job.message
    assert 0 < loop.min_margin < 25

    loop.position_noise, errors = 0.0, []
    loop.cell.load_part(0.0, 0.0)
    loop.set_goal()
    camera, controller = loop.cell.design.cameras[0], loop.controller
    for x, y in itertools.product((-262, 0, 262), (-182, 0, 182)):
        shift = complex(x, y) * cmath.rect(camera.meters_per_pixel, camera.roll)
        loop.cell.load_part(shift, 0.0)
        observations = loop.observe_targets()
        settings = replace(controller.settings, axes=("x", "y"))
        position = controller.calibration.origin
        step = compute_correction(controller.calibration, observations, position, settings).step
        errors.append(abs(complex(*step[:2]) + shift))
    assert max(errors) < 1e-4


@pytest.mark.parametrize(
    ("joints", "axes", "backlash", "pivot_distance", "goal"),
    [(JOINTS, "x,y,angle", 20e-6, 0.03, -5e-5), ((), "x,y", 3e-6, 0.01, -1e-4 - 3e-5j)],
)
def test_a_microscope_needs_only_the_deadband(joints, axes, backlash, pivot_distance, goal):
    design = DESIGNS["microscope"]
    design = replace(
        design,
        cameras=(replace(design.cameras[0], center=pivot_distance),),
        targets=((0, pivot_distance),),
        backlash=(backlash, backlash, design.backlash[2]),
    )
    loop = CellLoop(design, joints=joints, axes=axes, deadband=3e-8)
    assert (job := loop.calibrate()).succeeded, job.message
    loop.cell.load_part(goal, 0.0)  # A full run-up to the second goal would leave the view.
    loop.set_goal()
    loop.cell.load_part(2e-5, 0.01)
    assert (job := loop.align()).succeeded, job.message
    assert loop.get_error()[0] < 5e-8 and loop.min_margin > 0


@pytest.mark.parametrize(
    ("joints", "faults", "returns", "expected"),
    [
        (JOINTS, {"t0"}, True, "is 0.000 mm from its start"),
        (JOINTS, {"t0", "joints"}, False, "position is unknown"),
        (JOINTS, {"stop"}, False, "from its start"),
        (JOINTS, {"t0", "late_stop"}, False, "in view; stopped by the test; the stage is"),
        ((), {"t0"}, False, "the sum of its commands"),
    ],
)
def test_a_failed_calibration_returns_only_if_that_is_safe(joints, faults, returns, expected):
    loop = CellLoop(DESIGNS["crooked"], joints=joints[:2], axes="x,y")
    failed_at = None

    def inject_faults(seconds):
        nonlocal failed_at
        if failed_at is None and loop.stage.joints[0] < -0.001:
            failed_at, loop.muted = seconds, faults
        if failed_at and (
            "stop" in faults or ("late_stop" in faults and seconds > failed_at + 0.8)
        ):
            loop.request_stop()

    job = loop.calibrate(on_tick=inject_faults)
    assert not job.succeeded and expected in job.message, job.message
    distance = np.hypot(*loop.stage.joints[:2])
    assert distance < 1e-6 if returns else distance > 0.001


def test_small_jogs_leave_a_corner_uncertain_and_align_approaches_it_in_steps():
    loop = CellLoop(DESIGNS["wide"], max_travel=0.3, max_offset=0.2, max_speed=0.1, axes="x,y")
    assert (job := loop.calibrate()).succeeded, job.message
    loop.set_goal()
    camera, controller = loop.cell.design.cameras[0], loop.controller
    shift = complex(240, 160) * cmath.rect(camera.meters_per_pixel, camera.roll)
    loop.cell.load_part(shift, 0.0)
    calibration, observations = controller.calibration, loop.observe_targets()
    correction = compute_correction(
        calibration, observations, calibration.origin, controller.settings
    )
    assert 5e-4 < abs(complex(*correction.step[:2]) + shift) < 3 * correction.step_sigmas[0]

    progress = []
    job = loop.align(on_tick=lambda _: progress.append((loop.get_offset()[0] / shift).real))
    assert job.succeeded, job.message
    assert loop.get_error()[0] < 2e-5 and min(progress) * abs(shift) > -2e-4
