"""Nothing but the target is reported as tracking, and each rejection gives its reason."""

import itertools
import math
import re

import cv2
import numpy as np
import pytest
from tracking_helpers import (
    DISTANT,
    IMAGE_SIZE,
    START,
    VGA_SIZE,
    get_shared_tracker,
    has_reject_reason,
    is_measured_at,
    is_never_tracking,
    make_initialized_tracker,
    make_resumed_tracker,
    make_rig,
    make_speckle_image,
    make_test_scene,
    track_frames,
    track_layouts,
    track_scene,
)

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement
from pixtrack_ros.tracking.reject_reason import RejectReason


# The fit and its verification do not depend on the locator, so each scene runs under one
# algorithm. "jump" and "leave" rely on the locator most.
@pytest.mark.parametrize(
    ("name", "shape", "algorithm"),
    [
        ("arm", "wheel", "sstm"),
        ("blackout", "bracket", "sstm"),
        ("jump", "bracket", "saotpfw"),
        ("leave", "bracket", "fused"),
        ("similar", "bracket", "sstm"),
        ("twin_remains", "wheel", "sstm"),
    ],
)
def test_disturbance_gives_no_false_positive_and_a_fast_recovery(name, shape, algorithm):
    frame_count, size = (32, VGA_SIZE) if name == "leave" else (16, IMAGE_SIZE)
    run = track_scene(make_test_scene(name, frame_count, shape=shape, size=size), algorithm)
    assert not run.is_false_positive.any()
    assert (~run.is_tracking & (run.visible_fractions == 1)).sum() <= 2


def test_similar_part_substituted_between_two_frames_is_rejected():
    rig = make_rig()
    tracker = make_initialized_tracker(rig)
    assert is_never_tracking(track_layouts(tracker, rig, 4 * [Layout(None, similar=START)]))
    assert is_measured_at(tracker.update(rig.render(Layout(START))), START)


@pytest.mark.parametrize(("shape", "speed"), [("wheel", 0.0), ("bracket", 0.3)])
def test_slowly_advancing_occluder_is_never_learned(shape, speed):
    rig = make_rig(shape, size=(240, 200))
    tracker = make_initialized_tracker(rig)
    # The arm advances by 1 px per frame, from 5 px before the part until it covers most of it.
    layouts = [
        Layout(Placement(START.x + speed * min(index, 40), START.y), arm=index - 10.0)
        for index in range(68)
    ]
    estimates = track_layouts(tracker, rig, layouts)
    for estimate, layout in zip(estimates, layouts, strict=True):
        error = math.dist(estimate.center, (layout.part.x, layout.part.y))
        assert estimate.state != "tracking" or error < 0.3
    assert is_never_tracking(estimates[-5:])
    part = layouts[-1].part
    assert is_measured_at(tracker.update(rig.render(Layout(part))), part)


@pytest.mark.parametrize(
    "degrade_image",
    [
        lambda image: image * np.where(np.arange(IMAGE_SIZE[0]) > START.x + 5, 0.55, 1)[:, None],
        lambda image: image * 1.6,
        lambda image: cv2.GaussianBlur(image, (0, 0), 2.5),
    ],
    ids=["shadow", "exposure", "focus"],
)
def test_illumination_and_focus_changes_are_accepted(degrade_image):
    rig = make_rig()
    tracker = make_initialized_tracker(rig)
    image = degrade_image(rig.render(Layout(START))).clip(0, 255).astype(np.uint8)
    for estimate in tracker.update(image), get_shared_tracker().search(image):
        assert is_measured_at(estimate, START) and estimate.score > 0.85


def test_reason_distinguishes_absence_from_low_score_and_from_another_part():
    tracker = make_resumed_tracker(get_shared_tracker().target)
    layouts = [Layout(None), Layout(START, arm=START.x + 78), Layout(None, similar=START)]
    absent, occluded, similar = track_layouts(tracker, make_rig(), layouts)
    assert has_reject_reason(absent, RejectReason.NOT_IN_VIEW)
    assert has_reject_reason(occluded, RejectReason.LOW_SCORE)
    assert re.search(r"0\.[456]\d", occluded.reason)
    assert "it is another part" in similar.reason


@pytest.mark.parametrize(("shape", "seed"), [("wheel", 0), ("gear", 0), ("flange", 0)])
def test_part_with_different_holes_is_rejected(shape, seed):
    rig = make_rig(shape, seed=seed)
    tracker = make_initialized_tracker(rig, frame_count=0)
    assert tracker.find(rig.render(Layout(None, similar=DISTANT))) == []
    assert is_measured_at(tracker.find(rig.render(Layout(DISTANT)))[0], DISTANT, 0.2)


def test_part_with_additional_marks_is_rejected():
    rig = make_rig("flange", "plain")
    tracker, image = make_initialized_tracker(rig), rig.render(Layout(START))
    for center in (97, 110), (143, 110), (120, 87), (120, 133):
        cv2.circle(image, center, 6, (40, 40, 40), -1)
    assert has_reject_reason(tracker.search(image), RejectReason.EXTRA_FEATURE)


def test_clutter_is_reported_as_not_in_view():
    tracker = make_resumed_tracker(get_shared_tracker("gear").target)
    estimate = tracker.update(make_rig("flange", "clutter").render(Layout(None)))
    assert has_reject_reason(estimate, RejectReason.NOT_IN_VIEW)


def test_rejected_part_stays_rejected_when_noise_takes_it_across_the_threshold():
    """With this seed, frame 80 of the similar part would pass if it were verified in isolation."""
    scene = make_test_scene("similar", 120, background="clutter", seed=104, size=VGA_SIZE)
    frames = list(itertools.islice(scene, 82))
    assert not track_frames(frames[:4] + frames[78:], scene.box).is_false_positive.any()


def test_partial_occlusion_at_the_score_threshold_gives_no_false_positive():
    """The arm covers the part over frames 32 to 44, and uncovers it over frames 58 to 70."""
    scene = make_test_scene("arm", 120, shape="bracket", seed=100, size=VGA_SIZE)
    frames = list(itertools.islice(scene, 68))
    assert not track_frames(frames[:39] + frames[62:], scene.box).is_false_positive.any()


def test_clutter_along_the_moving_outline_rejects_no_frame():
    scene = make_test_scene(
        "creep", 60, shape="gear", background="clutter", seed=100, size=VGA_SIZE
    )
    assert track_scene(scene).is_refined.all()


def test_background_in_a_loose_box_is_rejected_after_the_part_has_left():
    noise, tracker = np.random.default_rng(0).standard_normal((200, 300), np.float32), Tracker()
    background = 120 + 220 * cv2.GaussianBlur(noise, (0, 0), 2)

    def render_part(x):
        image = background.copy()
        image[70:130, x : x + 60] = make_speckle_image(1, size=60)
        return image

    tracker.init(render_part(64), (40, 40, 120, 120))
    tracker.update(np.roll(render_part(64), 4, axis=1))
    assert has_reject_reason(tracker.update(render_part(200)), RejectReason.BACKGROUND)
