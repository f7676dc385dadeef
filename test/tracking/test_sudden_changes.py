"""A change takes effect in the next frame, however long the part has been static."""

import math
from dataclasses import replace

import numpy as np
import pytest
from tracking_helpers import make_rig, track_layouts

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement

CENTER = Placement(119.5, 99.5)
SIZE = (240, 200)


def make_settled_tracker(rig, frame_count):
    tracker = Tracker()
    tracker.init(rig.render(Layout(CENTER)), rig.make_box(CENTER))
    estimates = track_layouts(tracker, rig, frame_count * [Layout(CENTER)])
    assert all(estimate.refined for estimate in estimates)
    return tracker


@pytest.mark.parametrize(("shape", "frame_count"), [("wheel", 9), ("plate", 4), ("washer", 9)])
def test_similar_part_at_the_same_pose_is_rejected_immediately(shape, frame_count):
    rig = make_rig(shape, "plain", size=SIZE)
    tracker = make_settled_tracker(rig, frame_count)
    assert tracker.update(rig.render(Layout(None, similar=CENTER))).state != "tracking"


def test_rotation_that_only_a_mark_reveals_is_measured_immediately():
    rig = make_rig("chip", "plain", size=SIZE)
    tracker = make_settled_tracker(rig, 6)
    estimate = tracker.update(rig.render(Layout(replace(CENTER, angle=math.pi / 2))))
    assert estimate.angle == pytest.approx(math.pi / 2, abs=0.01)


@pytest.mark.parametrize("shape", ["wheel", "washer"])
def test_small_changes_of_position_and_scale_are_measured_under_varying_illumination(shape):
    rig, rng = make_rig(shape, "plain", size=SIZE), np.random.default_rng(0)
    tracker = make_settled_tracker(rig, 3)
    for dx, dy, scale_change, light_change in rng.uniform(-1, 1, (15, 4)):
        part = Placement(CENTER.x + 0.3 * dx, CENTER.y + 0.3 * dy, 1 + 0.002 * scale_change)
        estimate = tracker.update(rig.render(Layout(part, light=0.9 + 0.1 * light_change)))
        assert math.dist(estimate.center, (part.x, part.y)) < 0.03
        assert estimate.scale == pytest.approx(part.scale, abs=6e-4)


@pytest.mark.parametrize(
    "limit", [{"search_region": "0,0,50,50"}, {"min_score": 1.0}, {"scale_range": "2,3"}]
)
def test_changed_limit_applies_immediately(limit):
    rig = make_rig(size=SIZE)
    tracker = make_settled_tracker(rig, 5)
    tracker.settings = replace(tracker.settings, **limit)
    assert tracker.update(rig.render(Layout(CENTER))).state != "tracking"
