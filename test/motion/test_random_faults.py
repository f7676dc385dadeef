"""Jobs in simulated time, with random faults. RANDOM_CELLS=100 runs 2,600 jobs."""

import cmath
import math
import os
import re

import numpy as np
import pytest
from cell_loop import CellLoop

from pixtrack_ros.sim.cell import DESIGNS, JOINTS

CELL_COUNT, JOBS_PER_CELL = int(os.environ.get("RANDOM_CELLS", 1)), 26
LIMITS = {"max_travel": 0.01, "max_turn": 0.2}
UNCERTAINTY_PATTERN = re.compile(r"uncertainty of (\S+) µm and (\S+)°")


def make_random_loop(rng):
    """Return a loop with random properties of a working cell, none of which may fail a job."""
    is_tight = rng.random() < 0.6
    loop = CellLoop(
        DESIGNS[rng.choice(["crooked", "riding", "crosses", "two_cameras"])],
        seed=rng.integers(2**32),
        joints=JOINTS if rng.random() < 0.85 else (),
        camera_trigger="camera/trigger" if rng.random() < 0.2 else "",
        deadband=2e-6 if is_tight else 1e-5,
        deadband_angle=2e-4 if is_tight else 5e-4,
        **LIMITS,
    )
    loop.is_streaming = loop.is_streaming or rng.random() < 0.5
    loop.joint_origin[:2] = rng.choice([0, 0.001, 0.05]) * rng.uniform(-1, 1, 2)
    wrap, origin = [("none", 7.0), ("pi", math.pi), ("two_pi", 0.0)][rng.integers(3)]
    loop.configure_stage(
        theta_wrap=wrap,
        theta_origin=origin - rng.uniform(0, 0.02),
        encoder_offset=rng.choice([0, 0, 3e-6, -6e-6]),
        dead_zone=rng.choice([0, 0, 15e-6]) if loop.controller.settings.joints else 0,
    )
    if not loop.controller.settings.camera_trigger:
        loop.latency, loop.stamp_skew = [(0.5, 0), (0, 0.7), *6 * [(0.02, 0)]][rng.integers(8)]
    return loop


def set_random_conditions(loop, rng):
    """Set random conditions that may slow a job, but must not fail it."""
    loop.configure_stage(
        speed_scale=rng.choice([1, 1, 1, 0.4]),
        command_delay=rng.choice([0, 0, 0, 0.05, 1.0]),
        lost_stops=rng.choice([0, 0, 1, 5, 15]),
    )
    loop.vibration_px, loop.vibration_hz = rng.choice([0, 0, 0, 0.1]), rng.uniform(3, 15)


def choose_faults(loop, rng):
    """Return pairs of a time and a function that injects a fault."""
    faults = [
        loop.request_stop,
        loop.request_stop,
        lambda: loop.muted.add("t0"),
        lambda: setattr(loop, "sigma_px", 107.0),
        lambda: loop.send_command(
            loop.controller.check_identity("t0", "target", str(loop.now), loop.now)
        ),
    ]
    if loop.controller.settings.joints:
        faults += [
            lambda: loop.muted.add("joints"),
            lambda: setattr(loop, "zeros_period", 0.1),
            lambda: setattr(loop, "zeros_period", rng.choice([0.02, 1.0])),
            lambda: loop.configure_stage(controller_active=False),
        ]
    fault_count = rng.choice([0, 0, 1, 1, 2])
    return sorted(
        (
            (rng.choice([0, 1, 1]) * rng.uniform(0, 2.5), rng.choice(faults))
            for _ in range(fault_count)
        ),
        key=lambda fault: fault[0],
    )


def run_checked_job(loop, start_job, faults):
    settings, start, pending = loop.controller.settings, np.array(loop.stage.joints), list(faults)

    def inject_due_faults(seconds):
        while pending and seconds >= pending[0][0]:
            pending.pop(0)[1]()

    job = start_job(on_tick=inject_due_faults)
    assert job.succeeded or len(pending) < len(faults), job.message
    final_joints = np.array(loop.stage.joints)
    # Long enough for a delayed trajectory to move the stage.
    loop.run_for(0.3 if job.succeeded else 0.5 + loop.stage.settings.command_delay)
    # Without joint states, a stop has a limited repeat count, and the response reports that.
    are_all_stops_lost = loop.stage.settings.lost_stops >= len(loop.stops)
    is_stop_lost = "not confirmed" in job.message and are_all_stops_lost
    assert is_stop_lost or (abs(loop.stage.joints - final_joints) < (3e-5, 3e-5, 4e-4)).all(), (
        job.message
    )

    velocities, path = np.array(loop.setpoint_velocities), np.array(loop.path) - start
    assert np.hypot(*velocities[:, :2].T).max() <= settings.max_speed * 1.001, job.message
    assert abs(velocities[:, 2]).max() <= settings.max_angular_speed * 1.001, job.message
    assert np.hypot(*path[:, :2].T).max() <= settings.max_travel, job.message
    assert abs(path[:, 2]).max() <= settings.max_turn, job.message

    if job.succeeded and job.message.startswith("aligned"):
        (shift, angle), (length, degrees) = (
            loop.get_offset(),
            UNCERTAINTY_PATTERN.search(job.message).groups(),
        )
        assert max(abs(shift.real), abs(shift.imag)) <= settings.deadband + float(length) / 1e6
        assert abs(angle) <= settings.deadband_angle + math.radians(float(degrees))
    return job


def clear_faults(loop):
    loop.muted, loop.sigma_px, loop.zeros_period = set(), None, None
    loop.configure_stage(controller_active=True)


@pytest.mark.parametrize("seed", range(CELL_COUNT))
def test_no_job_exceeds_a_limit_succeeds_falsely_or_leaves_the_stage_moving(seed):
    rng = np.random.default_rng(seed)
    loop, goal_offset = make_random_loop(rng), None
    loop.run_for(1.0)
    loop.controller.check_identity("t0", "target", "first", loop.now)
    for index in range(JOBS_PER_CELL):
        set_random_conditions(loop, rng)
        faults = choose_faults(loop, rng)
        if goal_offset is None:
            faults = [] if index else [(8 * time, fault) for time, fault in faults]
            if run_checked_job(loop, loop.calibrate, faults).succeeded:
                loop.set_goal()
                goal_offset = loop.cell.get_offset()
        else:
            shift = cmath.rect(rng.uniform(0, 0.0025), rng.uniform(0, math.tau))
            # This sign keeps the joints near their start for any number of jobs.
            rotation = rng.uniform(0, 0.07) * math.copysign(1, loop.stage.joints[2])
            rotation *= -1 if loop.cell.design.carries_camera else 1
            loop.cell.load_part(goal_offset[0] + shift, goal_offset[1] + rotation)
            loop.size = 1.33 if rng.random() < 0.03 else 1.0
            faults += [(0, lambda: None)] * (loop.size != 1)
            job = run_checked_job(loop, loop.align, sorted(faults, key=lambda fault: fault[0]))
            assert not (job.succeeded and loop.size != 1)
        if faults:
            clear_faults(loop)
            loop.run_for(0.5 + loop.latency)
