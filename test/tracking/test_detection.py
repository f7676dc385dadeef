"""Detection in a single frame, and the settings and masks that restrict it."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tracking_helpers import (
    IMAGE_SIZE,
    START,
    get_shared_tracker,
    is_measured_at,
    make_resumed_tracker,
    make_rig,
    track_layouts,
)

from pixtrack_ros import Tracker
from pixtrack_ros.errors import SettingError, TargetError
from pixtrack_ros.sim.rig import Layout, Placement

ROTATED = Placement(290.2, 190.7, 1.0, 2.0)


@pytest.fixture
def rig():
    return make_rig("bracket")


@pytest.fixture
def shared_tracker():
    return get_shared_tracker("bracket")


@settings(max_examples=12)
@given(
    shape=st.sampled_from(["bracket", "gear", "plate", "chip"]),
    part=st.builds(
        Placement,
        st.floats(70, 330),
        st.floats(70, 230),
        st.floats(0.93, 1.07),
        st.floats(-3.2, 3.2),
    ),
    piece=st.integers(0, 9),
)
def test_find_detects_any_piece_at_any_angle(shape, part, piece):
    (estimate,) = get_shared_tracker(shape).find(make_rig(shape).render(Layout(part, piece=piece)))
    assert is_measured_at(estimate, part, 0.2)


def test_find_returns_every_instance_by_descending_score_at_any_image_size(rig, shared_tracker):
    estimates = shared_tracker.find(np.tile(rig.render(Layout(START, twin=ROTATED)), (3, 4, 1)))
    centers = np.round([estimate.center for estimate in estimates]) % IMAGE_SIZE
    assert len(estimates) == 24 and set(map(tuple, centers)) == {(120, 110), (290, 191)}
    scores = [estimate.score for estimate in estimates]
    assert scores == sorted(scores, reverse=True)
    assert shared_tracker.find(np.zeros((5, 5), np.uint8)) == []


def test_find_requires_a_target_and_has_no_side_effects(rig):
    images = [rig.render(Layout(part)) for part in (START, START, ROTATED)]
    with pytest.raises(TargetError, match="no target"):
        Tracker().find(images[0])
    tracker, control = Tracker(), Tracker()
    tracker.init(images[0], rig.make_box(START))
    control.init(images[0], rig.make_box(START))
    assert is_measured_at(tracker.find(images[2])[0], ROTATED)
    assert tracker.update(images[1]).box == control.update(images[1]).box


def test_elongated_target_is_detected_once():
    rig, tracker = make_rig("plate", part_size=200), Tracker()
    tracker.init(rig.render(Layout(Placement(200, 150))), (110.5, 140.5, 180, 20))
    part = Placement(210, 140, 1.0, 0.6)
    (estimate,) = tracker.find(rig.render(Layout(part)))
    assert is_measured_at(estimate, part)


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ({"search_region": "250,150,100,100"}, ROTATED),
        ({"search_region": (0, 0, 289, 300)}, START),
        ({"angle_range": "-0.5,0.5"}, START),
        ({"angle_range": (1.5, 4.0)}, ROTATED),
    ],
)
def test_limit_selects_one_of_two_instances(rig, shared_tracker, limit, expected):
    tracker = make_resumed_tracker(shared_tracker.target, **limit)
    image = rig.render(Layout(START, twin=ROTATED))
    (estimate,) = tracker.find(image)
    assert is_measured_at(estimate, expected) and is_measured_at(tracker.update(image), expected)


def test_scale_range_is_searched_in_one_frame_and_enforced(rig, shared_tracker):
    tracker = make_resumed_tracker(shared_tracker.target, scale_range="1.2,2")
    enlarged = Placement(200, 150, 1.7, 1.0)
    assert is_measured_at(tracker.find(rig.render(Layout(enlarged)))[0], enlarged)
    rejected = tracker.update(rig.render(Layout(Placement(200, 150, 1.15))))
    assert rejected.state == "lost" and "scale_range" in rejected.reason


def test_tracking_stops_at_the_border_of_search_region(rig):
    tracker = Tracker(search_region="0,0,130,300")
    tracker.init(rig.render(Layout(START)), rig.make_box(START))
    layouts = [Layout(Placement(x, START.y)) for x in range(121, 140, 2)]
    estimates = track_layouts(tracker, rig, layouts)
    assert [estimate.state == "tracking" for estimate in estimates] == 5 * [True] + 5 * [False]
    assert "search_region" in estimates[-1].reason


def test_min_score_limits_the_accepted_occlusion():
    tracker, image = get_shared_tracker(), make_rig().render(Layout(START, arm=START.x + 108))
    (estimate,) = tracker.find(image)
    assert is_measured_at(estimate, START)
    assert make_resumed_tracker(tracker.target, min_score=estimate.score + 0.01).find(image) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("scale_range", "2,1"),
        ("scale_range", "1"),
        ("angle_range", "-90,90"),
        ("search_region", "1,2,0,4"),
        ("search_region", "1,2,nan,4"),
        ("min_score", 65),
    ],
)
def test_invalid_limit_raises_with_the_parameter_name(name, value):
    with pytest.raises(SettingError, match=name):
        Tracker(**{name: value})


def test_mask_excludes_a_static_gripper_jaw():
    rig, tracker = make_rig("plate"), Tracker()
    mask = np.ones(IMAGE_SIZE[::-1], bool)
    mask[:, :100] = False
    jaw = np.random.default_rng(0).integers(0, 2, (60, 20, 1), np.uint8).repeat(5, 0).repeat(5, 1)

    def render_with_jaw(part):
        image = rig.render(Layout(part))
        image[:, :100] = 255 * jaw
        return image

    tracker.init(render_with_jaw(START), (60, 70, 100, 80), mask=mask)
    for dx in 0.3, 0.6, 4.0:
        estimate = tracker.update(render_with_jaw(Placement(START.x + dx, START.y)))
        assert math.dist(estimate.center, (109.5 + dx, 109.5)) < 0.02 and estimate.score > 0.95
    assert make_resumed_tracker(tracker.target).find(rig.render(Layout(ROTATED)))[0].score > 0.9


def test_mask_on_the_outline_of_a_textureless_part_keeps_that_outline():
    rig, tracker, part = make_rig("nut", "plain"), Tracker(), Placement(250, 160)
    image = rig.render(Layout(START))
    tracker.init(image, rig.make_box(START), mask=image[..., 0] > 160)
    assert is_measured_at(tracker.find(rig.render(Layout(part)))[0], part)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.ones((10, 20), np.uint8), "20x10, but the image is 400x300"),
        (np.zeros(IMAGE_SIZE[::-1], np.uint8), "zero everywhere"),
        (np.arange(120000).reshape(IMAGE_SIZE[::-1]) > 119000, "zero .* the box"),
        ([[1]], "NumPy array"),
    ],
)
def test_invalid_mask_raises(rig, mask, message):
    with pytest.raises(TargetError, match=message):
        Tracker().init(rig.render(Layout(START)), rig.make_box(START), mask=mask)
