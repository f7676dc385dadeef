"""Jobs with a triggered camera, in simulated time."""

import copy

import pytest
from cell_loop import CellLoop

from pixtrack_ros.errors import MotionError
from pixtrack_ros.sim.cell import DESIGNS


@pytest.mark.parametrize(
    ("design", "joints", "search_time"),
    [("two_cameras", "x,y,theta", 0.02), ("two_cameras", "x,y,theta", 0.5), ("crooked", "", 0.02)],
)
def test_a_triggered_cell_calibrates_and_aligns_on_a_few_images(design, joints, search_time):
    loop = CellLoop(DESIGNS[design], camera_trigger="a,b", joints=joints)
    loop.search_time = search_time
    assert (job := loop.calibrate()).succeeded, job.message
    loop.set_goal()
    loop.cell.load_part(0.002 + 0.001j, 0.04)
    assert (job := loop.align()).succeeded, job.message
    move_count = int(job.message.split()[-2])
    assert loop.get_error()[0] < 1.5e-5 and loop.trigger_count <= 6 * (1 + move_count)
    with pytest.raises(MotionError, match="~/align"):
        loop.controller.enable(loop.now)


@pytest.fixture(scope="module")
def calibrated_loop():
    loop = CellLoop(DESIGNS["crooked"], camera_trigger="a", max_turn=3.2, max_travel=0.1)
    assert loop.calibrate().succeeded
    loop.set_goal()
    return loop


@pytest.fixture
def loop(calibrated_loop):
    return copy.deepcopy(calibrated_loop)


def test_a_part_may_leave_the_view_during_a_triggered_move(loop):
    loop.cell.load_part(0.003j, 3.0)
    assert (job := loop.align()).succeeded, job.message
    assert loop.get_error()[0] < 1.5e-5


def test_an_empty_nest_is_rejected_on_one_image_and_a_camera_timeout_is_reported(loop):
    loop.muted = {"t0"}
    assert "nothing like the target" in loop.align().message
    assert loop.trigger_count == 1 and not loop.moves
    loop.muted, loop.search_time = set(), 3.0
    assert "t0 has sent no result" in loop.align().message
    # That delayed image must not count as the result of the next trigger.
    loop.run_for(0.9)
    assert "t0 has sent no result" in loop.align().message and not loop.moves


def test_a_change_of_target_ends_a_move_and_the_next_job_runs(loop):
    def change_target(seconds):
        loop.send_command(
            loop.controller.check_identity("t0", "target", str(seconds > 0.8), loop.now)
        )

    loop.cell.load_part(0.004, 0.3)
    loop.controller.check_identity("t0", "target", "False", loop.now)
    job = loop.align(on_tick=change_target)
    assert "t0 has changed its target" in job.message and loop.job_duration < 2
    assert loop.stops and loop.get_error()[1] > 5
    assert loop.align().succeeded
