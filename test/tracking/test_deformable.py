"""Targets that only the locator tracks, and the distinction between rigid and deformable."""

import math

import cv2
import numpy as np
import pytest
from tracking_helpers import (
    ALGORITHMS,
    IMAGE_SIZE,
    START,
    generate_deformable_frames,
    is_never_tracking,
    make_initialized_tracker,
    make_rig,
    make_speckle_image,
    make_test_scene,
    track_frames,
    track_layouts,
)

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_deformable_target_is_tracked_unrefined_and_its_absence_is_detected(algorithm):
    images, centers = zip(*generate_deformable_frames(60), strict=True)
    tracker = Tracker(algorithm)
    tracker.init(images[0], (*(centers[0] - 25), 50, 50))
    estimates = [tracker.update(image) for image in images[1:]]
    assert all(estimate.state == "tracking" for estimate in estimates)
    assert max(map(math.dist, [estimate.center for estimate in estimates], centers[1:])) < 9
    assert np.mean([estimate.refined for estimate in estimates]) < 0.3
    assert is_never_tracking([tracker.update(np.full_like(images[0], 90)) for _ in range(12)])


@pytest.fixture(scope="module")
def approach_sequence():
    scene = make_test_scene("approach", 120)
    return list(scene), scene.box


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_locator_estimates_scale_without_refinement(approach_sequence, algorithm):
    run = track_frames(*approach_sequence, algorithm, refine=False)
    assert run.is_tracking.all()
    assert np.abs(run.scale_errors).max() < 0.15


def test_deformable_target_is_rarely_confused_with_colored_clutter():
    images, centers = zip(*generate_deformable_frames(20), strict=True)
    size, tracking_counts = images[0].shape[1::-1], []
    # Each false match trains the locator, so one run's count has a standard deviation of about 3.
    for seed in range(6):
        tracker, rng = Tracker(), np.random.default_rng(seed)
        tracker.init(images[0], (*(centers[0] - 25), 50, 50))
        assert [tracker.update(image) for image in images[1:]][-1].state == "tracking"
        clutter = (rng.integers(0, 256, (30, 40, 3), np.uint8) for _ in range(40))
        states = [tracker.update(cv2.resize(image, size)).state for image in clutter]
        tracking_counts.append(states.count("tracking"))
    assert np.mean(tracking_counts) <= 10


def test_small_fast_deformable_target_is_not_classified_as_a_series_of_rigid_pieces():
    texture = make_speckle_image(0)

    def render_frame(index):
        y, x = np.indices((160, 160), np.float32) - 80
        x += 5 * (-1) ** index
        dx, dy = 0.06 * index * np.sin([y / 3, x / 3])
        deformed = cv2.remap(texture, x + 80 + dx, y + 80 + dy, cv2.INTER_CUBIC)
        return np.where(np.hypot(x, y) < 13, deformed, np.float32(60))

    tracker = Tracker()
    tracker.init(render_frame(0), (63, 68, 24, 24))
    assert all(tracker.update(render_frame(index)).state == "tracking" for index in range(1, 40))


def test_one_high_residual_does_not_classify_a_rigid_part_as_deformable():
    rig = make_rig()
    tracker = make_initialized_tracker(rig, frame_count=20)
    y, x = np.indices(IMAGE_SIZE[::-1], np.float32)
    map_x, map_y = x + np.sin(y / 3) / 2, y + np.sin(x / 3) / 2
    distorted = cv2.remap(rig.render(Layout(START)), map_x, map_y, cv2.INTER_LINEAR)
    assert tracker.update(distorted).refined
    assert is_never_tracking(track_layouts(tracker, rig, 3 * [Layout(START, arm=START.x + 72)]))
