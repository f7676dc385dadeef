"""Coasting, loss, and detection after a loss or a restart."""

import math

import pytest
from tracking_helpers import (
    ALGORITHMS,
    DISTANT,
    START,
    get_shared_tracker,
    is_measured_at,
    is_never_tracking,
    make_initialized_tracker,
    make_resumed_tracker,
    make_rig,
    track_layouts,
)

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement


@pytest.mark.parametrize("frame_rate", [10, 100])
def test_coasting_lasts_coast_time_at_any_frame_rate(frame_rate):
    rig, tracker = make_rig(size=(240, 200)), Tracker()
    tracker.init(rig.render(Layout(START)), rig.make_box(START), 0.0)
    empty_image, coasting_count = rig.render(Layout(None)), round(0.3 * frame_rate)
    stamps = [index / frame_rate for index in range(1, coasting_count + 3)]
    states = [tracker.update(empty_image, stamp).state for stamp in stamps]
    assert states == coasting_count * ["coasting"] + 2 * ["lost"]


@pytest.mark.parametrize(
    "part",
    [
        Placement(230, 70, 0.8, -3.0),
        Placement(329.4, 229.7, 1.25, 0.9),
        Placement(270, 150, 1, 2.2),
    ],
)
def test_lost_part_is_recovered_at_any_pose(part):
    rig = make_rig()
    layouts = [Layout(None)] + 8 * [Layout(part)]
    estimate = track_layouts(make_initialized_tracker(rig), rig, layouts)[-1]
    assert is_measured_at(estimate, part)
    assert (estimate.scale, estimate.angle) == pytest.approx((part.scale, part.angle), abs=0.002)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_resumed_target_is_detected_at_another_position(algorithm):
    tracker = make_resumed_tracker(get_shared_tracker("bracket").target, algorithm=algorithm)
    estimates = track_layouts(tracker, make_rig("bracket"), 3 * [Layout(DISTANT)])
    assert is_measured_at(estimates[-1], DISTANT)


@pytest.mark.parametrize("scale", [0.45, 2.1])
def test_resumed_target_is_detected_at_another_scale_within_nine_frames(scale):
    tracker, part = (
        make_resumed_tracker(get_shared_tracker().target),
        Placement(220, 150, scale, 0.2),
    )
    assert is_measured_at(track_layouts(tracker, make_rig(), 9 * [Layout(part)])[-1], part)


@pytest.mark.parametrize("options", [{"judge": False}, {"refine": False}, {"preset": "paper"}])
def test_resume_obeys_the_settings(options):
    rig, tracker = make_rig(), make_resumed_tracker(get_shared_tracker().target, **options)
    assert is_never_tracking(track_layouts(tracker, rig, 2 * [Layout(None)]))
    estimates = track_layouts(tracker, rig, 4 * [Layout(DISTANT)])
    assert estimates[-1].state == "tracking"
    assert math.dist(estimates[-1].center, (DISTANT.x, DISTANT.y)) < 2
    assert any(estimate.refined for estimate in estimates) == tracker.settings.refine
