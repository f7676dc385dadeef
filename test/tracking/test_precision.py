"""Accuracy of the sub-pixel fit, and consistency of its covariance."""

import math

import cv2
import numpy as np
import pytest
from tracking_helpers import (
    IMAGE_SIZE,
    START,
    VGA_SIZE,
    compute_rms,
    make_initialized_tracker,
    make_rig,
    make_speckle_image,
    make_test_scene,
    track_frames,
    track_scene,
)

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement
from pixtrack_ros.sim.scenes import STEADY_SCENES, make_scene

# Under OpenCV 4, the simulator quantizes the part's position to 1/128 px.
TRUTH_COVARIANCE = np.eye(2) / 128**2 / 12 * cv2.__version__.startswith("4")
CHI_SQUARED_99 = 9.21  # The 99% quantile, for two degrees of freedom.


def compute_inlier_fraction(offsets, covariances):
    """Return the fraction of `offsets` (n, 2) in the 99% ellipses of `covariances` (n, 2, 2)."""
    squared_distances = np.einsum("ni,nij,nj->n", offsets, np.linalg.inv(covariances), offsets)
    return np.mean(squared_distances < CHI_SQUARED_99)


# The fit does not depend on the locator, so one scene suffices for each of the other algorithms.
@pytest.mark.parametrize(
    ("name", "algorithm"),
    [(name, {"turn": "fused", "retreat": "saotpfw"}.get(name, "sstm")) for name in STEADY_SCENES],
)
def test_steady_scene_is_measured_to_a_hundredth_of_a_pixel(name, algorithm):
    run = track_scene(make_test_scene(name, 14), algorithm)
    assert run.is_refined.all()
    assert compute_rms(run.center_errors) < 0.01
    assert compute_rms(run.scale_errors) < 3e-4
    assert math.degrees(compute_rms(run.angle_errors)) < 0.02


@pytest.mark.parametrize("name", ["creep", "approach"])
def test_background_in_holes_and_notches_does_not_bias_the_center(name):
    run = track_scene(make_test_scene(name, 12, shape="bracket"))
    assert compute_rms(run.center_errors) < 0.025


@pytest.mark.parametrize(("noise", "seeds"), [(1.0, (0, 1)), (6.0, (2, 3))])
def test_covariance_is_consistent_with_the_errors(noise, seeds):
    runs = [track_scene(make_test_scene("light", 12, noise=noise, seed=seed)) for seed in seeds]
    offsets = np.concatenate([run.center_offsets for run in runs])
    covariances = np.concatenate([run.covariances[:, :2, :2] for run in runs]) + TRUTH_COVARIANCE
    assert compute_inlier_fraction(offsets, covariances) >= 0.95
    predicted_sigma = math.sqrt(np.trace(covariances.mean(axis=0)) / 2)
    assert predicted_sigma < 3 * compute_rms(offsets)


@pytest.mark.parametrize(
    ("seed", "shift", "gain", "bias"),
    [
        (0, (0.0, 0.0), 1.0, 0.0),
        (1, (0.5, -0.25), 0.25, 50.0),
        (2, (-4.0, 4.0), 4.0, -50.0),
        (3, (2.37, 3.81), 1.7, 12.0),
        (99, (-3.5, 2.0), 1.0, 18.0),
    ],
)
def test_shift_is_measured_under_gain_and_bias(seed, shift, gain, bias):
    tracker = Tracker()
    initial_center = tracker.init(make_speckle_image(seed), (40.25, 40.5, 80, 80)).center
    estimate = tracker.update(make_speckle_image(seed, shift) * np.float32(gain) + np.float32(bias))
    assert estimate.refined
    assert math.dist(estimate.center, np.add(initial_center, shift)) < 0.003


def test_straight_edge_is_measured_only_along_its_normal():
    rng, tracker = np.random.default_rng(0), Tracker()

    def render_edge(x):
        profile = 120 + 70 * np.tanh(np.arange(200) - x)
        return (profile + rng.normal(0, 2, (200, 200))).astype(np.uint8)

    initial_x, _ = tracker.init(render_edge(100), (70, 70, 60, 60)).center
    estimate = [tracker.update(render_edge(100 + index / 10)) for index in range(1, 11)][-1]
    assert estimate.center[0] == pytest.approx(initial_x + 1, abs=0.03)
    assert estimate.covariance[0, 0] < 0.07**2
    assert estimate.covariance[1, 1] > 10**2


def test_textureless_round_part_has_a_precise_center_and_no_angle():
    run = track_scene(make_test_scene("creep", 12, shape="washer", background="plain"))
    assert compute_rms(run.center_errors) < 0.02
    assert run.covariances[:, 0, 0].max() < 0.03**2
    assert run.covariances[:, 3, 3].min() > 1


