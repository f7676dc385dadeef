"""What the tracker carries across a stamp that jumps back, and what it assumes after teaching."""

import math

import pytest

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement, Rig

SIZE = (400, 240)
TAUGHT = Placement(90, 120)


def teach_and_track(rig, layouts, **settings):
    """Return the tracker, and the last frame's stamp."""
    tracker = Tracker(**settings)
    tracker.init(rig.render(Layout(TAUGHT)), rig.make_box(TAUGHT), 100.0)
    for index, layout in enumerate(layouts, start=1):
        assert tracker.update(rig.render(layout), 100 + index / 30).refined
    return tracker, 100 + len(layouts) / 30


@pytest.mark.parametrize("rewind", [0.15, 25 / 30, 3600])
def test_a_rewind_does_not_jump_to_a_twin_at_the_taught_pose(rewind):
    rig, end = Rig("bracket", size=SIZE), Placement(290, 120)
    layouts = [Layout(Placement(90 + 10 * step, 120)) for step in range(1, 21)]
    tracker, stamp = teach_and_track(rig, layouts + 5 * [Layout(end, twin=TAUGHT)])
    for index in range(3):
        estimate = tracker.update(rig.render(Layout(end, twin=TAUGHT)), stamp - rewind + index / 30)
        assert estimate.refined and estimate.center == pytest.approx((290, 120), abs=0.1)


def test_a_rewind_keeps_the_angle_of_a_symmetric_part():
    rig = Rig("flange", size=SIZE)
    layouts = [Layout(Placement(90, 120, 1, math.radians(3 * step))) for step in range(1, 21)]
    tracker, stamp = teach_and_track(rig, layouts)
    estimate = tracker.update(rig.render(layouts[-1]), stamp - 0.15)
    assert estimate.refined and math.degrees(estimate.angle) == pytest.approx(60, abs=0.2)


@pytest.mark.parametrize("algorithm", ["sstm", "saotpfw"])
@pytest.mark.parametrize(("frame_count", "stamp_step"), [(5, -0.15), (0, -0.15), (0, 1 / 30)])
def test_another_part_is_not_taken_for_a_deformable_target(algorithm, frame_count, stamp_step):
    layouts, plate = frame_count * [Layout(TAUGHT)], Rig("plate", size=SIZE)
    tracker, stamp = teach_and_track(Rig("bracket", size=SIZE), layouts, algorithm=algorithm)
    for index in range(15):
        estimate = tracker.update(plate.render(Layout(TAUGHT)), stamp + stamp_step + index / 30)
        assert estimate.state != "tracking"


@pytest.mark.parametrize("taught_index", [0, 4])
def test_each_pass_of_a_looping_recording_gives_the_same_results(taught_index):
    rig, tracker = Rig("flange", size=SIZE), Tracker()
    placements = [Placement(90 + 4 * step, 120, 1, 0.06 * step) for step in range(24)]
    frames = [(rig.render(Layout(part)), index / 30) for index, part in enumerate(placements)]
    image, stamp = frames[taught_index]
    first = [tracker.init(image, rig.make_box(placements[taught_index]), stamp)]
    first += [tracker.update(*frame) for frame in frames[taught_index + 1 :]]
    second = [tracker.update(*frame) for frame in frames][taught_index:]
    assert [(e.box, e.angle) for e in first] == [(e.box, e.angle) for e in second]


def test_a_looping_recording_is_found_again_without_its_taught_frame():
    rig = Rig("bracket", size=SIZE)
    layouts = [Layout(Placement(90 + 10 * step, 120)) for step in range(1, 21)]
    tracker, _ = teach_and_track(rig, layouts)
    estimate = tracker.update(rig.render(layouts[0]), 100 + 1 / 30)
    assert estimate.refined and estimate.center == pytest.approx((100, 120), abs=0.1)


def test_without_judging_a_search_tracks_but_refines_only_a_verified_match():
    rig, elsewhere = Rig("bracket", size=SIZE), Placement(290, 120)
    tracker, _ = teach_and_track(rig, [], judge=False)
    assert tracker.search(rig.render(Layout(elsewhere))).refined
    for layout in Layout(None), Layout(elsewhere, twin=TAUGHT), Layout(None, similar=elsewhere):
        estimate = tracker.search(rig.render(layout))
        assert estimate.state == "tracking" and not estimate.refined
    assert estimate.center == pytest.approx((290, 120), abs=1)
