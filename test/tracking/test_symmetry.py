"""Parts with exact or approximate rotational or translational symmetry."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from tracking_helpers import (
    START,
    VGA_SIZE,
    get_shared_tracker,
    has_reject_reason,
    is_measured_at,
    make_initialized_tracker,
    make_resumed_tracker,
    make_rig,
    track_layouts,
)

from pixtrack_ros import Tracker
from pixtrack_ros.sim.rig import Layout, Placement
from pixtrack_ros.tracking.reject_reason import RejectReason


def make_distant_placement(angle):
    return Placement(280.3, 170.6, 1.0, angle)


def make_pad_grid_tracker(box_center=(200, 150)):
    """Return a rig, and a tracker whose box lies within a grid of pads with a pitch of 20 px."""
    rig, tracker, layout = make_rig("pads", part_size=200), Tracker(), Layout(Placement(200, 150))
    box = box_center[0] - 39.5, box_center[1] - 39.5, 80, 80
    tracker.init(rig.render(layout), box)
    track_layouts(tracker, rig, 3 * [layout])
    return rig, tracker


@pytest.mark.parametrize(
    ("shape", "note"),
    [
        ("flange", "4-fold symmetric"),
        ("nut", "6-fold symmetric"),
        ("chip", "nearly symmetric"),
        ("washer", "no angle shows"),
    ],
)
@pytest.mark.parametrize("background", ["plain", "wood"])
def test_notes_report_rotational_symmetry(shape, note, background):
    assert get_shared_tracker(shape, background).notes[0].startswith(note)


def test_asymmetric_part_has_no_notes():
    assert get_shared_tracker("bracket").notes == []


def test_symmetric_part_keeps_its_angle_through_an_occlusion():
    rig, part = make_rig("nut"), replace(START, angle=1.2)
    tracker = make_initialized_tracker(rig)
    rotation = [Layout(replace(START, angle=angle)) for angle in np.linspace(0, 1.2, 12)]
    track_layouts(tracker, rig, rotation + 2 * [Layout(part)])
    estimates = track_layouts(tracker, rig, [Layout(part, arm=x) for x in range(-6, 290, 21)])
    angles = [estimate.angle for estimate in estimates if estimate.state == "tracking"]
    assert angles == pytest.approx(len(angles) * [1.2], abs=0.02)
    assert is_measured_at(estimates[-1], part)


@pytest.mark.parametrize(
    ("shape", "seed", "size", "rotation_ratio"),
    [
        pytest.param("nut", 0, VGA_SIZE, 0.0, id="texture lowers the score below min_score"),
        pytest.param("nut", 3, (320, 240), 1 / 3, id="returns to the taught position, rotated"),
        pytest.param("flange", 7, (320, 240), 0.0, id="texture in two holes resembles a mark"),
    ],
)
def test_symmetric_part_keeps_its_angle_over_a_textured_background(
    shape, seed, size, rotation_ratio
):
    rig, tracker = make_rig(shape, seed=seed, size=size), Tracker()
    x, y = ((length - 1) / 2 for length in size)
    first, *path = (
        Placement(x + 20 * math.cos(phase), y + 20 * math.sin(phase), 1.0, rotation_ratio * phase)
        for phase in np.linspace(0, math.tau, 31)
    )
    tracker.init(rig.render(Layout(first)), rig.make_box(first))
    for estimate, part in zip(track_layouts(tracker, rig, map(Layout, path)), path, strict=True):
        assert is_measured_at(estimate, part) and estimate.has_angle


@pytest.mark.parametrize("seed", [6, 7])
def test_background_texture_in_holes_does_not_break_a_symmetry(seed):
    rig, tracker = make_rig("flange", seed=seed, size=(320, 240)), Tracker()
    tracker.init(rig.render(Layout(Placement(179.5, 119.5))), (140, 80, 80, 80))
    (note,) = tracker.notes
    assert note.startswith("4-fold symmetric")


@pytest.mark.parametrize(
    ("goal_angle", "expected"), [(0.0, 0.3), (1.5, 0.3 + math.pi / 2), (-3.0, 0.3 - math.pi)]
)
def test_resumed_symmetric_part_takes_the_angle_nearest_to_the_goal(goal_angle, expected):
    tracker = make_resumed_tracker(get_shared_tracker("flange", "wood").target, goal_angle)
    estimate = tracker.update(make_rig("flange").render(Layout(make_distant_placement(0.3))))
    assert is_measured_at(estimate, make_distant_placement(expected))


@pytest.mark.parametrize(
    ("dx", "dy", "quarter_count"),
    [(0, 0, 2), (0, 0, 3), (7, 0, 1), (-5, 5, 1), (0, -7, 1)],
)
def test_chip_substituted_by_a_rotated_one_is_measured_immediately(dx, dy, quarter_count):
    rig = make_rig("chip", "plain")
    part = Placement(START.x + dx, START.y + dy, 1.0, quarter_count * math.pi / 2)
    assert is_measured_at(make_initialized_tracker(rig).update(rig.render(Layout(part))), part)


def test_chip_detected_with_an_occluded_mark_has_no_angle_until_the_mark_is_visible():
    rig = make_rig("chip", "plain")
    tracker = make_resumed_tracker(get_shared_tracker("chip", "plain").target)
    occluded = rig.render(Layout(START))
    occluded[107:121, 60:97] = 20  # A finger, which reaches in over the outline.
    for estimate in map(tracker.update, 3 * [occluded]):
        assert estimate.refined and estimate.covariance[3, 3] > 1 and not estimate.is_pose_sure
    estimate = tracker.update(rig.render(Layout(START)))
    assert is_measured_at(estimate, START)
    assert estimate.covariance[3, 3] < 1e-4 and estimate.is_pose_sure


@pytest.mark.parametrize("refine", [True, False])
def test_is_pose_sure_requires_no_angle_for_a_round_part(refine):
    rig, tracker = make_rig("washer", "plain"), Tracker(refine=refine)
    tracker.init(rig.render(Layout(START)), rig.make_box(START))
    estimate = tracker.update(rig.render(Layout(START)))
    assert estimate.state == "tracking" and estimate.is_round and estimate.is_pose_sure == refine


def test_low_contrast_mark_resolves_the_angle():
    rig, tracker = make_rig("flange", "plain"), Tracker()
    image = rig.render(Layout(Placement(199.5, 149.5)))
    image[140:160, 166:174] -= 12
    tracker.init(image, (160, 110, 80, 80))
    rotated = image[::-1, ::-1].copy()
    assert abs(tracker.find(rotated)[0].angle) == pytest.approx(math.pi, abs=0.01)
    assert abs(tracker.update(rotated).angle) == pytest.approx(math.pi, abs=0.01)


@pytest.mark.parametrize("hole_index", [1, 2, 3, 4])
def test_five_almost_evenly_spaced_holes_resolve_the_angle(hole_index):
    part = make_distant_placement(0.1 + hole_index * math.tau / 5)
    assert is_measured_at(get_shared_tracker().find(make_rig().render(Layout(part)))[0], part)


def test_grid_is_reported_as_periodic_and_tracked_over_a_short_step():
    (rig, tracker), part = make_pad_grid_tracker(), Placement(204, 150)
    assert any(note.startswith("repeats every 20.0 px") for note in tracker.notes)
    assert is_measured_at(tracker.update(rig.render(Layout(part))), part)


def test_grid_is_ambiguous_after_a_step_of_about_half_its_pitch():
    rig, tracker = make_pad_grid_tracker()
    estimate = tracker.update(rig.render(Layout(Placement(209, 150))))
    assert estimate.state != "tracking" and has_reject_reason(estimate, RejectReason.AMBIGUOUS)


def test_border_of_a_grid_resolves_a_step_of_one_pitch():
    rig, tracker = make_pad_grid_tracker(box_center=(132, 82))
    estimate = tracker.update(rig.render(Layout(Placement(180, 150))))
    assert is_measured_at(estimate, Placement(112, 82))


def test_dust_particle_does_not_break_a_symmetry():
    rig, tracker = make_rig("flange", "plain"), Tracker()
    image = rig.render(Layout(START))
    image[109:111, 95:97] -= 85
    tracker.init(image, rig.make_box(START))
    assert tracker.notes[0].startswith("4-fold")


def render_keyed_gear(angle):
    """Return a 160 px image of a gear with 40 teeth and a keyway."""
    y, x = (np.indices((640, 640)) - 319.5) / 4
    points = (x + 1j * y) * np.exp(-1j * angle)
    is_solid = (abs(points) < 53 + 5 * np.cos(40 * np.angle(points))) & (abs(points) > 18)
    is_solid &= (abs(points.real - 20) > 4) | (abs(points.imag) > 3.5)
    supersampled = cv2.GaussianBlur(np.float32(60 + 130 * is_solid), (0, 0), 3)
    return cv2.resize(supersampled, (160, 160), interpolation=cv2.INTER_AREA).astype(np.uint8)


@pytest.fixture(scope="module")
def gear_tracker():
    tracker = Tracker()
    tracker.init(render_keyed_gear(0), (20, 20, 120, 120))
    return tracker


@pytest.mark.parametrize("degrees", [6, -9, 47, 131])
def test_keyway_resolves_the_angle_of_a_fine_toothed_gear(gear_tracker, degrees):
    (estimate,) = gear_tracker.find(render_keyed_gear(math.radians(degrees)))
    assert math.degrees(estimate.angle) == pytest.approx(degrees, abs=0.1)
