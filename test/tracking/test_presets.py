"""The published methods, their baselines, and the settings that select them."""

import math

import cv2
import numpy as np
import pytest
from tracking_helpers import (
    compute_rms,
    generate_deformable_frames,
    make_rig,
    make_test_scene,
    track_scene,
)

from pixtrack_ros import Tracker
from pixtrack_ros.errors import SettingError
from pixtrack_ros.sim.rig import Layout, Placement
from pixtrack_ros.tracking.detect.moving_part import MovingPartDetector


def test_published_sstm_tracks_an_approach_in_five_percent_scale_steps():
    run = track_scene(make_test_scene("approach", 30), preset="paper")
    assert compute_rms(run.center_errors) < 1.5
    assert compute_rms(run.scale_errors) < 0.04
    scales = np.array([1.0] + [estimate.scale for estimate in run.estimates])
    assert set(np.round(scales[1:] / scales[:-1], 6)) <= {0.95, 1.0, 1.05}
    assert not run.is_refined.any()


def test_template_matching_has_a_fixed_scale_and_searches_the_whole_frame():
    run = track_scene(make_test_scene("jump", 10), preset="tm")
    assert run.center_errors.max() < 1.5
    assert {estimate.scale for estimate in run.estimates} == {1.0}


@pytest.mark.parametrize("preset", ["paper", "cbwh", "meanshift"])
@pytest.mark.parametrize("is_gray", [False, True])
def test_mean_shift_presets_track_a_deformable_target(preset, is_gray):
    images, centers = zip(*generate_deformable_frames(30), strict=True)
    if is_gray:
        images = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in images]
    tracker = Tracker("saotpfw", preset=preset)
    tracker.init(images[0], (*(centers[0] - 25), 50, 50))
    estimates = [tracker.update(image) for image in images[1:]]
    assert math.dist(estimates[-1].center, centers[-1]) < 8
    assert (len({estimate.scale for estimate in estimates}) > 1) == (preset == "paper")


def test_explicit_setting_overrides_the_preset():
    resolved = Tracker(preset="paper", template_memory=0.9).settings
    assert (resolved.template, resolved.template_memory) == ("pixels", 0.9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algorithm": "csrt"}, "sstm, saotpfw, fused"),
        ({"preset": "cbwh"}, "sstm has no preset 'cbwh'"),
        ({"scale_stpe": 0.1}, "did you mean 'scale_step'"),
        ({"scale_step": 3}, "from 0 to 0.2"),
        ({"refine": "no"}, "true or false"),
    ],
)
def test_invalid_setting_raises_with_its_cause(options, message):
    with pytest.raises(SettingError, match=message):
        Tracker(**options)


@pytest.mark.parametrize("speed", [0.2, 3.0, 12.0])
def test_moving_part_is_detected(speed):
    rig, detector = make_rig(), MovingPartDetector()
    for index in range(20):
        part = Placement(80 + speed * index, 150)
        if box := detector.update(rig.render(Layout(part))):
            break
    assert box == pytest.approx(rig.make_box(part), abs=12)


def test_noise_and_illumination_changes_are_not_detected_as_motion():
    rig, detector = make_rig(), MovingPartDetector()
    layouts = (Layout(Placement(200, 150), light=1 - index / 20) for index in range(10))
    assert not any(detector.update(rig.render(layout)) for layout in layouts)