@pytest.mark.parametrize(
    ("name", "seed", "max_error_px"), [("approach", 2, 0.3), ("turn", 0, 0.3), ("tilt", 2, 1.0)]
)
def test_textureless_washer_is_not_biased_by_background_texture(name, seed, max_error_px):
    """In perspective, a tilted circle's center is up to 1 px from the center of its outline."""
    run = track_scene(make_test_scene(name, 20, shape="washer", seed=seed))
    assert run.is_refined.all()
    assert run.center_errors.max() < max_error_px
    assert run.covariances[:, 3, 3].min() > 1


def test_rotation_of_a_textureless_nut_is_measured_over_a_static_textured_background():
    run = track_scene(make_test_scene("turn", 30, shape="nut"))
    assert run.is_refined.all()
    has_angle = run.covariances[:, 3, 3] < 1
    assert has_angle.mean() > 0.8
    assert np.abs(run.angle_errors[has_angle]).max() < 0.06


def test_tilt_is_tracked_and_foreshortens_scale_xy():
    run = track_scene(make_test_scene("tilt", 25, shape="plate"))
    assert run.is_tracking.all()
    assert run.center_errors.max() < 0.2
    assert run.estimates[-1].scale_xy == pytest.approx((math.cos(math.radians(50)), 1), abs=0.01)


def test_closed_path_accumulates_no_drift():
    rig = make_rig()
    tracker = make_initialized_tracker(rig)
    path = [
        Placement(START.x + 30 * (1 - cos), START.y + 15 * sin, 1, sin / 4)
        for cos, sin in (
            (math.cos(phase), math.sin(phase)) for phase in np.linspace(0, math.tau, 31)
        )
    ]
    images = [rig.render(Layout(part)) for part in path[1:]]
    estimates = [tracker.update(image) for image in 2 * images]
    assert math.dist(estimates[-1].center, (START.x, START.y)) < 0.02


@pytest.mark.parametrize(("part_size", "size"), [(24, IMAGE_SIZE), (240, VGA_SIZE)])
def test_small_and_large_parts_are_measured(part_size, size):
    run = track_scene(make_test_scene("creep", 6, part_size=part_size, size=size))
    assert compute_rms(run.center_errors) < 0.03


# With refine=False the result is the locator's, whose color quantization depends on the bit depth.
@pytest.mark.parametrize(
    ("algorithm", "refine", "tolerance_px"), [("sstm", True, 1e-3), ("fused", False, 0.5)]
)
def test_center_does_not_depend_on_bit_depth(algorithm, refine, tolerance_px):
    scene = make_test_scene("creep", 6)
    frames = [
        frame._replace(image=cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY)) for frame in scene
    ]

    def track_scaled(gain):
        scaled = [frame._replace(image=frame.image.astype(type(gain)) * gain) for frame in frames]
        return track_frames(scaled, scene.box, algorithm, refine=refine).center_offsets

    expected = track_scaled(np.uint8(1))
    for gain in np.uint16(4), np.uint16(256), np.float32(1 / 255):
        assert track_scaled(gain) == pytest.approx(expected, abs=tolerance_px)


def test_unrefined_estimate_has_a_larger_covariance():
    scene = make_test_scene("creep", 5)
    coarse, fine = (track_scene(scene, refine=refine).estimates[-1] for refine in (False, True))
    assert (coarse.state, coarse.refined) == ("tracking", False)
    assert coarse.covariance[0, 0] > 1000 * fine.covariance[0, 0] > 0


@pytest.mark.parametrize(
    ("name", "shape", "max_rms_px"),
    [
        ("sun", "chip", 0.07),
        ("pieces", "bracket", 0.045),
        ("shake", "chip", 0.015),
        ("lean", "bracket", 0.01),
    ],
)
def test_appearance_change_is_measured_with_a_consistent_covariance(name, shape, max_rms_px):
    run = track_scene(make_scene(name, 14, shape=shape, background="plain", size=IMAGE_SIZE))
    assert run.is_refined.all()
    assert compute_rms(run.center_errors) < max_rms_px
    assert compute_inlier_fraction(run.center_offsets, run.covariances[:, :2, :2]) > 0.92
    assert np.mean(np.abs(run.angle_errors) < 3 * np.sqrt(run.covariances[:, 3, 3])) > 0.85


def test_covariance_includes_the_apparent_rotation_from_a_rolling_shutter():
    rig = make_rig("bracket")
    estimate = make_initialized_tracker(rig).update(rig.render(Layout(START, shear=12)))
    assert abs(estimate.angle) > 0.01
    assert 0.5 < abs(estimate.angle) / math.sqrt(estimate.covariance[3, 3]) < 2


def test_background_mark_in_a_loose_box_does_not_bias_a_moving_part():
    rig, tracker = make_rig("nut", "clutter"), Tracker()
    tracker.init(rig.render(Layout(START)), (65.5, 55.5, 110, 110))
    for dx in range(1, 30):
        estimate = tracker.update(rig.render(Layout(Placement(START.x + dx, START.y))))
        assert not estimate.refined or math.dist(estimate.center, (START.x + dx, START.y)) < 0.3
